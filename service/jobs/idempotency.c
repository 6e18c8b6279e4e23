#include "jobs/idempotency.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/json.h"
#include "store/jobs.h"
#include "store/store.h"

/* A claim can last as long as an environment's build, so no two keys may share a lock. */
enum { BUCKETS = 64 };

static struct bucket {
    pthread_mutex_t lock;
    pthread_cond_t released;
    LIST_HEAD(, claim) held;
} buckets[BUCKETS] = {[0 ... BUCKETS - 1] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER}};

static struct bucket *bucket_of(const char *key)
{
    unsigned hash = 0;
    for (; *key; key++)
        hash = hash * 31 + (unsigned char)*key;
    return &buckets[hash % BUCKETS];
}

static bool is_held(const struct bucket *bucket, const struct claim *wanted)
{
    for (const struct claim *each = LIST_FIRST(&bucket->held); each; each = LIST_NEXT(each, link))
        if (!strcmp(each->key, wanted->key) && !strcmp(each->owner, wanted->owner))
            return true;
    return false;
}

static void hold(struct claim *claim)
{
    struct bucket *bucket = bucket_of(claim->key);
    LOCK(&bucket->lock);
    while (is_held(bucket, claim))
        (void)pthread_cond_wait(&bucket->released, &bucket->lock);
    LIST_INSERT_HEAD(&bucket->held, claim, link);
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

static int find_first(struct claim *claim, struct error *err)
{
    char earlier[SHA256_HEX_SIZE];
    int r = store_job_find_by_key(claim->owner, claim->key, &claim->first, earlier, err);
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
    (void)snprintf(claim->owner, sizeof claim->owner, "%s", owner);
    fingerprint_body(target, body, claim->fingerprint);
    hold(claim);
    return find_first(claim, err);
}

int claim_explain_failure(struct claim *claim, int failure, struct error *err)
{
    /* The other request may also have taken the last place in the queue. */
    if (!claim->key || !store_is_shared() || (failure != -EEXIST && err->kind != ERROR_BUSY))
        return failure;
    int r = find_first(claim, err);
    return r < 0 ? r : claim->first ? 0 : failure;
}

void claim_release(struct claim *claim)
{
    if (!claim->key)
        return;
    struct bucket *bucket = bucket_of(claim->key);
    LOCK(&bucket->lock);
    LIST_REMOVE(claim, link);
    claim->key = NULL;
    (void)pthread_cond_broadcast(&bucket->released);
}
