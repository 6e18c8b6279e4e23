#include "api/compat/one_shot.h"

#include "api/http/job_calls.h"

void one_shot_free(struct one_shot *run)
{
    job_release(run->job);
    json_decref(run->view);
}

int one_shot_run(struct request *request, const char *protocol, json_t *body, bool paced,
                 struct one_shot *ret, struct error *err)
{
    (void)json_object_update_new(body,
                                 json_pack("{s:{s:s}, s:b, s:i}", "metadata", "protocol", protocol,
                                           "line_buffered", !paced, "inline_bytes", 0));
    struct limits defaults = config.default_limits;
    defaults.of[LIMIT_OUTPUT_BYTES] = config.max_limits.of[LIMIT_OUTPUT_BYTES];

    struct submission submission = {.held_bytes = &request->held_bytes, .paced = paced};
    int r = job_request_parse(body, REQUEST_EXECUTE, &request->caller, &defaults,
                              &submission.request, err);
    if (r < 0)
        return r;
    struct hangup hangup = hangup_of(request);
    r = jobs_execute(&submission, &hangup, &ret->job, err);
    if (r < 0)
        return r;
    request_log_id(request, job_id(ret->job));
    return view_job(request, ret->job, &ret->view, err);
}
