/* A job's events are not kept: each is worked out from the job as it is and from how much of it the
 * reader has had. An event's id says just that, so it stays good for as long as the job is kept. */
#include <stdio.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "jobs/artifacts.h"
#include "jobs/shared/follow.h"
#include "jobs/summary.h"
#include "jobs/tool_calls.h"

enum { MAX_TEXT_BYTES = 64 << 10, MIN_ID_PARTS = STREAM_COUNT + 2, ID_PARTS = MIN_ID_PARTS + 2 };

static const char last_id[] = "done";

/* This is how much of a job the reader has been sent. */
struct position {
    size_t output[STREAM_COUNT], denials, usage_reports;
    size_t tool_calls, tail_reports; /* An id leaves these out while they are 0. */
};

static bool parse_position(const char *id, struct position *ret)
{
    int64_t parts[ID_PARTS] = {0};
    char copy[sizeof((struct job_event *)0)->id], *rest = copy;
    if (snprintf(copy, sizeof copy, "%s", id) >= (int)sizeof copy)
        return false;
    for (size_t i = 0; *id && i < ID_PARTS && (rest || i < MIN_ID_PARTS); i++)
        if (!rest || !parse_integer(strsep(&rest, "-"), &parts[i]))
            return false;
    *ret = (struct position){{(size_t)parts[0], (size_t)parts[1]},
                             (size_t)parts[2],
                             (size_t)parts[3],
                             (size_t)parts[4],
                             (size_t)parts[5]};
    return !*id || !rest;
}

static bool emit(struct job_event *event, enum job_event_kind kind, json_t *data,
                 const struct position *at)
{
    *event = (struct job_event){.kind = kind, .data = data};
    int size = snprintf(event->id, sizeof event->id, "%zu-%zu-%zu-%zu", at->output[STREAM_STDOUT],
                        at->output[STREAM_STDERR], at->denials, at->usage_reports);
    if ((at->tool_calls || at->tail_reports) && (size_t)size < sizeof event->id)
        (void)snprintf(event->id + size, sizeof event->id - (size_t)size, "-%zu-%zu",
                       at->tool_calls, at->tail_reports);
    return true;
}

/* Makes an event of the next piece of `stream` up to byte `end`. Returns false if there is none. */
static bool next_text(const struct job *job, enum stream stream, size_t end, struct position at,
                      struct job_event *event)
{
    struct bytes text =
        job->ended ? artifacts_streamed(job, stream) : buffer_bytes(&job->so_far.output[stream]);
    if (text.size > end)
        text.size = end;
    if (at.output[stream] >= text.size)
        return false;
    text = utf8_prefix(bytes_after(text, at.output[stream]), MAX_TEXT_BYTES);
    at.output[stream] += text.size;
    (void)emit(event, EVENT_OUTPUT, NULL, &at);
    event->stream = stream;
    buffer_add(&event->text, text.data, text.size);
    size_t traceback_start = job->ended ? artifacts_traceback_start(job) : job->traceback_start;
    if (stream == STREAM_STDERR && at.output[stream] > traceback_start)
        event->traceback_size = MIN(at.output[stream] - traceback_start, text.size);
    return true;
}

static bool next_output(const struct job *job, struct position at, struct job_event *event)
{
    const json_t *switches = job->ended ? json_object_get(job->layout, "switches") : job->switches;
    size_t count = json_array_size(switches);
    for (size_t i = 0; i < count + STREAM_COUNT; i++) {
        size_t end = i < count ? (size_t)json_integer_value(json_array_get(switches, i)) : SIZE_MAX;
        if (next_text(job, i % STREAM_COUNT, end, at, event))
            return true;
    }
    return false;
}

static bool next_denial(const struct job *job, struct position at, struct job_event *event)
{
    const struct denials *denials = job->ended ? &job->outcome.denials : &job->so_far.denials;
    if (at.denials >= denials->count)
        return false;
    json_t *denial = summary_of_denial(&denials->items[at.denials++]);
    return emit(event, EVENT_DENIAL, denial, &at);
}

/* A reader that comes late gets only the calls that still wait, so that it runs no tool in vain. */
static bool next_tool_call(const struct job *job, struct position at, struct job_event *event)
{
    json_t *call = tool_calls_next(job, &at.tool_calls);
    return call && emit(event, EVENT_TOOL_CALL, json_incref(call), &at);
}

/* A reader that has fallen behind gets only the latest usage. */
static bool next_usage(const struct job *job, struct position at, struct job_event *event)
{
    if (job->ended || at.usage_reports >= job->usage_reports)
        return false;
    at.usage_reports = job->usage_reports;
    json_auto_t *summary = summary_now(job);
    return emit(event, EVENT_USAGE, json_incref(json_object_get(summary, "usage")), &at);
}

static bool next_tail(const struct job *job, struct position at, struct job_event *event)
{
    if (job->ended || at.tail_reports >= job->tail_reports)
        return false;
    at.tail_reports = job->tail_reports;
    return emit(event, EVENT_TAIL, json_deep_copy(job->tail), &at);
}

/* JOB_EVENT_NO_MORE here means that only "done" is left. */
static int await_progress(struct job *job, struct position at, int64_t deadline,
                          struct job_event *event, struct error *err)
{
    LOCK(&job->lock);
    do {
        /* The job may end, and have its output unloaded, during each wait. */
        int r = follow_check(job, err);
        if (r >= 0)
            r = artifacts_load(job, err);
        if (r < 0)
            return r;
        /* Usage goes first, or a program that never stops printing would keep it back. */
        if (next_usage(job, at, event) || next_output(job, at, event) ||
            next_denial(job, at, event) || next_tool_call(job, at, event) ||
            next_tail(job, at, event))
            return JOB_EVENT_READY;
        if (job->ended)
            return JOB_EVENT_NO_MORE;
        if (job->left_for_restart || job->unstored)
            return refuse(err, ERROR_UNAVAILABLE,
                          "the service is stopping; the job will run when it starts again");
    } while (!job->is_elsewhere && wait_until(&job->progressed, &job->lock, deadline));
    return JOB_EVENT_NONE_YET;
}

void job_event_free(struct job_event *event)
{
    buffer_free(&event->text);
    json_decref(event->data);
}

int job_next_event(struct job *job, const char *after, int64_t deadline, struct job_event *ret,
                   struct error *err)
{
    if (!strcmp(after, last_id))
        return JOB_EVENT_NO_MORE;
    struct position at;
    if (!parse_position(after, &at))
        return refuse_field(err, "Last-Event-ID", "expected the id of one of this job's events");
    int r = await_progress(job, at, deadline, ret, err);
    if (r == JOB_EVENT_NONE_YET && job->is_elsewhere) {
        (void)job_wait(job, deadline);
        r = await_progress(job, at, deadline, ret, err);
    }
    if (r != JOB_EVENT_NO_MORE)
        return r;

    *ret = (struct job_event){.kind = EVENT_DONE};
    memcpy(ret->id, last_id, sizeof last_id);
    return JOB_EVENT_READY;
}
