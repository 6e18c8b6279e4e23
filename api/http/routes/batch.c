/* A batch's answer is written as its jobs end, so that only one large output is in memory at a
 * time. Small ones that end close together share a piece. */

#include "jobs/batch.h"
#include "api/http/replicas/forwarding.h"
#include "api/http/replicas/languages.h"
#include "api/http/routes/job_calls.h"
#include "api/http/routing/route.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"

enum { FULL_PIECE_BYTES = 64 << 10 };

struct batch_answer {
    struct batch *batch;
    size_t written;        /* This many jobs have been written. */
    size_t graded, passed; /* These count the written jobs by their `passed`. */
    bool opened;
    bool dies_with_caller;
};

static void close_answer(void *context)
{
    struct batch_answer *answer = context;
    if (answer->dies_with_caller && answer->written < batch_size(answer->batch))
        batch_cancel(answer->batch);
    batch_release(answer->batch);
    free(answer);
}

/* Gives the next job to write once it can be shown, or NULL if that is not so by `deadline`. */
static int await_next_view(struct request *request, int64_t deadline, json_t **ret,
                           struct error *err)
{
    const struct batch_answer *answer = request->state;
    auto_job struct job *job = NULL;
    int r = batch_job(answer->batch, answer->written, &job, err);
    if (r < 0)
        return r;
    enum job_wait_result waited =
        batch_is_async(answer->batch) ? JOB_ENDED : await_job(request, job, deadline);
    if (waited == JOB_WAIT_ABANDONED)
        return refuse(err, ERROR_UNAVAILABLE, "The batch was abandoned before its end");
    *ret = NULL;
    return waited == JOB_ENDED ? view_job(request, job, ret, err) : 0;
}

static int add_next_job(struct request *request, struct buffer *out, struct error *err)
{
    struct batch_answer *answer = request->state;
    json_auto_t *view = NULL;
    int r = await_next_view(request, deadline_in_ms(HEARTBEAT_MS), &view, err);
    if (r < 0)
        return r;
    if (!view) {
        buffer_add_text(out, " "); /* White space serves as a heartbeat. */
        return 0;
    }
    answer->graded += json_member(view, "passed") != NULL;
    answer->passed += json_is_true(json_member(view, "passed"));
    buffer_add_text(out, answer->written++ ? ",\n" : "\n");
    json_add_to(out, view, 0);
    return 0;
}

static int next_piece(struct request *request, struct buffer *out, struct error *err)
{
    struct batch_answer *answer = request->state;
    if (!answer->opened) {
        answer->opened = true;
        buffer_add_text(out, "{\"items\":[");
        return PIECE_MORE;
    }
    if (answer->written == batch_size(answer->batch)) {
        buffer_add_text(out, "\n]");
        if (answer->graded && !batch_is_async(answer->batch))
            buffer_format(out, ",\"graded\":%zu,\"passed\":%zu", answer->graded, answer->passed);
        buffer_add_text(out, "}\n");
        return PIECE_LAST;
    }

    if (!batch_is_async(answer->batch))
        batch_gather(answer->batch, answer->written);
    int r = 0;
    do
        r = add_next_job(request, out, err);
    while (r >= 0 && out->size < FULL_PIECE_BYTES &&
           batch_has_gathered(answer->batch, answer->written));
    return r < 0 ? r : PIECE_MORE;
}

static int post_batch(struct request *request, struct error *err)
{
    const char *key = NULL;
    json_auto_t *body = NULL;
    struct batch *batch = NULL;
    int r = read_idempotency_key(request, &key, err);
    if (r >= 0)
        r = body_object(request, &body, err);
    if (r < 0)
        return r;
    r = batch_submit(body, &request->caller, key, &request->held_bytes, &batch, err);
    if (r < 0)
        return pass_on_for_language(request, body, r, err);
    forwarding_drop_body(request);

    struct batch_answer *answer = NEW(struct batch_answer);
    answer->batch = batch;
    answer->dies_with_caller = !batch_is_async(batch) && !key;
    request_attach(request, answer, close_answer);

    /* Once the answer has begun, a failure can only cut it off. One that every job would meet, such
     * as a full disk, shows in the first, and can still be a proper error. */
    json_auto_t *first = NULL;
    r = batch_size(batch) ? await_next_view(request, deadline_in_ms(HEARTBEAT_MS), &first, err) : 0;
    if (r < 0)
        return r;
    return respond_stream(request, batch_is_async(batch) ? 202 : 200, "application/json",
                          next_piece);
}

static const struct route routes[] = {
    {"POST", "/batch", ACCESS_KEY, post_batch, .is_tried_here_first = true},
};
ROUTES(routes, native_protocol);
