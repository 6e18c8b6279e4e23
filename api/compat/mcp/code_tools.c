/* run_code and analyze_code. Their arguments are /execute bodies. */
#include <sys/param.h>

#include "api/compat/mcp/tools.h"
#include "api/http/job_calls.h"
#include "sessions/contexts.h"

/* Clients give up after a minute, and a model learns more from a timeout's output than from that.
 */
enum { STANDARD_TIMEOUT_MOST_MS = 50000 };

int tool_run_code(struct tool_call *call, struct error *err)
{
    struct request *request = call->request;
    struct session *session = call->session;
    struct limits defaults = session ? *session_limits(session) : config.default_limits;
    defaults.of[LIMIT_TIMEOUT_MS] = MIN(defaults.of[LIMIT_TIMEOUT_MS], STANDARD_TIMEOUT_MOST_MS);
    (void)json_object_update_new(call->arguments, json_pack("{s:{s:s}, s:i}", "metadata",
                                                            "protocol", "mcp", "inline_bytes", 0));

    /* The body's share of the budget stays with the request: a batch has more calls in it. */
    struct submission submission = {0};
    int r = job_request_parse(call->arguments, session ? REQUEST_SESSION_CALL : REQUEST_EXECUTE,
                              &request->caller, &defaults, &submission.request, err);
    if (r < 0)
        return r;
    auto_job struct job *job = NULL;
    r = session ? session_execute(session, NULL, &submission, &call->hangup, &job, err)
                : jobs_execute(&submission, &call->hangup, &job, err);
    if (r < 0)
        return r;
    request_log_id(request, job_id(job));
    return reply_add_job(&call->reply, request, job, err);
}

int tool_analyze_code(struct tool_call *call, struct error *err)
{
    auto_request struct job_request *asked = NULL;
    json_t *verdict = NULL;
    int r = job_request_parse(call->arguments, REQUEST_ANALYZE, &call->request->caller,
                              &config.default_limits, &asked, err);
    if (r >= 0)
        r = analyze_request(call->request, asked, &verdict, err);
    if (r >= 0)
        reply_set_value(&call->reply, verdict);
    return r;
}
