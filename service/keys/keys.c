/* Every key is held in memory. A request looks at the database again if the last look is stale or
 * its key is unknown, so a new key works at once and an idle service does nothing.
 *
 * A shared database can be slow or away, so there a thread does the looking, without the lock. A
 * new request waits for it. While the database is away, the last answer holds for a few leases, so
 * that running jobs can be followed and metrics read. After that no stored key is honoured. */
#include "keys/keys.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/periodic_task.h"
#include "base/text.h"
#include "keys/manage.h"
#include "keys/rates.h"
#include "nodes/nodes.h"
#include "store/key_records.h"
#include "store/notifications.h"
#include "store/store.h"

/* key_name_check() refuses this name, so no stored key can have it. */
#define VARIABLE_KEY_OWNER "$CORDON_API_KEY"

enum { FRESH_MS = 100, SECOND_US = 1000000 };
/* These apply to a shared database. */
enum {
    USABLE_MS = 700,    /* Until a look is this old, nobody waits for the next. */
    PATIENCE_MS = 5000, /* Nobody waits for a look that has taken this long. */
    RETRY_MS = 500,
    LEASES_UNTIL_DOUBT = 4,
};

const char *const role_names[] = {"user", "metrics", "admin", NULL};

struct key {
    char digest[SHA256_HEX_SIZE];
    struct caller caller;
    bool in_force;
    int64_t revoked_at;
    struct strings allow_hosts;
    /* Its owner's jobs from this time on cannot have been made by an earlier key of that owner. */
    int64_t sole_key_since;
};

struct key_ring {
    struct key *keys; /* The index is the serial. Revoked keys are included. */
    size_t count;
    struct key **by_digest; /* The stored keys, sorted. */
    int64_t version;
    int64_t read_at; /* It has every change that was committed before this time. */
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct key_ring ring;
static atomic_int stored_owners; /* How many stored keys may run code. */

/* Loading */

static int compare_digests(const void *left, const void *right)
{
    return strcmp((*(struct key *const *)left)->digest, (*(struct key *const *)right)->digest);
}

/* This sorts each owner's keys together, oldest first. */
static int compare_owners(const void *left, const void *right)
{
    const struct key *a = *(struct key *const *)left, *b = *(struct key *const *)right;
    int order = strcmp(a->caller.owner, b->caller.owner);
    return order ? order : (a > b) - (a < b);
}

static struct key *add_key(struct key_ring *to, const char *owner, bool in_force)
{
    to->keys = xrealloc(to->keys, to->count + 1, sizeof *to->keys);
    struct key *key = &to->keys[to->count];
    *key = (struct key){
        .caller = {.key_serial = (int64_t)to->count++,
                   .role = ROLE_ADMIN,
                   .analysis = config.analysis},
        .in_force = in_force,
    };
    (void)snprintf(key->caller.owner, sizeof key->caller.owner, "%s", owner);
    return key;
}

static void add_record(const struct key_record *record, void *to)
{
    struct key *key = add_key(to, record->name, false);
    (void)snprintf(key->digest, sizeof key->digest, "%s", record->digest);
    key->revoked_at = record->revoked_at;
    int role = name_index(role_names, record->role);
    int mode =
        record->analysis ? name_index(analysis_mode_names, record->analysis) : (int)config.analysis;
    if (record->revoked_at || role < 0 || mode < 0)
        return;
    key->in_force = true;
    key->caller.role = role;
    key->caller.analysis = mode;
    key->caller.max_running = record->max_running;
    key->caller.max_rate = record->max_rate;
    auto_free char *hosts = xstrdup(record->allow_hosts ? record->allow_hosts : "");
    for (char *rest = NULL, *host = strtok_r(hosts, " ", &rest); host;
         host = strtok_r(NULL, " ", &rest))
        strings_add(&key->allow_hosts, host);
}

static void index_stored_keys(struct key_ring *fresh)
{
    size_t count = fresh->count - FIRST_STORED_SERIAL;
    struct key **sorted = xcalloc(count + 1, sizeof(struct key *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = &fresh->keys[FIRST_STORED_SERIAL + i];

    /* A revoked key can still make jobs until the service has noticed, for up to a second. */
    qsort((void *)sorted, count, sizeof(struct key *), compare_owners);
    for (size_t i = 1; i < count; i++)
        if (!strcmp(sorted[i - 1]->caller.owner, sorted[i]->caller.owner))
            sorted[i]->sole_key_since = sorted[i - 1]->revoked_at + SECOND_US;

    qsort((void *)sorted, count, sizeof(struct key *), compare_digests);
    fresh->by_digest = sorted;
}

static void free_ring(struct key_ring *old)
{
    for (size_t i = 0; i < old->count; i++)
        strings_free(&old->keys[i].allow_hosts);
    free(old->keys);
    free((void *)old->by_digest);
}

static void replace_ring(struct key_ring fresh)
{
    /* A database that has been emptied must not open the service to everyone. */
    if (ring.count && fresh.count && !ring.keys[KEYLESS_SERIAL].in_force)
        fresh.keys[KEYLESS_SERIAL].in_force = false;
    free_ring(&ring);
    ring = fresh;
    int owners = 0;
    for (size_t i = FIRST_STORED_SERIAL; i < ring.count; i++)
        owners += ring.keys[i].in_force && ring.keys[i].caller.role != ROLE_METRICS;
    stored_owners = owners;
}

/* Leaves `ret` without keys if the stored ones are still those of `known_version`. */
static int read_ring(int64_t known_version, struct key_ring *ret, struct error *err)
{
    struct key_ring fresh = {.read_at = now_us()};
    int r = key_records_version(&fresh.version, err);
    if (r >= 0 && fresh.version != known_version) {
        (void)add_key(&fresh, "", !config.api_key && !fresh.version);
        struct key *variable = add_key(&fresh, VARIABLE_KEY_OWNER, config.api_key != NULL);
        if (config.api_key)
            secret_digest(config.api_key, variable->digest);
        r = key_records_each(add_record, &fresh, err);
        index_stored_keys(&fresh);
    }
    if (r < 0)
        free_ring(&fresh);
    else
        *ret = fresh;
    return r;
}

static void adopt_ring(struct key_ring fresh)
{
    if (fresh.count)
        replace_ring(fresh);
    ring.read_at = fresh.read_at;
}

static int refresh_here(struct error *err)
{
    struct key_ring fresh;
    int r = read_ring(ring.count ? ring.version : -1, &fresh, err);
    if (r >= 0)
        adopt_ring(fresh);
    return r;
}

/* Looking at a shared database */

static pthread_cond_t look_ended = PTHREAD_COND_INITIALIZER;
static struct {
    int64_t began_at;      /* It is 0 between looks. */
    int64_t last_began_at; /* This is of the last look that has ended, well or badly. */
    int64_t failing_since; /* It is 0 if that one succeeded. */
    struct error failure;
} look;

static int64_t look_at_database(__attribute__((unused)) bool was_woken)
{
    struct key_ring fresh;
    struct error err;
    (void)pthread_mutex_lock(&mutex);
    look.began_at = now_us();
    int64_t known_version = ring.version;
    (void)pthread_mutex_unlock(&mutex);
    int r = read_ring(known_version, &fresh, &err);

    LOCK(&mutex);
    if (r >= 0) {
        adopt_ring(fresh);
        look.failing_since = 0;
    } else {
        look.failure = err;
        look.failing_since = look.failing_since ? look.failing_since : look.began_at;
    }
    look.last_began_at = look.began_at;
    look.began_at = 0;
    (void)pthread_cond_broadcast(&look_ended);
    return r < 0 ? deadline_in_ms(RETRY_MS) : NEVER;
}

static struct periodic_task looker = PERIODIC_TASK("keys", look_at_database, 0);

static void wake_looker(__attribute__((unused)) const char *detail)
{
    periodic_task_wake(&looker);
}

static struct subscription changed_keys = {KEYS_TOPIC, wake_looker};

/* It releases the lock meanwhile, so pointers into the ring do not outlast it. */
static int await_look(int64_t since, struct error *err)
{
    int64_t asked_at = now_us();
    periodic_task_wake(&looker);
    while (ring.read_at < since && look.last_began_at < asked_at) {
        int64_t deadline = (look.began_at ? look.began_at : asked_at) + PATIENCE_MS * INT64_C(1000);
        if (now_us() >= deadline)
            return refuse(err, ERROR_UNAVAILABLE,
                          "cannot check the API key, since the database does not answer");
        (void)wait_until(&look_ended, &mutex, deadline);
    }
    if (ring.read_at >= since)
        return 0;
    return refuse(err, ERROR_UNAVAILABLE, "cannot check the API key: %s", look.failure.message);
}

/* Keeping the ring fresh */

static int refresh(struct error *err)
{
    return store_is_shared() ? await_look(now_us(), err) : refresh_here(err);
}

static bool is_stale(void)
{
    return ring.read_at <= deadline_in_ms(-FRESH_MS);
}

static int refresh_if_stale(struct error *err)
{
    if (!is_stale())
        return 0;
    return store_is_shared() ? await_look(deadline_in_ms(-USABLE_MS), err) : refresh_here(err);
}

/* This is for what goes on under the last answer, and so must not wait for a shared database. */
static int refresh_soon(void)
{
    struct error ignored;
    if (!store_is_shared())
        return refresh_if_stale(&ignored);
    if (is_stale() && !look.began_at && !look.failing_since)
        periodic_task_wake(&looker);
    return 0;
}

/* Another replica may have heard of a new key first, and have given out its tokens. */
static void refresh_if_unknown(int64_t serial)
{
    struct error ignored;
    if (store_is_shared() && serial >= (int64_t)ring.count)
        (void)refresh(&ignored);
}

static bool is_in_doubt(void)
{
    int64_t since = look.failing_since ? look.failing_since : look.began_at;
    return since && since < deadline_in_ms(-LEASES_UNTIL_DOUBT * config.lease_ms);
}

/* The last answer serves a new request only on a replica that can start nothing for it. */
static int refresh_for_request(struct error *err)
{
    int r = refresh_if_stale(err);
    if (r >= 0 || !store_is_shared() || is_in_doubt())
        return r;
    return nodes_lease_state() == LEASE_HELD && store_is_writable() ? r : 0;
}

int keys_start(struct error *err)
{
    int r = config.api_key ? secret_check(config.api_key, "CORDON_API_KEY", err) : 0;
    if (r >= 0) {
        LOCK(&mutex);
        replace_ring((struct key_ring){0});
        r = refresh_here(err);
    }
    if (r >= 0 && store_is_shared() && (r = periodic_task_start(&looker, err)) >= 0)
        notifications_subscribe(&changed_keys);
    return r;
}

void keys_stop(void)
{
    notifications_unsubscribe(&changed_keys);
    periodic_task_stop(&looker);
    rates_forget();
    LOCK(&mutex);
    replace_ring((struct key_ring){0});
}

/* Keys */

static bool is_keyless(void)
{
    return ring.count && ring.keys[KEYLESS_SERIAL].in_force;
}

bool keys_are_required(void)
{
    LOCK(&mutex);
    return !is_keyless() || refresh_soon() < 0 || !is_keyless();
}

bool keys_are_in_doubt(void)
{
    if (!store_is_shared())
        return false;
    LOCK(&mutex);
    (void)refresh_soon();
    return is_in_doubt();
}

bool keys_have_several_owners(void)
{
    return stored_owners + (config.api_key != NULL) > 1;
}

static struct key *find_by_serial(int64_t serial)
{
    return serial >= 0 && (size_t)serial < ring.count ? &ring.keys[serial] : NULL;
}

/* The time that the search takes can tell only of digests, which give no key away. */
static struct key *find_by_secret(const char *secret)
{
    if (!secret || !ring.count)
        return NULL;
    struct key wanted = {0};
    secret_digest(secret, wanted.digest);
    if (secrets_equal(wanted.digest, ring.keys[VARIABLE_KEY_SERIAL].digest))
        return &ring.keys[VARIABLE_KEY_SERIAL];
    struct key *const *found = (struct key *const *)bsearch(
        (const void *)&(struct key *){&wanted}, (const void *)ring.by_digest,
        ring.count - FIRST_STORED_SERIAL, sizeof(struct key *), compare_digests);
    return found ? *found : NULL;
}

static int admit(const struct key *key, struct caller *ret)
{
    *ret = key->caller;
    return 0;
}

int keys_authenticate(const char *secret, struct caller *ret, struct error *err)
{
    LOCK(&mutex);
    /* CORDON_API_KEY needs no database, so its holder can still look into a failing service. */
    const struct key *key = config.api_key ? find_by_secret(secret) : NULL;
    if (key && key->caller.key_serial == VARIABLE_KEY_SERIAL) {
        (void)refresh_soon();
        return admit(&ring.keys[VARIABLE_KEY_SERIAL], ret);
    }
    int r = refresh_for_request(err);
    key = find_by_secret(secret);
    if (r >= 0 && secret && !key) {
        r = refresh(err);
        key = find_by_secret(secret);
    }
    if (r < 0)
        return r;

    if (is_keyless())
        return admit(&ring.keys[KEYLESS_SERIAL], ret);
    if (key && key->in_force)
        return admit(key, ret);
    if (secret)
        return refuse(err, ERROR_UNAUTHORIZED, "this API key is not known, or has been revoked");
    return refuse(err, ERROR_UNAUTHORIZED,
                  "this service needs an API key, as \"Authorization: Bearer KEY\" or in X-API-Key;"
                  " its operator makes one with: cordon keys create NAME");
}

bool key_is_revoked(const struct caller *caller)
{
    if (caller->key_serial < FIRST_STORED_SERIAL)
        return false;
    /* A database that fails for a moment must not cancel running jobs, so the last answer holds. */
    LOCK(&mutex);
    (void)refresh_soon();
    refresh_if_unknown(caller->key_serial);
    const struct key *key = find_by_serial(caller->key_serial);
    return !key || !key->in_force || is_in_doubt();
}

static const struct key *find_in_force(const char *owner)
{
    for (size_t i = ring.count; i--;)
        if (ring.keys[i].in_force && !strcmp(ring.keys[i].caller.owner, owner))
            return &ring.keys[i];
    return NULL;
}

bool keys_find_owner(const char *owner, struct caller *ret, struct strings *allow_hosts)
{
    struct error ignored;
    LOCK(&mutex);
    if (!look.failing_since)
        (void)refresh_if_stale(&ignored);
    /* The owner's key may be so new that only another replica has heard of it. */
    if (store_is_shared() && !find_in_force(owner))
        (void)refresh(&ignored);
    const struct key *key = find_in_force(owner);
    if (key)
        *ret = key->caller;
    if (key && allow_hosts)
        strings_add_all(allow_hosts, &key->allow_hosts);
    return key;
}

bool keys_find_serial(int64_t serial, struct caller *ret)
{
    LOCK(&mutex);
    (void)refresh_soon();
    refresh_if_unknown(serial);
    const struct key *key = find_by_serial(serial);
    if (!key || !key->in_force)
        return false;
    *ret = key->caller;
    return true;
}

bool keys_recognise(const char *text)
{
    const char *dash = text ? text + strspn(text, "0123456789") : "";
    if (*dash == '-' && dash != text && strlen(dash + 1) == SHA256_HEX_SIZE - 1 &&
        strspn(dash + 1, "0123456789abcdef") == SHA256_HEX_SIZE - 1)
        return true;
    LOCK(&mutex);
    return find_by_secret(text);
}

/* Tokens */

/* The key's digest keeps a former key's holder, who may know the resource's secret, from making the
 * next key's token. The resource's secret keeps a token's holder from testing guesses at the key.
 */
static char *sign(int64_t serial, const char *resource_secret)
{
    const struct key *key = find_by_serial(serial);
    char digest[SHA256_HEX_SIZE];
    struct fingerprint fingerprint;
    fingerprint_begin(&fingerprint);
    fingerprint_add(&fingerprint, bytes_of(key ? key->digest : ""));
    fingerprint_add(&fingerprint, bytes_of(resource_secret));
    fingerprint_end(&fingerprint, digest);
    return xformat("%" PRId64 "-%s", serial, digest);
}

static struct key *find_by_token(const char *token, const char *resource_secret)
{
    int64_t serial = token ? strtoll(token, NULL, 10) : 0;
    refresh_if_unknown(serial);
    auto_free char *expected = sign(serial, resource_secret);
    return token && secrets_equal(token, expected) ? find_by_serial(serial) : NULL;
}

char *keys_make_token(int64_t key_serial, const char *resource_secret)
{
    LOCK(&mutex);
    refresh_if_unknown(key_serial);
    return sign(key_serial, resource_secret);
}

void keys_list_tokens(const char *owner, const char *resource_secret, struct strings *tokens)
{
    struct error ignored;
    LOCK(&mutex);
    (void)refresh_if_stale(&ignored);
    for (const struct key *key = ring.keys; key < ring.keys + ring.count; key++) {
        if (!key->in_force || !caller_may_see(&key->caller, owner))
            continue;
        auto_free char *token = sign(key->caller.key_serial, resource_secret);
        strings_add(tokens, token);
    }
}

int keys_authenticate_token(const char *token, const char *resource_secret, struct caller *ret,
                            struct error *err)
{
    LOCK(&mutex);
    int r = refresh_for_request(err);
    if (r < 0)
        return r;
    const struct key *key = find_by_token(token, resource_secret);
    if (!key)
        return refuse(err, ERROR_UNAUTHORIZED, "The access token is not this session's.");
    if (key->in_force)
        return admit(key, ret);
    return refuse(err, ERROR_UNAUTHORIZED, "this token %s",
                  key->caller.key_serial == KEYLESS_SERIAL
                      ? "was given out before the service needed API keys"
                      : "was given to an API key that has been revoked");
}

/* For the user key that made a job, the token is the job's secret itself, which is the form that
 * stored jobs have given out. Admins and the owner's later keys get a signed token, so that each
 * token ends with the one key that was shown it. */
char *keys_make_read_token(const struct caller *viewer, const char *job_secret, int64_t created_at)
{
    if (viewer->key_serial == KEYLESS_SERIAL)
        return xstrdup(job_secret);
    LOCK(&mutex);
    const struct key *key = find_by_serial(viewer->key_serial);
    bool made_job = key && viewer->role == ROLE_USER && created_at >= key->sole_key_since;
    return made_job ? xstrdup(job_secret) : sign(viewer->key_serial, job_secret);
}

/* Returns the owner's newest key if that made the job, and else NULL. */
static struct key *find_maker(const char *owner, int64_t created_at)
{
    for (size_t i = ring.count; i--;)
        if (!strcmp(ring.keys[i].caller.owner, owner))
            return created_at >= ring.keys[i].sole_key_since ? &ring.keys[i] : NULL;
    return NULL;
}

int keys_authenticate_read_token(const char *token, const char *job_secret, int64_t created_at,
                                 const char *owner, struct caller *ret, struct error *err)
{
    LOCK(&mutex);
    /* The job's key may be as new as the job. */
    if (store_is_shared() && ring.read_at < now_us() - (wall_us() - created_at))
        (void)refresh(err);
    int r = refresh_for_request(err);
    if (r < 0)
        return r;
    const struct key *key = secrets_equal(token, job_secret) ? find_maker(owner, created_at)
                                                             : find_by_token(token, job_secret);
    /* A job from before the first key has no key that could end its token. */
    bool had_no_key = key && key->caller.key_serial == KEYLESS_SERIAL && !*owner;
    if (!had_no_key && (!key || !key->in_force))
        return refuse(err, ERROR_UNAUTHORIZED, READ_TOKEN_REFUSAL);
    *ret = key->caller;
    return 0;
}
