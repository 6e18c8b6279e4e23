#include "api/http/routes/job_calls.h"
#include "api/http/routes/program_body.h"
#include "api/http/routing/route.h"
#include "jobs/locate.h"

static int post_execute(struct request *request, struct error *err)
{
    struct submission submission = {.held_bytes = &request->held_bytes};
    int r = read_idempotency_key(request, &submission.idempotency_key, err);
    if (r >= 0)
        r = read_job_request(request, REQUEST_EXECUTE, &config.default_limits, &submission.request,
                             err);
    if (r < 0)
        return r;

    bool async = submission.request->async;
    struct hangup hangup = hangup_of(request);
    auto_job struct job *job = NULL;
    r = jobs_execute(&submission, &hangup, &job, err);
    return r < 0 ? r : respond_job(request, job, async, err);
}

/* A repeat of a run with tools needs the calls that wait, which only the run's replica has. */
static int locate_repeat(struct request *request, struct peer *ret, struct error *err)
{
    const char *key = request_header(request, "Idempotency-Key");
    return key ? jobs_locate_key(request->caller.owner, key, ret, err) : 0;
}

static const struct route routes[] = {
    {"POST", "/execute", ACCESS_KEY, post_execute, program_parameters, .locate = locate_repeat,
     .is_tried_here_first = true},
};
ROUTES(routes, native_protocol);
