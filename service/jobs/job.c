/* A job as an object: its id, its references, its progress, and the registry of live jobs. */
#include "jobs/job.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "environments/environments.h"
#include "jobs/tool_calls.h"
#include "keys/keys.h"
#include "nodes/nodes.h"
#include "store/seal.h"
#include "store/store.h"

/* An id ends in hex digits, the first of which are the job's number, so ids need no index. */
enum { ID_DIGITS = 32, NUMBER_DIGITS = 14 };
enum { MAX_SWITCHES = 512 };

static _Atomic int64_t last_number, clock_offset;

int64_t job_clock(void)
{
    return wall_us() + clock_offset;
}

/* The offset moves no further than the reading proves it wrong, so a slow answer changes nothing.
 */
void job_clock_adjust(int64_t before, int64_t shown, int64_t after)
{
    int64_t offset = clock_offset;
    clock_offset = MIN(MAX(offset, shown - after), shown - before);
}

int64_t job_number_step(void)
{
    return store_is_shared() ? NODE_SLOTS : 1;
}

int64_t job_numbers_take(size_t count)
{
    const struct lease lease = store_is_shared() ? nodes_lease() : (struct lease){0};
    int64_t step = job_number_step(), last = last_number, first;
    int64_t earliest = MAX(job_clock(), lease.last_job_number + 1);
    do {
        first = MAX(earliest, last + 1);
        first += (lease.slot + step - first % step) % step;
    } while (
        !atomic_compare_exchange_weak(&last_number, &last, first + ((int64_t)count - 1) * step));
    return first;
}

void job_numbers_start_after(int64_t last)
{
    last_number = last;
}

int64_t job_number_of(const char *id)
{
    size_t size = strlen(id);
    if (size < ID_DIGITS)
        return 0;
    char digits[NUMBER_DIGITS + 1] = {0};
    memcpy(digits, id + size - ID_DIGITS, NUMBER_DIGITS);
    return strspn(digits, "0123456789abcdef") == NUMBER_DIGITS ? strtoll(digits, NULL, 16) : 0;
}

/* Each x is the next digit of the id, so the number comes first here too. */
static const char uuid_pattern[] = "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx";

struct uuid job_uuid(const struct job *job)
{
    const char *digit = job->id + MAX(strlen(job->id), ID_DIGITS) - ID_DIGITS;
    struct uuid uuid;
    for (size_t i = 0; i < sizeof uuid_pattern; i++)
        uuid.text[i] = *(uuid_pattern[i] == 'x' ? digit++ : &uuid_pattern[i]);
    return uuid;
}

int64_t job_number_of_uuid(const char *uuid)
{
    if (strlen(uuid) != strlen(uuid_pattern))
        return 0;
    char digits[ID_DIGITS + 1] = {0};
    memset(digits, '0', ID_DIGITS);
    for (size_t i = 0, count = 0; uuid[i]; i++)
        if (uuid_pattern[i] == 'x')
            digits[count++] = uuid[i];
    return job_number_of(digits);
}

static void make_id(int64_t number, char id[ID_SIZE])
{
    char digits[NUMBER_DIGITS + 1];
    (void)snprintf(digits, sizeof digits, "%0*" PRIx64, NUMBER_DIGITS, number);
    new_id("job", id);
    memcpy(id + strlen(id) - ID_DIGITS, digits, NUMBER_DIGITS);
}

/* Any replica can then check a job's token, even while only one of them knows the job. */
static void derive_secret(const char *id, char ret[READ_TOKEN_SIZE])
{
    char digest[SHA256_HEX_SIZE];
    seal_digest("read token", id, digest);
    (void)snprintf(ret, READ_TOKEN_SIZE, "%.*s", READ_TOKEN_SIZE - 1, digest);
}

bool jobs_gave_token(const char *id, const char *token)
{
    if (!store_is_shared())
        return false;
    char secret[READ_TOKEN_SIZE];
    struct caller holder;
    struct error ignored;
    derive_secret(id, secret);
    return secrets_equal(token, secret) ||
           keys_authenticate_token(token, secret, &holder, &ignored) >= 0;
}

struct job *job_allocate(int64_t number)
{
    struct job *job = NEW(struct job);
    job->references = 1;
    job->number = number;
    job->cancel_fd = -1;
    job->traceback_start = SIZE_MAX;
    (void)pthread_mutex_init(&job->lock, NULL);
    (void)pthread_cond_init(&job->changed, NULL);
    (void)pthread_cond_init(&job->progressed, NULL);
    outcome_init(&job->outcome);
    return job;
}

static struct job *create_queued(int64_t number, const struct job_request *request, json_t *body)
{
    struct job *job = job_allocate(number);
    make_id(number, job->id);
    if (store_is_shared())
        derive_secret(job->id, job->read_token);
    else
        random_hex(job->read_token, READ_TOKEN_SIZE - 1);
    memcpy(job->sha256, request->sha256, sizeof job->sha256);
    job->caller = request->caller;
    job->language = request->program.language;
    job->analysis = request->analysis;
    job->limits = request->program.limits;
    job->metadata = json_incref(request->metadata);
    job->environment = request->environment ? json_of_text(request->environment) : NULL;
    job->updated_at = job->created_at = job_clock();
    job->inline_bytes = request->inline_bytes;
    job->needs[RESOURCE_MEMORY] = run_memory_need(&request->program);
    job->has_tools = request->program.tools != NULL;
    job->is_graded = request->program.expectation.output.data != NULL;
    job->needs[RESOURCE_DESCRIPTORS] =
        DESCRIPTORS_OF_RUN + (job->has_tools ? DESCRIPTORS_OF_TOOLS : 0);
    job->async = request->async;
    job->callback_url = request->callback.url ? xstrdup(request->callback.url) : NULL;
    job->callback_secret = request->callback.secret ? xstrdup(request->callback.secret) : NULL;
    job->body = json_incref(body);
    job->request_users = 1;
    outcome_init(&job->so_far);
    return job;
}

struct job *job_create(int64_t number, struct job_request *request)
{
    struct job *job = create_queued(number, request, request->body);
    job->request = request;
    return job;
}

int job_check_environment(const struct job_request *request, bool is_async, struct error *err)
{
    if (!request->environment)
        return 0;
    if (is_async)
        return environments_check(request->environment, err);
    /* It will run on this replica, which may have to build its copy first. */
    struct environment *environment = NULL;
    int r = environments_acquire(request->environment, &environment, err);
    environment_release(environment);
    return r;
}

int job_create_in_batch(int64_t number, json_t *body, struct batch_defaults *defaults,
                        struct job **ret, struct error *err)
{
    /* The request is parsed again when it is needed. Kept, a thousand of them would hold a thousand
     * copies of the variables and arguments. */
    auto_request struct job_request *request = NULL;
    int r = batch_defaults_parse(defaults, body, &request, err);
    if (r >= 0)
        r = job_check_environment(request, defaults->options.async, err);
    if (r < 0)
        return r;
    if (request->callback.url && !defaults->options.async)
        return refuse_field(err, "callback",
                            "is for asynchronous jobs; add \"async\": true to the batch");
    struct job *job = create_queued(number, request, body);
    job->defaults = batch_defaults_retain(defaults);
    job->batch = defaults->number;
    job->async = defaults->options.async;
    job->is_bulk = true;
    *ret = job;
    return 0;
}

struct job *job_retain(struct job *job)
{
    job->references++;
    return job;
}

static void drop_request(struct job *job)
{
    job_request_free(TAKE(job->request));
    json_decref(TAKE(job->body));
    batch_defaults_release(TAKE(job->defaults));
    budget_give(&body_budget, job->held_bytes);
    job->held_bytes = 0;
}

void job_release(struct job *job)
{
    if (!job || --job->references > 0)
        return;
    drop_request(job);
    outcome_free(&job->outcome);
    outcome_free(&job->so_far);
    tool_calls_free(job->tool_calls);
    for (int artifact = 0; artifact < ARTIFACT_COUNT; artifact++)
        buffer_free(&job->artifacts[artifact]);
    budget_give(&body_budget, job->counted_bytes);
    if (job->pin.end)
        retention_unpin(&job->pin);
    json_t *values[] = {job->metadata, job->environment, job->session_id, job->summary,
                        job->layout,   job->verdict,     job->switches,   job->tail};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        json_decref(values[i]);
    free(job->callback_url);
    free(job->callback_secret);
    (void)pthread_cond_destroy(&job->changed);
    (void)pthread_cond_destroy(&job->progressed);
    (void)pthread_mutex_destroy(&job->lock);
    free(job);
}

const char *job_id(const struct job *job)
{
    return job->id;
}

enum status job_status(struct job *job)
{
    LOCK(&job->lock);
    return job->ended ? job->outcome.status : job->status;
}

const json_t *job_metadata(const struct job *job)
{
    return job->metadata;
}

const struct caller *job_caller(const struct job *job)
{
    return &job->caller;
}

int64_t job_created_at(const struct job *job)
{
    return job->created_at;
}

const char *job_secret(const struct job *job)
{
    return job->read_token;
}

/* Tells whether a request that waits for the job is to be answered now. Needs the job's lock. */
static bool has_answer(const struct job *job)
{
    return job->ended || job->unstored || job->left_for_restart || tool_calls_are_waiting(job);
}

bool job_wait_here(struct job *job, int64_t deadline)
{
    LOCK(&job->lock);
    while (!job->is_elsewhere && !has_answer(job) &&
           wait_until(&job->changed, &job->lock, deadline)) {
    }
    return job->ended;
}

int job_borrow_request(struct job *job, struct job_request **ret, struct error *err)
{
    LOCK(&job->lock);
    /* The request is freed a moment before the end is shown, so `ended` alone would not do. */
    if (job->ended || !job->request_users)
        return refuse(err, ERROR_CONFLICT, "the job has ended");
    if (!job->request) {
        int r = batch_defaults_parse(job->defaults, job->body, &job->request, err);
        if (r < 0)
            return r;
    }
    job->request_users++;
    *ret = job->request;
    return 0;
}

void job_return_request(struct job *job)
{
    LOCK(&job->lock);
    if (--job->request_users == 0)
        drop_request(job);
}

enum job_news job_wait_for_news(struct job *job, int64_t deadline)
{
    LOCK(&job->lock);
    while (!job->is_elsewhere && !has_answer(job) && !job->has_worker)
        if (!wait_until(&job->changed, &job->lock, deadline))
            return NEWS_NONE;
    if (!job->has_worker)
        return job->is_elsewhere ? NEWS_ELSEWHERE : NEWS_ANSWER;
    job->has_worker = false;
    return NEWS_WORKER;
}

void job_signal_stop(struct job *job, enum status status)
{
    LOCK(&job->lock);
    if (job->stop_as == STATUS_QUEUED)
        job->stop_as = status;
    if (job->cancel_fd >= 0)
        (void)eventfd_write(job->cancel_fd, 1);
    job_announce(job);
}

bool job_wait_for_stop(struct job *job, int64_t deadline)
{
    LOCK(&job->lock);
    while (job->stop_as == STATUS_QUEUED && wait_until(&job->changed, &job->lock, deadline)) {
    }
    return job->stop_as != STATUS_QUEUED;
}

void job_fail_as_stopped(struct job *job)
{
    const char *cause =
        job->stop_as == STATUS_INTERRUPTED ? "The service stopped" : "It was cancelled";
    outcome_fail(&job->outcome, job->stop_as, "%s %s.", cause,
                 job->started_at ? "while the program ran" : "before the program started");
    job->outcome.exit_code = NO_EXIT_CODE;
    job->outcome.signal = 0;
}

void job_show_start(struct job *job, int64_t started_at, int cancel_fd)
{
    LOCK(&job->lock);
    job->updated_at = job->started_at = started_at;
    job->status = STATUS_RUNNING;
    job->cancel_fd = cancel_fd;
    if (job->stop_as != STATUS_QUEUED)
        (void)eventfd_write(cancel_fd, 1);
}

/* `switches` holds the size of stdout when stderr first spoke, that of stderr when stdout went on,
 * and so on by turns. With it, a reader who comes late gets the two in their order. */
void job_add_output(struct job *job, enum stream stream, struct bytes text)
{
    LOCK(&job->lock);
    size_t count = json_array_size(job->switches);
    enum stream last = count % STREAM_COUNT;
    if (stream != last && count < MAX_SWITCHES) {
        if (!job->switches)
            job->switches = json_array();
        json_int_t size = (json_int_t)job->so_far.output[last].size;
        (void)json_array_append_new(job->switches, json_integer(size));
    }
    buffer_add(&job->so_far.output[stream], text.data, text.size);
    (void)pthread_cond_broadcast(&job->progressed);
}

void job_set_tail(struct job *job, enum stream stream, struct bytes text, size_t omitted)
{
    json_t *end =
        json_pack("{s:I, s:o}", "omitted_bytes", (json_int_t)omitted, "text", json_of_bytes(text));
    LOCK(&job->lock);
    if (!job->tail)
        job->tail = json_object();
    (void)json_object_set_new(job->tail, stream_names[stream], end);
    job->tail_reports++;
    (void)pthread_cond_broadcast(&job->progressed);
}

void job_set_usage(struct job *job, const struct usage *usage)
{
    LOCK(&job->lock);
    job->so_far.usage = *usage;
    job->usage_reports++;
    (void)pthread_cond_broadcast(&job->progressed);
}

void job_add_denial(struct job *job, const struct counted_denial *denial)
{
    LOCK(&job->lock);
    denials_append(&job->so_far.denials, *denial);
    (void)pthread_cond_broadcast(&job->progressed);
}

void job_set_traceback_start(struct job *job, size_t offset)
{
    LOCK(&job->lock);
    job->traceback_start = offset;
}

void job_show_program_end(struct job *job)
{
    LOCK(&job->lock);
    job->cancel_fd = -1;
    tool_calls_end(job);
    job->so_far.usage = job->outcome.usage;
}

/* The registry */

enum { BUCKETS = 4093 };

LIST_HEAD(bucket, job);

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static struct job_list newest_first = TAILQ_HEAD_INITIALIZER(newest_first);
static struct bucket buckets[BUCKETS];

static struct bucket *bucket_of(int64_t number)
{
    return &buckets[(uint64_t)number % BUCKETS];
}

void registry_add(struct job *job)
{
    job_retain(job);
    LOCK(&registry_lock);
    LIST_INSERT_HEAD(bucket_of(job->number), job, in_bucket);
    /* Jobs arrive nearly in order, so this is a step or two. */
    struct job *older = TAILQ_FIRST(&newest_first);
    while (older && older->number > job->number)
        older = TAILQ_NEXT(older, in_registry);
    if (older)
        TAILQ_INSERT_BEFORE(older, job, in_registry);
    else
        TAILQ_INSERT_TAIL(&newest_first, job, in_registry);
}

void registry_remove(struct job *job)
{
    {
        LOCK(&registry_lock);
        LIST_REMOVE(job, in_bucket);
        TAILQ_REMOVE(&newest_first, job, in_registry);
    }
    job_release(job);
}

void registry_clear(void)
{
    while (!TAILQ_EMPTY(&newest_first))
        registry_remove(TAILQ_FIRST(&newest_first));
}

struct job *registry_find(int64_t number)
{
    LOCK(&registry_lock);
    struct job *job = LIST_FIRST(bucket_of(number));
    while (job && job->number != number)
        job = LIST_NEXT(job, in_bucket);
    return job ? job_retain(job) : NULL;
}

size_t registry_select(bool (*wanted)(const struct job *job, const void *context),
                       const void *context, struct job **found, size_t max)
{
    LOCK(&registry_lock);
    size_t count = 0;
    struct job *job = TAILQ_FIRST(&newest_first);
    for (; job && count < max; job = TAILQ_NEXT(job, in_registry))
        if (wanted(job, context))
            found[count++] = job_retain(job);
    return count;
}

size_t registry_count_jobs(const struct caller *caller, enum status status)
{
    LOCK(&registry_lock);
    size_t count = 0;
    for (struct job *job = TAILQ_FIRST(&newest_first); job; job = TAILQ_NEXT(job, in_registry))
        count += job->status == status && caller_may_see(caller, job->caller.owner);
    return count;
}
