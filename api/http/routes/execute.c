#include "api/http/routes/job_calls.h"
#include "api/http/routes/program_body.h"
#include "api/http/routing/route.h"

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

static const struct route routes[] = {
    {"POST", "/execute", ACCESS_KEY, post_execute, program_parameters},
};
ROUTES(routes, native_protocol);
