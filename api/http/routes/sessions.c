/* /sessions: creating, saving and ending sessions, calls in them, and their files. */
#include "sessions/sessions.h"

#include "api/http/routes/job_calls.h"
#include "api/http/routes/program_body.h"
#include "api/http/routing/locators.h"
#include "api/http/routing/query.h"
#include "api/http/routing/route.h"
#include "base/alloc.h"
#include "base/json.h"
#include "base/media.h"
#include "sandbox/layout.h"
#include "schema/fields.h"
#include "sessions/contexts.h"
#include "sessions/files.h"
#include "sessions/snapshots.h"

/* What the steps of a request about one session share. */
struct target {
    struct session *session;
    char *path; /* The absolute path of the file that the route names, or NULL. */
    struct upload *upload;
};

static void free_target(void *state)
{
    struct target *target = state;
    upload_free(target->upload);
    session_release(target->session);
    free(target->path);
    free(target);
}

static struct target *target_of(const struct request *request)
{
    return request->state;
}

static const char *relative_path(const struct target *target)
{
    return target->path + strlen(SANDBOX_WORKSPACE "/");
}

static int find_session(struct request *request, struct error *err)
{
    struct target *target = NEW(struct target);
    request_attach(request, target, free_target);
    int r = sessions_find(&request->caller, request_capture(request, "id"), &target->session, err);
    if (r < 0)
        return r;
    request_log_id(request, session_id(target->session));

    const char *given = request_capture(request, "path");
    auto_free char *path = NULL;
    r = given ? workspace_path(given, "path", &path, err) : 0;
    if (path)
        target->path = session_path(SANDBOX_WORKSPACE, path);
    return r;
}

static int create_session(struct request *request, struct error *err)
{
    json_auto_t *body = NULL;
    auto_session struct session *session = NULL;
    auto_session_request struct session_request asked = session_request_new(&request->caller);
    const char *key = NULL;
    int r = request->body.size ? body_object(request, &body, err) : 0;
    if (r >= 0)
        r = read_idempotency_key(request, &key, err);
    if (r >= 0)
        r = session_request_read(&asked, body, err);
    if (r >= 0)
        r = session_request_finish(&asked, err);
    if (r >= 0)
        r = key ? sessions_create_once(&asked, key, body, &session, err)
                : sessions_create(&asked, NULL, &session, err);
    if (r < 0)
        return r;
    request_log_id(request, session_id(session));
    auto_free char *location = xformat("/sessions/%s", session_id(session));
    respond_header(request, "Location", location);
    return respond_json(request, 201, session_view(session));
}

static int list_sessions(struct request *request, struct error *err)
{
    char short_id[SHORT_ID_DIGITS + 1];
    struct caller viewer;
    struct page page;
    json_t *list = NULL;
    int r = query_page(request, &page, err);
    if (r >= 0)
        r = query_viewer(request, &viewer, err);
    if (r >= 0)
        r = query_hex(request, "short_id", SHORT_ID_DIGITS, SHORT_ID_DIGITS, short_id, err);
    if (r >= 0)
        r = sessions_list(&viewer, *short_id ? short_id : NULL, page, &list, err);
    return r < 0 ? r : respond_json(request, 200, list);
}

static int get_session(struct request *request, __attribute__((unused)) struct error *err)
{
    return respond_json(request, 200, session_view(target_of(request)->session));
}

static int delete_session(struct request *request, struct error *err)
{
    int r = session_delete(target_of(request)->session, "it was deleted", err);
    return r < 0 ? r : get_session(request, err);
}

static int execute_call(struct request *request, struct error *err)
{
    struct session *session = target_of(request)->session;
    struct submission submission = {.held_bytes = &request->held_bytes};
    int r = read_idempotency_key(request, &submission.idempotency_key, err);
    if (r >= 0)
        r = read_job_request(request, REQUEST_SESSION_CALL, session_limits(session),
                             &submission.request, err);
    if (r < 0)
        return r;

    bool async = submission.request->async;
    struct hangup hangup = hangup_of(request);
    auto_job struct job *job = NULL;
    r = session_execute(session, NULL, &submission, &hangup, &job, err);
    return r < 0 ? r : respond_job(request, job, async, err);
}

/* The body may be left out. */
static int read_options(struct request *request, const char *const *known, json_t **body,
                        struct error *err)
{
    int r = request->body.size ? body_object(request, body, err) : 0;
    return r < 0 ? r : fields_check((struct fields){*body}, known, err);
}

static int take_snapshot(struct request *request, struct error *err)
{
    json_auto_t *body = NULL;
    json_auto_t *metadata = NULL;
    json_t *snapshot = NULL;
    const char *key = NULL;
    struct session *session = target_of(request)->session;
    struct hangup hangup = hangup_of(request);
    int r = read_options(request, PARAMETERS("metadata"), &body, err);
    if (r >= 0)
        r = field_metadata((struct fields){body}, &metadata, err);
    if (r >= 0)
        r = metadata_check(metadata, err);
    if (r >= 0)
        r = read_idempotency_key(request, &key, err);
    if (r >= 0)
        r = key ? session_snapshot_once(session, key, metadata, &snapshot, err)
                : session_snapshot(session, metadata, false, &hangup, &snapshot, err);
    if (r < 0)
        return r;
    auto_free char *location = xformat("/snapshots/%s", json_text_member(snapshot, "id"));
    respond_header(request, "Location", location);
    return respond_json(request, 201, snapshot);
}

static int restore_session(struct request *request, struct error *err)
{
    json_auto_t *body = NULL;
    const char *snapshot = NULL;
    struct hangup hangup = hangup_of(request);
    int r = read_options(request, PARAMETERS("snapshot"), &body, err);
    if (r >= 0)
        r = field_require((struct fields){body}, "snapshot", err);
    if (r >= 0)
        r = field_text((struct fields){body}, "snapshot", &snapshot, err);
    if (r >= 0)
        r = session_restore(target_of(request)->session, snapshot, &hangup, err);
    return r < 0 ? r : get_session(request, err);
}

static int fork_session(struct request *request, struct error *err)
{
    json_auto_t *body = NULL;
    int64_t count = 1;
    const char *key = NULL;
    struct session *session = target_of(request)->session;
    auto_sessions struct session_list forks = {0};
    struct hangup hangup = hangup_of(request);
    int r = read_options(request, PARAMETERS("count"), &body, err);
    if (r >= 0)
        r = field_integer((struct fields){body}, "count", 1, MAX_FORK_COUNT, &count, err);
    if (r >= 0)
        r = read_idempotency_key(request, &key, err);
    if (r >= 0)
        r = key ? session_fork_once(session, key, (size_t)count, &forks, err)
                : session_fork(session, (size_t)count, NULL, &hangup, &forks, err);
    if (r < 0)
        return r;
    json_t *items = json_array();
    for (size_t i = 0; i < forks.count; i++)
        (void)json_array_append_new(items, session_view(forks.items[i]));
    return respond_json(request, 201, json_pack("{s:o}", "items", items));
}

static int pause_session(struct request *request, struct error *err)
{
    json_auto_t *body = NULL;
    struct hangup hangup = hangup_of(request);
    int r = read_options(request, (const char *const[]){NULL}, &body, err);
    if (r >= 0)
        r = session_pause(target_of(request)->session, &hangup, err);
    return r < 0 ? r : get_session(request, err);
}

static int list_files(struct request *request, struct error *err)
{
    json_t *files = NULL;
    int r = session_list_files(target_of(request)->session, &files, err);
    return r < 0 ? r : respond_with_page_of(request, files, err);
}

static int get_file(struct request *request, struct error *err)
{
    const struct target *target = target_of(request);
    int64_t size = 0;
    int fd = session_open_file(target->session, target->path, &size, err);
    if (fd < 0)
        return fd;
    const char *path = relative_path(target);
    return respond_download(request, path, media_type_of(path, false), fd, 0, size);
}

static int begin_upload(struct request *request, struct error *err)
{
    int r = find_session(request, err);
    struct target *target = target_of(request);
    if (r < 0)
        return r;
    return upload_begin(target->session, target->path, request->declared_size, &target->upload,
                        err);
}

static int receive_upload(struct request *request, struct bytes piece, struct error *err)
{
    return upload_write(target_of(request)->upload, piece, err);
}

static int finish_upload(struct request *request, struct error *err)
{
    struct target *target = target_of(request);
    struct stat status;
    int r = upload_finish(target->upload, &status, err);
    upload_free(TAKE(target->upload));
    if (r < 0)
        return r;
    return respond_json(request, 200, session_describe_file(relative_path(target), &status));
}

static int delete_file(struct request *request, struct error *err)
{
    int r = session_remove(target_of(request)->session, target_of(request)->path, err);
    return r < 0 ? r : respond_empty(request, 204);
}

static const struct route routes[] = {
    {"POST", "/sessions", ACCESS_KEY, create_session},
    {"GET", "/sessions", ACCESS_KEY, list_sessions,
     PARAMETERS("limit", "cursor", "owner", "short_id")},
    {"GET", "/sessions/{id}", ACCESS_KEY, get_session, .begin = find_session,
     .locate = locate_session},
    {"DELETE", "/sessions/{id}", ACCESS_KEY, delete_session, .begin = find_session,
     .locate = locate_session},
    {"POST", "/sessions/{id}/execute", ACCESS_KEY, execute_call, program_parameters,
     .begin = find_session, .locate = locate_session},
    {"POST", "/sessions/{id}/snapshots", ACCESS_KEY, take_snapshot, .begin = find_session,
     .locate = locate_session},
    {"POST", "/sessions/{id}/restore", ACCESS_KEY, restore_session, .begin = find_session,
     .locate = locate_session},
    {"POST", "/sessions/{id}/fork", ACCESS_KEY, fork_session, .begin = find_session,
     .locate = locate_session},
    {"POST", "/sessions/{id}/pause", ACCESS_KEY, pause_session, .begin = find_session,
     .locate = locate_session},
    {"GET", "/sessions/{id}/files", ACCESS_KEY, list_files, PARAMETERS("limit", "cursor"),
     .begin = find_session, .locate = locate_session},
    {"GET", "/sessions/{id}/files/{path...}", ACCESS_KEY, get_file, .begin = find_session,
     .locate = locate_session},
    {"PUT", "/sessions/{id}/files/{path...}", ACCESS_KEY, finish_upload, .begin = begin_upload,
     .receive = receive_upload, .locate = locate_session},
    {"DELETE", "/sessions/{id}/files/{path...}", ACCESS_KEY, delete_file, .begin = find_session,
     .locate = locate_session},
};
ROUTES(routes, native_protocol);
