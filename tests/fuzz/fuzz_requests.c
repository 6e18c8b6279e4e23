/* Request bodies, in JSON and raw, and Connect's framing. */
#include "api/compat/e2b/connect.h"
#include "api/compat/e2b/multipart.h"
#include "api/http/routes/program_body.h"
#include "base/json_text.h"
#include "environments/requirement.h"
#include "fuzz.h"
#include "sandbox/layout.h"
#include "schema/request.h"

static void parse_request(json_t *body)
{
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        config.max_limits.of[limit] = limit_range(limit).max;
    struct limits defaults = limits_default();
    struct error err;
    auto_request struct job_request *request = NULL;
    if (job_request_parse(body, REQUEST_ANALYZE, &(struct caller){0}, &defaults, &request, &err) <
        0)
        return;
    for (size_t i = 0; i < request->program.file_count; i++) {
        auto_free char *path = xformat(SANDBOX_WORKSPACE "/%s", request->program.files[i].path);
        auto_free char *normal = xstrdup(path);
        path_normalize(normal);
        must(!strcmp(path, normal));
    }
}

FUZZ(input)
{
    struct error err;
    struct bytes message;
    int64_t tree_bytes = 0;
    (void)connect_unframe(input, &message, &err);
    (void)requirement_fault(input);
    free(multipart_unescape(input.data));

    json_auto_t *body = NULL;
    if (json_text_measure(input, &tree_bytes, &err) >= 0 &&
        json_text_parse(input, &body, &err) >= 0)
        parse_request(body);
    json_auto_t *query = json_pack("{s:s}", "language", "python");
    json_auto_t *raw = NULL;
    if (program_from_raw(input, query, input.size % 2, &raw, &err) >= 0)
        parse_request(raw);
}
