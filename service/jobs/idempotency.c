#include "jobs/idempotency.h"

#include <errno.h>

#include "base/cleanup.h"
#include "base/json.h"
#include "store/jobs.h"
#include "store/store.h"

enum { LOCK_COUNT = 64 };

static pthread_mutex_t locks[LOCK_COUNT] = {[0 ... LOCK_COUNT - 1] = PTHREAD_MUTEX_INITIALIZER};

static pthread_mutex_t *lock_for(const char *key)
{
    unsigned hash = 0;
    for (; *key; key++)
        hash = hash * 31 + (unsigned char)*key;
    return &locks[hash % LOCK_COUNT];
}

/* A new reference. */
static json_t *
without_nulls(json_t *value) /* NOLINT(misc-no-recursion): a body's depth is bounded */
{
    if (json_is_array(value)) {
        json_t *array = json_array();
        for (size_t i = 0; i < json_array_size(value); i++)
            (void)json_array_append_new(array, without_nulls(json_array_get(value, i)));
        return array;
    }
    if (!json_is_object(value))
        return json_incref(value);
    json_t *object = json_object(), *member;
    const char *name;
    json_object_foreach(value, name, member)
    {
        if (!json_is_null(member))
            (void)json_object_set_new(object, name, without_nulls(member));
    }
    return object;
}

void fingerprint_body(const char *target, const json_t *body, char hex[SHA256_HEX_SIZE])
{
    auto_buffer struct buffer text = {0};
    json_auto_t *present = without_nulls((json_t *)body);
    json_add_to(&text, present, JSON_SORT_KEYS);
    struct fingerprint fingerprint;
    fingerprint_begin(&fingerprint);
    fingerprint_add(&fingerprint, bytes_of(target));
    fingerprint_add(&fingerprint, buffer_bytes(&text));
    fingerprint_end(&fingerprint, hex);
}

static int find_first(struct claim *claim, const char *owner, struct error *err)
{
    char earlier[SHA256_HEX_SIZE];
    int r = store_job_find_by_key(owner, claim->key, &claim->first, earlier, err);
    if (r >= 0 && claim->first && strcmp(earlier, claim->fingerprint) != 0)
        return refuse(err, ERROR_CONFLICT,
                      "this Idempotency-Key was used with another request; "
                      "send that request again, or use a new key");
    return r;
}

int claim_take(struct claim *claim, const char *owner, const char *key, const char *target,
               const json_t *body, struct error *err)
{
    if (!key)
        return 0;
    claim->key = key;
    fingerprint_body(target, body, claim->fingerprint);
    claim->lock = lock_mutex(lock_for(key));
    return find_first(claim, owner, err);
}

int claim_explain_failure(struct claim *claim, const char *owner, int failure, struct error *err)
{
    /* The other request may also have taken the last place in the queue. */
    if (!claim->key || !store_is_shared() || (failure != -EEXIST && err->kind != ERROR_BUSY))
        return failure;
    int r = find_first(claim, owner, err);
    return r < 0 ? r : claim->first ? 0 : failure;
}

void claim_release(struct claim *claim)
{
    if (claim->lock)
        unlock_mutex(&claim->lock);
    claim->lock = NULL;
}
