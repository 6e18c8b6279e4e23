#include "analysis/llm/breaker.h"

#include <sys/param.h>

#include "analysis/llm/endpoint.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"

enum {
    FAILURES_BEFORE_PROBE = 3,
    FIRST_PAUSE_US = 500 * 1000,
    LONGEST_PAUSE_US = 60 * 1000 * 1000,
};

static struct {
    pthread_mutex_t mutex;
    int failures_in_a_row;
    bool last_failed;
    struct failure suspension; /* FAILURE_NONE unless calls are suspended */
    bool probing;
    bool has_prober; /* a thread to join, which may have ended */
    pthread_t prober;
} breaker = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void resume_calls(void)
{
    if (breaker.suspension.kind)
        log_info("The model's endpoint answers again");
    breaker.suspension = (struct failure){0};
    breaker.failures_in_a_row = 0;
}

static void suspend_calls(const struct failure *failure)
{
    if (!breaker.suspension.kind) {
        auto_free char *description = failure_describe(failure);
        log_warning("The model is not asked until a probe succeeds: %s", description);
    }
    failure_set(&breaker.suspension, FAILURE_SUSPENDED,
                "the endpoint keeps failing, and is not asked until a probe succeeds: %s",
                failure->cause);
}

/* Returns whether to probe again. */
static bool record_probe(const struct failure *failure)
{
    LOCK(&breaker.mutex);
    breaker.probing = failure_is_endpoints(failure);
    breaker.last_failed = failure->kind;
    if (breaker.probing)
        suspend_calls(failure);
    else if (failure->kind != FAILURE_ABORTED)
        resume_calls();
    return breaker.probing;
}

static void *probe_until_answered(__attribute__((unused)) void *argument)
{
    for (int64_t pause = FIRST_PAUSE_US;; pause = MIN(2 * pause, LONGEST_PAUSE_US)) {
        struct inquiry probe;
        inquire_as_probe(&probe);
        if (!record_probe(&probe.failure) ||
            !endpoint_pause(now_us() + MAX(pause, probe.retry_after_us)))
            return NULL;
    }
}

static void join_prober(void)
{
    if (breaker.has_prober)
        (void)pthread_join(breaker.prober, NULL);
    breaker.has_prober = false;
}

static void start_probing(void)
{
    join_prober(); /* it is past its last use of the mutex */
    struct error err;
    if (thread_start("llm-probe", probe_until_answered, NULL, &breaker.prober, &err) < 0)
        log_error("%s", err.message);
    else
        breaker.probing = breaker.has_prober = true;
}

bool breaker_admits(struct failure *failure)
{
    LOCK(&breaker.mutex);
    *failure = breaker.suspension;
    return !failure->kind;
}

void breaker_record(const struct inquiry *inquiry)
{
    const struct failure *failure = &inquiry->failure;
    if (!inquiry->parts || failure->kind == FAILURE_ABORTED)
        return;
    LOCK(&breaker.mutex);
    breaker.last_failed = failure->kind;
    if (!failure_is_endpoints(failure))
        breaker.failures_in_a_row = 0;
    else if (++breaker.failures_in_a_row >= FAILURES_BEFORE_PROBE && !breaker.probing)
        start_probing();
}

bool breaker_sees_failure(void)
{
    LOCK(&breaker.mutex);
    return breaker.last_failed || breaker.suspension.kind;
}

void breaker_stop(void)
{
    join_prober();
}
