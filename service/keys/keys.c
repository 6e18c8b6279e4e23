/* Every key is held in memory. A request looks at the database again if the last look is stale or
 * its key is unknown, so a new key works at once and an idle service does nothing. */
#include "keys/keys.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "keys/manage.h"
#include "store/key_records.h"

/* key_name_check() refuses this name, so no stored key can have it. */
#define VARIABLE_KEY_OWNER "$CORDON_API_KEY"

enum { FRESH_MS = 100, SECOND_US = 1000000 };

const char *const role_names[] = {"user", "metrics", "admin", NULL};

struct key {
    char digest[SHA256_HEX_SIZE];
    struct caller caller;
    bool in_force;
    int64_t revoked_at;
    struct strings allow_hosts;
    double allowance; /* How many requests it could make at `counted_at`. */
    int64_t counted_at;
    /* Its owner's jobs from this time on cannot have been made by an earlier key of that owner. */
    int64_t sole_key_since;
};

struct key_ring {
    struct key *keys; /* The index is the serial. Revoked keys are included. */
    size_t count;
    struct key **by_digest; /* The stored keys, sorted. */
    int64_t version;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct key_ring ring;
static int64_t fresh_until;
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
    key->allowance = (double)record->max_rate;
    auto_free char *hosts = xstrdup(record->allow_hosts ? record->allow_hosts : "");
    for (char *rest = NULL, *host = strtok_r(hosts, " ", &rest); host;
         host = strtok_r(NULL, " ", &rest))
        strings_add(&key->allow_hosts, host);

    /* A known key keeps its allowance, or any change to another key would reset its rate. */
    if ((size_t)key->caller.key_serial < ring.count) {
        key->allowance = ring.keys[key->caller.key_serial].allowance;
        key->counted_at = ring.keys[key->caller.key_serial].counted_at;
    }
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
    free_ring(&ring);
    ring = fresh;
    int owners = 0;
    for (size_t i = FIRST_STORED_SERIAL; i < ring.count; i++)
        owners += ring.keys[i].in_force && ring.keys[i].caller.role != ROLE_METRICS;
    stored_owners = owners;
}

static int load(int64_t version, struct error *err)
{
    struct key_ring fresh = {.version = version};
    (void)add_key(&fresh, "", !config.api_key && !version);
    struct key *variable = add_key(&fresh, VARIABLE_KEY_OWNER, config.api_key != NULL);
    if (config.api_key)
        secret_digest(config.api_key, variable->digest);
    int r = key_records_each(add_record, &fresh, err);
    if (r < 0) {
        free_ring(&fresh);
        return r;
    }
    index_stored_keys(&fresh);
    replace_ring(fresh);
    return 0;
}

static int refresh(struct error *err)
{
    int64_t version = 0, until = deadline_in_ms(FRESH_MS);
    int r = key_records_version(&version, err);
    if (r >= 0 && (version != ring.version || !ring.count))
        r = load(version, err);
    if (r >= 0)
        fresh_until = until;
    return r;
}

static int refresh_if_stale(struct error *err)
{
    return now_us() < fresh_until ? 0 : refresh(err);
}

int keys_start(struct error *err)
{
    int r = config.api_key ? secret_check(config.api_key, "CORDON_API_KEY", err) : 0;
    LOCK(&mutex);
    replace_ring((struct key_ring){0});
    return r < 0 ? r : refresh(err);
}

void keys_stop(void)
{
    LOCK(&mutex);
    replace_ring((struct key_ring){0});
    fresh_until = 0;
}

/* Keys */

bool keys_are_required(void)
{
    struct error ignored;
    LOCK(&mutex);
    return config.api_key || ring.version || refresh_if_stale(&ignored) < 0 || ring.version;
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

/* The rate limit is a token bucket that holds one second's worth of requests. */
static int count_request(struct key *key, struct error *err)
{
    if (!key->caller.max_rate)
        return 0;
    int64_t now = now_us();
    double rate = (double)key->caller.max_rate;
    double earned = (double)(now - key->counted_at) * rate / SECOND_US;
    key->allowance = MIN(rate, key->allowance + earned);
    key->counted_at = now;
    if (key->allowance < 1)
        return refuse(err, ERROR_BUSY, "this key's rate is at most %" PRId64 " requests a second",
                      key->caller.max_rate);
    key->allowance--;
    return 0;
}

static int admit(struct key *key, struct caller *ret, struct error *err)
{
    int r = count_request(key, err);
    if (r >= 0)
        *ret = key->caller;
    return r;
}

int keys_authenticate(const char *secret, struct caller *ret, struct error *err)
{
    LOCK(&mutex);
    int r = refresh_if_stale(err);
    struct key *key = find_by_secret(secret);
    /* CORDON_API_KEY needs no database, so its holder can still look into a failing service. */
    if (key && key->caller.key_serial == VARIABLE_KEY_SERIAL)
        return admit(key, ret, err);
    if (r >= 0 && secret && !key) {
        r = refresh(err);
        key = find_by_secret(secret);
    }
    if (r < 0)
        return r;

    if (ring.keys[KEYLESS_SERIAL].in_force)
        return admit(&ring.keys[KEYLESS_SERIAL], ret, err);
    if (key && key->in_force)
        return admit(key, ret, err);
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
    struct error ignored;
    LOCK(&mutex);
    (void)refresh_if_stale(&ignored);
    const struct key *key = find_by_serial(caller->key_serial);
    return !key || !key->in_force;
}

bool keys_find_owner(const char *owner, struct caller *ret, struct strings *allow_hosts)
{
    struct error ignored;
    LOCK(&mutex);
    (void)refresh_if_stale(&ignored);
    for (size_t i = ring.count; i--;) {
        if (ring.keys[i].in_force && !strcmp(ring.keys[i].caller.owner, owner)) {
            *ret = ring.keys[i].caller;
            if (allow_hosts)
                strings_add_all(allow_hosts, &ring.keys[i].allow_hosts);
            return true;
        }
    }
    return false;
}

bool keys_find_serial(int64_t serial, struct caller *ret)
{
    struct error ignored;
    LOCK(&mutex);
    (void)refresh_if_stale(&ignored);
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
    auto_free char *expected = sign(serial, resource_secret);
    return token && secrets_equal(token, expected) ? find_by_serial(serial) : NULL;
}

char *keys_make_token(int64_t key_serial, const char *resource_secret)
{
    LOCK(&mutex);
    return sign(key_serial, resource_secret);
}

void keys_list_tokens(const char *owner, const char *resource_secret, struct strings *tokens)
{
    LOCK(&mutex);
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
    int r = refresh_if_stale(err);
    if (r < 0)
        return r;
    struct key *key = find_by_token(token, resource_secret);
    if (!key)
        return refuse(err, ERROR_UNAUTHORIZED, "The access token is not this session's.");
    if (key->in_force)
        return admit(key, ret, err);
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
    int r = refresh_if_stale(err);
    if (r < 0)
        return r;
    const struct key *key = secrets_equal(token, job_secret) ? find_maker(owner, created_at)
                                                             : find_by_token(token, job_secret);
    /* A job from before the first key has no key that could end its token. */
    bool is_keyless = key && key->caller.key_serial == KEYLESS_SERIAL && !*owner;
    if (!is_keyless && (!key || !key->in_force))
        return refuse(err, ERROR_UNAUTHORIZED, READ_TOKEN_REFUSAL);
    *ret = key->caller;
    return 0;
}
