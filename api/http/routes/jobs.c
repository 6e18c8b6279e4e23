#include "api/http/answer_room.h"
#include "api/http/job_calls.h"
#include "api/http/query.h"
#include "api/http/route.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

enum { LONGEST_CANCEL_WAIT_MS = 60000 };
/* The text, the parser's copy of a string, and the value. */
enum { PARSING_COPIES = 3 };

static int parse_statuses(const char *list, unsigned *ret, struct error *err)
{
    auto_free char *copy = xstrdup(list);
    unsigned statuses = 0;
    for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
        int status = name_index(status_names, name);
        if (status < 0)
            return refuse_field(err, "status", "unknown status \"%s\"; the nearest is %s", name,
                                nearest_name(status_names, name));
        statuses |= 1U << status;
    }
    *ret = statuses;
    return 0;
}

static int parse_updated_after(const char *text, int64_t *ret, struct error *err)
{
    /* The "+" of an offset arrives as a space unless it was encoded. */
    auto_free char *time = xstrdup(text);
    char *space = strrchr(time, ' ');
    if (space && strlen(space) == strlen("+00:00"))
        *space = '+';
    if (!parse_timestamp(time, ret))
        return refuse_field(err, "updated_after",
                            "expected an RFC 3339 time such as 2026-01-31T12:00:00Z, got \"%s\"",
                            text);
    return 0;
}

/* The metadata.KEY parameters as an object, or NULL if there are none. */
static json_t *wanted_metadata(json_t *query)
{
    static const char prefix[] = "metadata.";
    json_t *wanted = NULL, *value = NULL;
    const char *name = NULL;
    json_object_foreach(query, name, value)
    {
        if (!bytes_start_with(bytes_of(name), prefix))
            continue;
        wanted = wanted ? wanted : json_object();
        (void)json_object_set(wanted, name + strlen(prefix), value);
    }
    return wanted;
}

static int list_jobs(struct request *request, struct error *err)
{
    const char *statuses = request_parameter(request, "status");
    const char *updated_after = request_parameter(request, "updated_after");
    const char *typed_sha256 = request_parameter(request, "sha256");
    char sha256[SHA256_HEX_SIZE];
    if (typed_sha256 && !parse_sha256(typed_sha256, sha256))
        return refuse_field(err, "sha256", "expected 64 hex digits, got \"%s\"", typed_sha256);

    json_auto_t *metadata = wanted_metadata(request->query);
    struct job_filter filter = {
        .sha256 = typed_sha256 ? sha256 : NULL,
        .session_id = request_parameter(request, "session_id"),
        .metadata = metadata,
    };
    struct page page;
    json_t *list = NULL;
    int r = query_page(request, &page, err);
    if (r >= 0 && statuses)
        r = parse_statuses(statuses, &filter.statuses, err);
    if (r >= 0 && updated_after)
        r = parse_updated_after(updated_after, &filter.updated_after, err);
    if (r >= 0)
        r = jobs_list(&request->caller, &filter, page, &list, err);
    return r < 0 ? r : respond_json(request, 200, list);
}

static int get_job(struct request *request, struct error *err)
{
    int64_t deadline = 0;
    int r = query_deadline(request, &deadline, err);
    if (r < 0)
        return r;
    (void)await_job(request, request->state, deadline);
    auto_job struct job *job = TAKE(request->state); /* its output need not outlast the view */
    json_t *view = NULL;
    r = view_job_if_room(request, job, &view, err);
    return r < 0 ? r : respond_json(request, 200, view);
}

static int get_request(struct request *request, struct error *err)
{
    int64_t size = 0;
    json_t *body = NULL;
    int r = job_request_bytes(request->state, &size, err);
    if (r >= 0)
        r = answer_take_room(request, PARSING_COPIES * size, err);
    if (r >= 0)
        r = job_read_request(request->state, &body, err);
    return r < 0 ? r : respond_json(request, 200, body);
}

static int get_file(struct request *request, struct error *err)
{
    const char *path = request_capture(request, "path");
    struct job_file file;
    int r = job_open_file(request->state, path, &file, err);
    if (r < 0)
        return r;
    return respond_download(request, path, file.media_type, file.fd, file.offset, file.size);
}

static int cancel_job(struct request *request, struct error *err)
{
    auto_job struct job *job = NULL;
    int r = jobs_find(&request->caller, request_capture(request, "id"), &job, err);
    if (r < 0)
        return r;
    job_cancel(job);
    (void)await_job(request, job, deadline_in_ms(LONGEST_CANCEL_WAIT_MS));
    return respond_job(request, job, false, err);
}

static const struct route routes[] = {
    {"GET", "/jobs", ACCESS_KEY, list_jobs,
     PARAMETERS("limit", "cursor", "status", "sha256", "session_id", "updated_after",
                "metadata.*")},
    {"GET", "/jobs/{id}", ACCESS_CUSTOM, get_job, PARAMETERS("token", "wait_ms"),
     open_job_for_reading},
    {"GET", "/jobs/{id}/request", ACCESS_CUSTOM, get_request, PARAMETERS("token"),
     open_job_for_reading},
    {"GET", "/jobs/{id}/files/{path...}", ACCESS_CUSTOM, get_file, PARAMETERS("token"),
     open_job_for_reading},
    {"POST", "/jobs/{id}/cancel", ACCESS_KEY, cancel_job},
};
ROUTES(routes, native_protocol);
