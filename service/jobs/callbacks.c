/* The store is the queue, so nothing here has to survive a restart. An attempt is recorded only
 * when it has ended, so a crash can repeat a delivery but never lose one. Replicas claim each
 * attempt under their lease. */
#include "jobs/callbacks.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/periodic_task.h"
#include "jobs/history/records.h"
#include "jobs/thread_pool.h"
#include "keys/keys.h"
#include "network/webhook.h"
#include "nodes/nodes.h"
#include "store/callbacks.h"
#include "store/notifications.h"
#include "store/store.h"

/* One key's receiver that never answers can hold only its share of the attempts. */
enum { MAX_IN_PROGRESS = 64, MAX_IN_PROGRESS_PER_OWNER = 8 };
/* The pause doubles from a second to an hour, so the attempts span about a day. */
enum { FIRST_PAUSE_MS = 1000, MAX_PAUSE_MS = 3600 * 1000, MAX_ATTEMPTS = 36 };
enum { OWN_FAULT_PAUSE_MS = 1000, DESCRIPTORS_OF_ATTEMPT = 6, HTTP_GONE = 410 };

enum { RESULT_DELIVERED, RESULT_RETRIED, RESULT_FAILED };
static const char *const result_names[] = {"delivered", "retried", "failed", NULL};
METRIC(attempts, .name = "cordon_callback_attempts_total", .type = METRIC_COUNTER,
       .help = "Attempts to deliver a callback, by what came of them.", .label = "result",
       .values = result_names);

static int64_t start_due(bool was_woken);
static struct periodic_task dispatcher = PERIODIC_TASK("callbacks", start_due, 0);

static int stop_fd = -1; /* This becomes readable when the service stops. */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int64_t in_progress[MAX_IN_PROGRESS]; /* Each is a job's number, or 0. */

static struct callback_format *formats; /* Constructors fill this list before main() runs. */

void callback_format_register(struct callback_format *format)
{
    format->next = formats;
    formats = format;
}

/* Returns NULL for a callback in the service's own form. */
static const struct callback_format *format_of(const struct job *job)
{
    struct bytes protocol = json_bytes(json_member(job->metadata, "protocol"));
    const struct callback_format *format = formats;
    while (format && !bytes_equal(protocol, bytes_of(format->protocol)))
        format = format->next;
    return format;
}

static int send_in_format(struct job *job, const struct callback_format *format, const char *url,
                          struct webhook_reply *ret, struct error *err)
{
    json_auto_t *described = NULL;
    int r = format->describe(job, &described, err);
    if (r < 0)
        return r;
    auto_buffer struct buffer body = {0};
    json_add_to(&body, described, 0);
    json_decref(TAKE(described));
    const struct webhook webhook = {url,     NULL,           job->id,           buffer_bytes(&body),
                                    stop_fd, format->method, format->timeout_ms};
    return webhook_send(&webhook, ret, err);
}

static int post(struct job *job, const struct caller *viewer, const char *url,
                struct webhook_reply *ret, struct error *err)
{
    auto_buffer struct buffer secret = {0}, body = {0};
    json_auto_t *view = NULL;
    int r = store_callback_read_secret(job->number, &secret, err);
    if (r >= 0)
        r = job_view(job, &view, err);
    if (r < 0)
        return r;
    auto_free char *token = keys_make_read_token(viewer, job_secret(job), job->created_at);
    (void)json_object_set_new(view, "read_token", json_string(token));
    json_add_to(&body, view, 0);
    json_decref(TAKE(view));

    const struct webhook webhook = {url, secret.data, job->id, buffer_bytes(&body), stop_fd};
    r = webhook_send(&webhook, ret, err);
    if (r >= 0 && ret->status / 100 != 2)
        return fail(err, EIO, "the receiver answered with status %ld", ret->status);
    return r;
}

/* A little is added by the job's number, so that a batch's callbacks do not all return at once. */
static int64_t pause_ms(int64_t number, int64_t attempts_made)
{
    int64_t pause = MIN((int64_t)FIRST_PAUSE_MS << (attempts_made - 1), MAX_PAUSE_MS);
    return pause + pause * (number % 100) / 1000;
}

/* Returns a negative errno if nothing was recorded, for a reason that is not the receiver's. */
static int attempt(struct job *job, int64_t lease, struct error *err)
{
    auto_stored_callback struct stored_callback callback = {0};
    int r = store_callback_read(job->number, &callback, err);
    if (r < 0)
        return r;
    /* The dispatcher may have read its list just before the last attempt was recorded. */
    if (callback.progress.status != CALLBACK_PENDING || callback.progress.due_at > job_clock())
        return 0;

    struct caller viewer;
    struct webhook_reply reply = {0};
    struct error why;
    bool has_key = keys_find_owner(job->caller.owner, &viewer, NULL);
    const struct callback_format *format = format_of(job);
    if (!has_key)
        r = fail(&why, EACCES, "the job's API key has been revoked");
    else if (format)
        r = send_in_format(job, format, callback.url, &reply, &why);
    else
        r = post(job, &viewer, callback.url, &reply, &why);
    if (r < 0 && !dispatcher.is_running)
        return 0;

    struct callback_progress next = {CALLBACK_DELIVERED, callback.progress.attempts + 1};
    if (r >= 0) {
        metric_add(&attempts, RESULT_DELIVERED, 1);
    } else if (!has_key || reply.status == HTTP_GONE ||
               next.attempts >= (format ? format->max_attempts : MAX_ATTEMPTS)) {
        next.status = CALLBACK_FAILED;
        metric_add(&attempts, RESULT_FAILED, 1);
        log_warning("the callback of %s is given up: %s", job->id, why.message);
    } else {
        next.status = CALLBACK_PENDING;
        next.due_at =
            job_clock() + 1000 * MAX(pause_ms(job->number, next.attempts), reply.retry_after_ms);
        metric_add(&attempts, RESULT_RETRIED, 1);
    }
    return store_callback_update(job->number, lease, next, r < 0 ? why.message : NULL, err);
}

/* Returns 1 if the attempt is this replica's to make. */
static int claim(int64_t number, int64_t lease, struct error *err)
{
    auto_stored_callback struct stored_callback callback = {0};
    int r = nodes_check_lease(err);
    if (r >= 0)
        r = store_callback_read(number, &callback, err);
    if (r < 0)
        return r;
    bool may_send = webhook_check_url(callback.url, "url", err) >= 0;
    return store_callback_claim(number, lease, job_clock(), may_send, err);
}

static int attempt_within_budgets(int64_t number, struct error *err)
{
    int64_t lease = nodes_lease().id;
    int r = store_is_shared() ? claim(number, lease, err) : 1;
    if (r <= 0)
        return r;
    auto_job struct job *job = NULL;
    r = records_open(number, &job, err);
    if (r < 0)
        return r;
    (void)job_wait(job, NEVER); /* Its end is stored a moment before it is shown. */

    /* The job's output is held twice more: in its view, and in the text of that. */
    int64_t bytes = 2 * job_inline_size(job);
    if (!budget_take_unless_spent(&body_budget, bytes))
        return refuse(err, ERROR_BUSY, "the body budget is spent");
    budget_take(&descriptor_budget, DESCRIPTORS_OF_ATTEMPT);
    r = attempt(job, lease, err);
    budget_give(&descriptor_budget, DESCRIPTORS_OF_ATTEMPT);
    budget_give(&body_budget, bytes);
    return r;
}

static void run_attempt(void *slot)
{
    int64_t *number = slot;
    struct error err;
    /* The callback is still due then, and would be started again at once. */
    if (attempt_within_budgets(*number, &err) < 0 && err.kind != ERROR_NOT_FOUND)
        (void)await_fd(stop_fd, POLLIN, deadline_in_ms(OWN_FAULT_PAUSE_MS));
    LOCK(&lock);
    *number = 0;
    callbacks_wake();
}

static void start_unless_in_progress(int64_t number)
{
    LOCK(&lock);
    int64_t *free_slot = NULL;
    for (size_t i = 0; i < MAX_IN_PROGRESS; i++) {
        if (in_progress[i] == number)
            return;
        if (!in_progress[i])
            free_slot = &in_progress[i];
    }
    if (free_slot) {
        *free_slot = number;
        thread_pool_run(run_attempt, free_slot);
    }
}

static int64_t start_due(__attribute__((unused)) bool was_woken)
{
    struct due_callback pending[MAX_IN_PROGRESS];
    struct error err;
    int count = store_callbacks_pending(nodes_lease().id, MAX_IN_PROGRESS_PER_OWNER, pending,
                                        MAX_IN_PROGRESS, &err);
    if (count < 0)
        return deadline_in_ms(OWN_FAULT_PAUSE_MS);
    for (int i = 0; i < count; i++) {
        int64_t wait_us = pending[i].due_at - job_clock();
        if (wait_us > 0)
            return now_us() + wait_us;
        start_unless_in_progress(pending[i].job);
    }
    return NEVER;
}

int job_callback_view(struct job *job, json_t **ret, struct error *err)
{
    auto_stored_callback struct stored_callback callback = {0};
    int r = store_callback_read(job->number, &callback, err);
    if (r < 0)
        return r;
    struct callback_progress progress = callback.progress;
    *ret = json_pack("{s:o, s:s, s:I, s:o, s:o}", "url", json_of_text(callback.url), "status",
                     callback_status_names[progress.status], "attempts",
                     (json_int_t)progress.attempts, "next_attempt_at",
                     json_of_time(progress.due_at), "error", json_of_text(callback.error));
    return 0;
}

void callbacks_wake(void)
{
    periodic_task_wake(&dispatcher);
}

static void wake_when_notified(__attribute__((unused)) const char *detail)
{
    callbacks_wake();
}

/* This finds the callbacks of replicas that have died, and is also the slow poll. */
static int wake_to_clean_up(__attribute__((unused)) struct error *err)
{
    callbacks_wake();
    return 0;
}

static struct subscription left_callbacks = {CALLBACKS_TOPIC, wake_when_notified};
static struct lease_holder holder = {.clean_up = wake_to_clean_up};

int callbacks_start(struct error *err)
{
    /* It is never closed, because attempts outlast callbacks_stop() by a moment. */
    stop_fd = eventfd(0, EFD_CLOEXEC);
    if (stop_fd < 0)
        return fail(err, errno, "cannot make an event descriptor: %m");
    int r = config.seal_key_lost ? store_callbacks_drop_lost_secrets(err) : 0;
    if (r >= 0)
        r = periodic_task_start(&dispatcher, err);
    if (r < 0)
        return r;
    notifications_subscribe(&left_callbacks);
    nodes_add_holder(&holder);
    return 0;
}

void callbacks_stop(void)
{
    nodes_remove_holder(&holder);
    notifications_unsubscribe(&left_callbacks);
    periodic_task_stop(&dispatcher);
    (void)eventfd_write(stop_fd, 1);
}
