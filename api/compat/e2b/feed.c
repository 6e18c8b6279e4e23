#include "api/compat/e2b/feed.h"

#include <sys/param.h>

#include "api/http/routes/job_calls.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"

enum { HEARTBEAT_EVERY_MS = 5000 };

const struct limit_advice e2b_advice = {
    .time = "Cordon's operator sets the longest time with --max-limit timeout_ms=N.",
    .memory = "Create the sandbox with more memory to give it more.",
};

struct feed feed_open(struct request *request, struct job *job)
{
    request_log_id(request, job_id(job));
    return (struct feed){.request = request,
                         .session = TAKE(request->state),
                         .job = job,
                         .heartbeat_at = deadline_in_ms(HEARTBEAT_EVERY_MS)};
}

void feed_close(struct feed *feed)
{
    job_release(feed->job);
    session_release(feed->session);
}

static enum feed_kind kind_of_end(const struct feed *feed, const json_t *job)
{
    struct error ended;
    bool was_cut_short =
        report_status(job) != STATUS_SUCCEEDED && session_check(feed->session, &ended) < 0;
    return was_cut_short ? FEED_SANDBOX_GONE : FEED_END;
}

int feed_next(struct feed *feed, struct feed_item *ret, struct error *err)
{
    if (now_us() >= feed->heartbeat_at) {
        feed->heartbeat_at = deadline_in_ms(HEARTBEAT_EVERY_MS);
        *ret = (struct feed_item){FEED_HEARTBEAT};
        return 0;
    }
    struct job_event event;
    int r = read_job_event(feed->request, feed->job, feed->position,
                           deadline_in_ms(HANGUP_CHECK_MS), &event, err);
    *ret = (struct feed_item){FEED_NOTHING};
    if (r != JOB_EVENT_READY)
        return MIN(r, 0);

    memcpy(feed->position, event.id, sizeof feed->position);
    ret->data = event.data;
    int stream = name_index(stream_names, event.name);
    if (stream >= 0)
        *ret = (struct feed_item){FEED_OUTPUT, (enum stream)stream,
                                  json_bytes(json_object_get(event.data, "text")), event.data};
    else if (!strcmp(event.name, "done"))
        ret->kind = kind_of_end(feed, event.data);
    return 0;
}

struct bytes feed_unsent(const struct feed *feed, const json_t *job, enum stream stream)
{
    struct bytes all = json_bytes(json_object_get(job, stream_names[stream]));
    return bytes_after(all, MIN(feed->sent[stream], all.size));
}
