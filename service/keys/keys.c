/* The keys in force are held in memory. A request looks at the database again if the last look is
 * stale or its key is unknown, so a new key works at once and an idle service does nothing. */
#include "keys/keys.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "keys/secret.h"
#include "store/key_records.h"

/* No made key can have this name. */
#define VARIABLE_KEY_OWNER "$CORDON_API_KEY"

enum { FRESH_MS = 100, SECOND_US = 1000000 };
/* Made keys are numbered after these, in the order of their records, which are never removed. */
enum { KEYLESS_SERIAL, VARIABLE_KEY_SERIAL };

struct key {
    char digest[SHA256_HEX_SIZE];
    struct caller caller;
    int64_t max_rate;
    double allowance; /* requests that it could make at `counted_at` */
    int64_t counted_at;
};

struct key_ring {
    struct key *keys; /* sorted by digest */
    size_t count;
    int64_t version, last_serial;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct key_ring ring;
static int64_t fresh_until;
static atomic_int stored_owners; /* How many keys of the ring may run code. */

static int compare_digests(const void *left, const void *right)
{
    return strcmp(((const struct key *)left)->digest, ((const struct key *)right)->digest);
}

/* Its timing can tell only of digests, which give no key away. */
static struct key *find(const struct key *wanted)
{
    if (!ring.count)
        return NULL;
    return bsearch(wanted, ring.keys, ring.count, sizeof *wanted, compare_digests);
}

/* A key that was known keeps its state, or making another would reset its rate. */
static void add_key(struct key_ring *to, const struct key *key)
{
    const struct key *known = find(key);
    to->keys = xrealloc(to->keys, to->count + 1, sizeof *key);
    to->keys[to->count++] = known ? *known : *key;
}

static void add_record(const struct key_record *record, void *context)
{
    struct key_ring *to = context;
    int64_t serial = ++to->last_serial;
    int role = name_index(role_names, record->role);
    int mode =
        record->analysis ? name_index(analysis_mode_names, record->analysis) : (int)config.analysis;
    if (record->revoked_at || role < 0 || mode < 0)
        return;
    struct key key = {
        .caller = {.key_serial = serial,
                   .role = role,
                   .analysis = mode,
                   .max_running = record->max_running},
        .max_rate = record->max_rate,
        .allowance = (double)record->max_rate,
    };
    (void)snprintf(key.digest, sizeof key.digest, "%s", record->digest);
    (void)snprintf(key.caller.owner, sizeof key.caller.owner, "%s", record->name);
    add_key(to, &key);
}

static int load(int64_t version, struct error *err)
{
    struct key_ring fresh = {.version = version, .last_serial = VARIABLE_KEY_SERIAL};
    int r = key_records_each(add_record, &fresh, err);
    if (r < 0) {
        free(fresh.keys);
        return r;
    }
    if (fresh.count)
        qsort(fresh.keys, fresh.count, sizeof *fresh.keys, compare_digests);
    free(ring.keys);
    ring = fresh;
    int owners = 0;
    for (size_t i = 0; i < ring.count; i++)
        owners += ring.keys[i].caller.role != ROLE_METRICS;
    stored_owners = owners;
    return 0;
}

static int refresh(struct error *err)
{
    int64_t version = 0, until = deadline_in_ms(FRESH_MS);
    int r = key_records_version(&version, err);
    if (r >= 0 && version != ring.version)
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
    return r < 0 ? r : refresh(err);
}

void keys_stop(void)
{
    LOCK(&mutex);
    free(ring.keys);
    ring = (struct key_ring){0};
    fresh_until = 0;
    stored_owners = 0;
}

bool keys_have_several_owners(void)
{
    return stored_owners + (config.api_key != NULL) > 1;
}

static bool any_key_was_made(void)
{
    return config.api_key || ring.version;
}

bool keys_are_required(void)
{
    struct error ignored;
    LOCK(&mutex);
    return any_key_was_made() || refresh_if_stale(&ignored) < 0 || any_key_was_made();
}

/* A token bucket that holds one second's worth. */
static int count_request(struct key *key, struct error *err)
{
    if (!key->max_rate)
        return 0;
    int64_t now = now_us();
    double rate = (double)key->max_rate;
    double earned = (double)(now - key->counted_at) * rate / SECOND_US;
    key->allowance = MIN(rate, key->allowance + earned);
    key->counted_at = now;
    if (key->allowance < 1)
        return refuse(err, ERROR_BUSY, "this key's rate is at most %" PRId64 " requests a second",
                      key->max_rate);
    key->allowance--;
    return 0;
}

static bool is_variable_key(const char *digest)
{
    if (!config.api_key)
        return false;
    char expected[SHA256_HEX_SIZE];
    secret_digest(config.api_key, expected);
    return secrets_equal(digest, expected);
}

static int refuse_stranger(const char *secret, struct error *err)
{
    if (secret)
        return refuse(err, ERROR_UNAUTHORIZED, "this API key is not known, or has been revoked");
    return refuse(err, ERROR_UNAUTHORIZED,
                  "this service needs an API key, as \"Authorization: Bearer KEY\" or in X-API-Key;"
                  " its operator makes one with: cordon keys create NAME");
}

static int admit_as_admin(int64_t serial, struct caller *ret)
{
    *ret = (struct caller){.key_serial = serial, .role = ROLE_ADMIN, .analysis = config.analysis};
    if (serial == VARIABLE_KEY_SERIAL)
        (void)snprintf(ret->owner, sizeof ret->owner, "%s", VARIABLE_KEY_OWNER);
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
    struct key wanted = {0};
    if (secret)
        secret_digest(secret, wanted.digest);
    LOCK(&mutex);
    if (is_variable_key(wanted.digest)) {
        /* This key works without the database, but new owners must still be noticed. */
        (void)refresh_if_stale(err);
        return admit_as_admin(VARIABLE_KEY_SERIAL, ret);
    }
    int r = secret && !find(&wanted) ? refresh(err) : refresh_if_stale(err);
    if (r < 0)
        return r;
    if (!any_key_was_made())
        return admit_as_admin(KEYLESS_SERIAL, ret);
    struct key *key = secret ? find(&wanted) : NULL;
    return key ? admit(key, ret, err) : refuse_stranger(secret, err);
}

static struct key *find_by_serial(int64_t serial)
{
    for (size_t i = 0; i < ring.count; i++)
        if (ring.keys[i].caller.key_serial == serial)
            return &ring.keys[i];
    return NULL;
}

int keys_authenticate_serial(int64_t serial, struct caller *ret, struct error *err)
{
    if (config.api_key && serial == VARIABLE_KEY_SERIAL)
        return admit_as_admin(serial, ret);

    LOCK(&mutex);
    int r = refresh_if_stale(err);
    if (r < 0)
        return r;
    if (!any_key_was_made())
        return admit_as_admin(KEYLESS_SERIAL, ret);
    struct key *key = find_by_serial(serial);
    if (key)
        return admit(key, ret, err);
    return refuse(err, ERROR_UNAUTHORIZED, "this token %s",
                  serial == KEYLESS_SERIAL ? "was given out before the service needed API keys"
                                           : "was given to an API key that has been revoked");
}
