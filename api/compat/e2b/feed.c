#include "api/compat/e2b/feed.h"

#include <sys/param.h>

#include "api/http/routes/job_calls.h"
#include "base/cleanup.h"
#include "base/clock.h"

enum { HEARTBEAT_EVERY_MS = 5000 };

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
    job_result_free(&feed->result);
    job_release(feed->job);
    session_release(feed->session);
}

int feed_next(struct feed *feed, struct job_event *ret, struct error *err)
{
    if (now_us() >= feed->heartbeat_at) {
        feed->heartbeat_at = deadline_in_ms(HEARTBEAT_EVERY_MS);
        return FEED_HEARTBEAT;
    }
    int r = job_next_event(feed->job, feed->position, deadline_in_ms(HANGUP_CHECK_MS), ret, err);
    if (r != JOB_EVENT_READY)
        return r < 0 ? r : FEED_NOTHING;
    memcpy(feed->position, ret->id, sizeof feed->position);
    if (ret->kind != EVENT_DONE)
        return ret->kind == EVENT_OUTPUT ? FEED_OUTPUT : FEED_NOTHING;

    r = read_result(feed->request, feed->job, &feed->result, err);
    if (r < 0)
        return r;
    struct error ended;
    bool was_cut_short =
        feed->result.status != STATUS_SUCCEEDED && session_check(feed->session, &ended) < 0;
    return was_cut_short ? FEED_SANDBOX_GONE : FEED_END;
}

struct bytes feed_unsent(const struct feed *feed, enum stream stream)
{
    struct bytes all = feed->result.output[stream];
    return bytes_after(all, MIN(feed->sent[stream], all.size));
}
