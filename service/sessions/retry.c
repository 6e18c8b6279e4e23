#include "sessions/retry.h"

#include "base/cleanup.h"
#include "jobs/idempotency.h"
#include "store/store.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t one_ended = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, retry) retries;

static bool is_in_progress(const struct keyed_request *request)
{
    for (const struct retry *one = LIST_FIRST(&retries); one; one = LIST_NEXT(one, in_progress))
        if (!strcmp(one->request.key, request->key) && !strcmp(one->request.owner, request->owner))
            return true;
    return false;
}

static void await_turn(struct retry *retry)
{
    LOCK(&lock);
    while (is_in_progress(&retry->request))
        (void)pthread_cond_wait(&one_ended, &lock);
    LIST_INSERT_HEAD(&retries, retry, in_progress);
}

int retry_begin(struct retry *retry, const char *owner, const char *key, const char *target,
                const json_t *asked, struct error *err)
{
    fingerprint_body(target, asked, retry->fingerprint);
    retry->request = (struct keyed_request){owner, key, retry->fingerprint};
    await_turn(retry);
    return store_keyed_results_find(&retry->request, &retry->made, err);
}

int retry_unless_overtaken(struct retry *retry, int result, struct error *err)
{
    if (result >= 0 || !store_is_shared() || err->kind == ERROR_UNAVAILABLE)
        return result;
    int r = store_keyed_results_find(&retry->request, &retry->made, err);
    return r < 0 || retry->made.count ? r : result;
}

void retry_end(struct retry *retry)
{
    strings_free(&retry->made);
    if (!retry->request.key)
        return;
    LOCK(&lock);
    LIST_REMOVE(retry, in_progress);
    (void)pthread_cond_broadcast(&one_ended);
}
