/* /analyze and /analyses: judging a program without running it, and the history of verdicts. */
#include "analysis/analysis.h"
#include "api/http/routes/job_calls.h"
#include "api/http/routes/program_body.h"
#include "api/http/routing/query.h"
#include "api/http/routing/route.h"
#include "base/ids.h"

static int post_analyze(struct request *request, struct error *err)
{
    auto_request struct job_request *asked = NULL;
    json_t *verdict = NULL;
    int r = read_job_request(request, REQUEST_ANALYZE, &config.default_limits, &asked, err);
    if (r >= 0)
        r = analyze_request(request, asked, &verdict, err);
    return r < 0 ? r : respond_json(request, 200, verdict);
}

static int get_analyses(struct request *request, struct error *err)
{
    const char *typed = request_capture(request, "sha256");
    char sha256[SHA256_HEX_SIZE] = "";
    if (typed && !parse_sha256(typed, sha256))
        return refuse(
            err, ERROR_NOT_FOUND,
            "There is no such history; a SHA-256 is 64 hex digits, as sha256sum prints it");
    struct caller viewer;
    struct page page;
    json_t *list = NULL;
    int r = query_page(request, &page, err);
    if (r >= 0)
        r = query_viewer(request, &viewer, err);
    if (r >= 0 && !typed)
        r = query_hex(request, "sha256", SHORT_ID_DIGITS, SHA256_HEX_SIZE - 1, sha256, err);
    if (r >= 0)
        r = analysis_list(&viewer, *sha256 ? sha256 : NULL, page, &list, err);
    if (r >= 0 && typed && !page.cursor && !json_array_size(json_object_get(list, "items"))) {
        json_decref(list);
        return refuse(err, ERROR_NOT_FOUND, "no code with this SHA-256 has been analysed");
    }
    return r < 0 ? r : respond_json(request, 200, list);
}

static const struct route routes[] = {
    {"POST", "/analyze", ACCESS_KEY, post_analyze, program_parameters, .is_tried_here_first = true},
    {"GET", "/analyses", ACCESS_KEY, get_analyses,
     PARAMETERS("limit", "cursor", "owner", "sha256")},
    {"GET", "/analyses/{sha256}", ACCESS_KEY, get_analyses, PARAMETERS("limit", "cursor", "owner")},
};
ROUTES(routes, native_protocol);
