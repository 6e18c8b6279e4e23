#include "jobs/tool_calls.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/metrics.h"
#include "base/text.h"
#include "jobs/shared/follow.h"
#include "jobs/tool_history.h"
#include "schema/tools.h"

/* A call's id ends in its number, and begins with the random end of its job's id. So a result that
 * is sent to the wrong job is noticed. */
enum { JOB_DIGITS = 12, CALL_ID_SIZE = 48 };

METRIC(ended_calls, .name = "cordon_tool_calls_total", .type = METRIC_COUNTER,
       .help = "Programs' calls of their callers' tools, by how they ended.", .label = "result",
       .values = call_end_names);
METRIC(call_time, .name = "cordon_tool_call_seconds", .type = METRIC_HISTOGRAM,
       .help = "From a tool call to its result.");

struct open_call {
    int64_t number, shown_at;
    json_t *view; /* It is NULL once the call has its answer. */
    size_t memory_bytes;
    struct buffer answer;
};

/* The job's lock guards all of this. */
struct tool_calls {
    struct tool_runner runner;
    struct open_call open[MAX_OPEN_TOOL_CALLS]; /* They are in the order of their numbers. */
    size_t open_count;
    struct buffer has_result; /* It has a boolean for each call that the job has made. */
    struct tool_history history;
};

static void make_call_id(const struct job *job, int64_t number, char id[CALL_ID_SIZE])
{
    (void)snprintf(id, CALL_ID_SIZE, "call_%s_%" PRId64, job->id + strlen(job->id) - JOB_DIGITS,
                   number);
}

/* Returns 0 if the job has made no such call. */
static int64_t number_of_call(const struct job *job, const char *id)
{
    const char *digits = strrchr(id, '_');
    int64_t number = 0;
    if (!job->tool_calls || !digits || !parse_integer(digits + 1, &number) || number < 1 ||
        (size_t)number > job->tool_calls->has_result.size)
        return 0;
    char expected[CALL_ID_SIZE];
    make_call_id(job, number, expected);
    return strcmp(id, expected) ? 0 : number;
}

static struct open_call *find_open(struct tool_calls *calls, int64_t number)
{
    for (size_t i = 0; i < calls->open_count; i++)
        if (calls->open[i].number == number)
            return &calls->open[i];
    return NULL;
}

static void remove_open(struct tool_calls *calls, struct open_call *call)
{
    size_t later = --calls->open_count - (size_t)(call - calls->open);
    memmove(call, call + 1, later * sizeof *call);
}

static void end_call(struct tool_calls *calls, struct open_call *call, enum call_end end)
{
    int64_t wait_us = now_us() - call->shown_at;
    json_decref(TAKE(call->view));
    tool_history_end_call(&calls->history, call->number, end, wait_us);
    metric_add(&ended_calls, end, 1);
    if (end != END_ABANDONED)
        metric_observe(&call_time, 0, wait_us);
}

/* The program's side */

static void begin(void *context, const struct tool_call *made, size_t count)
{
    struct job *job = context;
    LOCK(&job->lock);
    struct tool_calls *calls = job->tool_calls;
    for (const struct tool_call *call = made; call < made + count; call++) {
        char id[CALL_ID_SIZE];
        make_call_id(job, call->number, id);
        json_t *view = json_pack("{s:s, s:s, s:O}", "id", id, "name", call->name, "arguments",
                                 call->arguments);
        calls->open[calls->open_count++] =
            (struct open_call){call->number, now_us(), view, call->memory_bytes};
        buffer_add(&calls->has_result, &(char){false}, 1);
        tool_history_add(&calls->history, call, id);
    }
    job_announce(job);
}

static bool take_answer(void *context, int64_t number, struct buffer *ret)
{
    struct job *job = context;
    LOCK(&job->lock);
    struct open_call *call = find_open(job->tool_calls, number);
    if (call->view)
        return false;
    *ret = call->answer;
    remove_open(job->tool_calls, call);
    return true;
}

static void abandon(void *context, int64_t number)
{
    struct job *job = context;
    LOCK(&job->lock);
    struct open_call *call = find_open(job->tool_calls, number);
    if (call->view)
        end_call(job->tool_calls, call, END_ABANDONED);
    tool_answer_free(&call->answer);
    remove_open(job->tool_calls, call);
}

int tool_calls_begin(struct job *job, struct tool_runner runner, const struct tool_runner **ret,
                     struct error *err)
{
    int answer_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (answer_fd < 0)
        return fail(err, errno, "cannot make an event descriptor: %m");
    struct tool_calls *calls = NEW(struct tool_calls);
    runner.context = job;
    runner.begin = begin;
    runner.answer_fd = answer_fd;
    runner.take_answer = take_answer;
    runner.abandon = abandon;
    calls->runner = runner;
    LOCK(&job->lock);
    job->tool_calls = calls;
    *ret = &calls->runner;
    return 0;
}

void tool_calls_end(struct job *job)
{
    struct tool_calls *calls = job->tool_calls;
    if (!calls)
        return;
    /* No call is open any more, so nothing will write to either. */
    close_fd(&calls->runner.answer_fd);
    tool_history_finish(&calls->history, &job->outcome.extras[EXTRA_TOOL_HISTORY]);
}

void tool_calls_free(struct tool_calls *calls)
{
    if (calls)
        buffer_free(&calls->has_result);
    free(calls);
}

/* The caller's side */

json_t *tool_calls_next(const struct job *job, size_t *after)
{
    /* A job that has been told to stop wants no result, and whoever waits for it wants its end. */
    const struct tool_calls *calls = job->stop_as == STATUS_QUEUED ? job->tool_calls : NULL;
    for (size_t i = 0; calls && i < calls->open_count; i++) {
        const struct open_call *call = &calls->open[i];
        if (call->view && (size_t)call->number > *after) {
            *after = (size_t)call->number;
            return call->view;
        }
    }
    return NULL;
}

bool tool_calls_are_waiting(const struct job *job)
{
    return tool_calls_next(job, &(size_t){0}) != NULL;
}

json_t *tool_calls_view(const struct job *job)
{
    json_t *views = json_array();
    size_t after = 0;
    for (json_t *view; (view = tool_calls_next(job, &after));)
        (void)json_array_append(views, view);
    return views;
}

size_t tool_calls_size(const struct job *job)
{
    size_t size = 0;
    for (size_t i = 0; job->tool_calls && i < job->tool_calls->open_count; i++)
        size += job->tool_calls->open[i].memory_bytes;
    return size;
}

static const char *id_of(const json_t *results, size_t index)
{
    return json_text_member(json_array_get(results, index), "id");
}

static int check_results(const struct job *job, const json_t *results, struct error *err)
{
    if (job->ended)
        return refuse(err, ERROR_CONFLICT,
                      "the job has ended with the status %s, and takes no more results; "
                      "GET /jobs/%s has it",
                      status_names[job->outcome.status], job->id);
    for (size_t i = 0; i < json_array_size(results); i++) {
        struct field_name field = field_key(field_element("results", i).text, "id");
        int64_t number = number_of_call(job, id_of(results, i));
        if (!number)
            return refuse_field(err, field.text,
                                "the job has made no call \"%.100s\", so none of these results was "
                                "taken; its tool_calls are the calls that wait",
                                id_of(results, i));
        if (job->tool_calls->has_result.data[number - 1])
            return error_set(err, ERROR_CONFLICT, 0, field.text,
                             "%s already has its result, so none of these was taken; "
                             "GET /jobs/%s?wait_ms=N gives the calls that wait",
                             id_of(results, i), job->id);
    }
    return 0;
}

static void give_result(struct tool_calls *calls, struct open_call *call, const json_t *result)
{
    const json_t *error = json_member(result, "error"), *value = json_object_get(result, "value");
    auto_buffer struct buffer text = {0};
    if (!error)
        json_add_to(&text, value, JSON_EXACT);
    call->answer = tool_answer(!error, error ? json_bytes(error) : buffer_bytes(&text));
    end_call(calls, call, error ? END_ERROR : END_VALUE);
}

int job_give_tool_results(struct job *job, const struct caller *caller, const json_t *body,
                          struct error *err)
{
    /* The program trusts its results as it trusts its own request, so not even an admin may. */
    if (strcmp(caller->owner, job->caller.owner) != 0)
        return refuse(err, ERROR_FORBIDDEN,
                      "only the key that submitted a job may answer its tool calls");
    json_t *results = NULL;
    int r = tool_results_read(body, &results, err);
    if (r < 0)
        return r;

    LOCK(&job->lock);
    r = follow_check(job, err);
    if (r >= 0 && job->is_elsewhere && job->status == STATUS_RUNNING)
        return refuse(err, ERROR_UNAVAILABLE, "the replica that runs %s cannot be reached",
                      job->id);
    if (r >= 0)
        r = check_results(job, results, err);
    struct tool_calls *calls = job->tool_calls;
    for (size_t i = 0; r >= 0 && i < json_array_size(results); i++) {
        int64_t number = number_of_call(job, id_of(results, i));
        calls->has_result.data[number - 1] = true;
        /* The caller could not know that the program has given a call up, so that is no fault. */
        struct open_call *call = find_open(calls, number);
        if (call) {
            give_result(calls, call, json_array_get(results, i));
            (void)eventfd_write(calls->runner.answer_fd, 1);
        }
    }
    return r;
}
