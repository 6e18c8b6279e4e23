/* A key's rate is a token bucket that holds one second's worth of requests. Replicas keep it in
 * their database and take portions from it. While that is away, each counts for itself. */
#include "keys/rates.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "keys/keys.h"
#include "nodes/nodes.h"
#include "store/key_records.h"
#include "store/store.h"

enum { SECOND_US = 1000000, PORTIONS_PER_SECOND = 50 };

struct bucket {
    double allowance; /* How many requests it could make at `counted_at`. */
    int64_t counted_at;
    int64_t portion, portion_expires_at; /* What is left of the last portions. */
    int64_t empty_until; /* The database is spared a flood of requests that it would refuse. */
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct bucket *buckets; /* The index is the key's serial. */
static size_t bucket_count;

static struct bucket *bucket_of(const struct caller *caller)
{
    size_t serial = (size_t)caller->key_serial;
    if (serial >= bucket_count)
        buckets = xrealloc(buckets, serial + 1, sizeof *buckets);
    while (bucket_count <= serial)
        buckets[bucket_count++] = (struct bucket){0};
    return &buckets[serial];
}

void rates_forget(void)
{
    LOCK(&mutex);
    free(TAKE(buckets));
    bucket_count = 0;
}

static bool spend_own(const struct caller *caller)
{
    LOCK(&mutex);
    struct bucket *bucket = bucket_of(caller);
    int64_t now = now_us();
    double rate = (double)caller->max_rate;
    double earned = (double)(now - bucket->counted_at) * rate / SECOND_US;
    bucket->allowance = MIN(rate, bucket->allowance + earned);
    bucket->counted_at = now;
    if (bucket->allowance < 1)
        return false;
    bucket->allowance--;
    return true;
}

static bool spend_portion(struct bucket *bucket)
{
    if (now_us() >= bucket->portion_expires_at)
        bucket->portion = 0;
    if (!bucket->portion)
        return false;
    bucket->portion--;
    return true;
}

static bool spend_shared(const struct caller *caller)
{
    {
        LOCK(&mutex);
        struct bucket *bucket = bucket_of(caller);
        if (spend_portion(bucket))
            return true;
        if (now_us() < bucket->empty_until)
            return false;
    }
    struct error ignored;
    int64_t rate = caller->max_rate, wanted = MAX(1, rate / PORTIONS_PER_SECOND), granted = 0;
    if (key_records_take_allowance(caller->key_serial, rate, wanted, &granted, &ignored) < 0)
        return spend_own(caller);

    LOCK(&mutex);
    struct bucket *bucket = bucket_of(caller);
    bucket->portion += granted;
    if (granted)
        bucket->portion_expires_at = now_us() + SECOND_US;
    else
        bucket->empty_until = now_us() + SECOND_US / MAX(rate, PORTIONS_PER_SECOND);
    return spend_portion(bucket);
}

int keys_count_request(const struct caller *caller, struct error *err)
{
    if (!caller->max_rate)
        return 0;
    bool is_shared = store_is_shared() && nodes_lease_state() == LEASE_HELD;
    if (is_shared ? spend_shared(caller) : spend_own(caller))
        return 0;
    return refuse(err, ERROR_BUSY, "this key's rate is at most %" PRId64 " requests a second",
                  caller->max_rate);
}
