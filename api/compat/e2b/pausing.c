/* The routes that pause and resume a sandbox, and change how long it lasts. */
#include <sys/param.h>

#include "api/compat/e2b/errors.h"
#include "api/compat/e2b/lifetime.h"
#include "api/compat/e2b/sandboxes.h"
#include "api/http/routes/job_calls.h"
#include "api/http/routing/locators.h"
#include "base/clock.h"
#include "sessions/snapshots.h"

static int post_timeout(struct request *request, struct error *err)
{
    auto_session struct session *session = NULL;
    json_auto_t *body = NULL;
    int64_t ms = 0;
    int r = e2b_find_with_body(request, &session, &body, err);
    if (r >= 0)
        r = e2b_check_running(session, err);
    if (r >= 0)
        r = e2b_read_timeout((struct fields){body}, &ms, err);
    if (r >= 0)
        r = session_set_lifetime(session, ms, false, err);
    return r < 0 ? r : respond_empty(request, 204);
}

static int post_pause(struct request *request, struct error *err)
{
    auto_session struct session *session = NULL;
    json_auto_t *body = NULL;
    bool keeps_memory = true;
    struct hangup hangup = hangup_of(request);
    int r = e2b_find_with_body(request, &session, &body, err);
    if (r >= 0)
        r = field_boolean((struct fields){body}, "memory", &keeps_memory, err);
    if (r < 0)
        return r;
    r = session_suspend(session, !keeps_memory, &hangup, err);
    /* Clients take any 409 for "paused already", and would believe that the work is saved. */
    if (r < 0 && r != -EALREADY && err->kind == ERROR_CONFLICT)
        err->kind = r == -ESHUTDOWN ? ERROR_NOT_FOUND : ERROR_INVALID_REQUEST;
    return r < 0 ? r : respond_empty(request, 204);
}

static int refuse_other_size(struct fields fields, const char *name, int64_t size,
                             struct error *err)
{
    int64_t asked = size;
    int r = field_integer(fields, name, 1, INT32_MAX, &asked, err);
    if (r >= 0 && asked != size)
        return e2b_refuse_feature(err, name,
                                  "resizing a sandbox; create a larger one from its snapshot");
    return r;
}

/* Connecting resumes a paused sandbox. It can lengthen the life of another, but never shortens it.
 */
static int post_connect(struct request *request, struct error *err)
{
    auto_session struct session *session = NULL;
    json_auto_t *body = NULL;
    int r = e2b_find_with_body(request, &session, &body, err);
    if (r < 0)
        return r;
    struct fields fields = {body};
    const int64_t *limits = session_limits(session)->of;
    struct session_info before = session_info(session);
    bool keeps_memory = true;
    int64_t ms = 0;
    r = e2b_read_timeout(fields, &ms, err);
    if (r >= 0)
        r = field_boolean(fields, "memory", &keeps_memory, err);
    if (r >= 0)
        r = refuse_other_size(fields, "memoryMB", limits[LIMIT_MEMORY_MB], err);
    if (r >= 0)
        r = refuse_other_size(fields, "cpuCount", howmany(limits[LIMIT_CPU_PERCENT], 100), err);
    if (r >= 0 && before.expires_at <= wall_us() + ms * 1000)
        r = session_set_lifetime(session, ms, !keeps_memory, err);
    return r < 0 ? r : e2b_respond_sandbox(request, before.is_suspended ? 201 : 200, session, err);
}

static int put_retention(struct request *request, struct error *err)
{
    auto_session struct session *session = NULL;
    json_auto_t *body = NULL;
    int64_t ms = 0;
    int r = e2b_find_with_body(request, &session, &body, err);
    if (r >= 0)
        r = e2b_read_retention((struct fields){body}, &ms, err);
    if (r >= 0)
        r = session_set_retention(session, ms, err);
    return r < 0 ? r : respond_empty(request, 204);
}

static const struct route routes[] = {
    {"POST", "/e2b/sandboxes/{id}/timeout", ACCESS_KEY, post_timeout, .locate = locate_session},
    {"POST", "/e2b/sandboxes/{id}/pause", ACCESS_KEY, post_pause, .locate = locate_session},
    {"POST", "/e2b/sandboxes/{id}/resume", ACCESS_KEY, post_connect, .locate = locate_session},
    {"POST", "/e2b/sandboxes/{id}/connect", ACCESS_KEY, post_connect, .locate = locate_session},
    {"POST", "/e2b/v2/sandboxes/{id}/connect", ACCESS_KEY, post_connect, .locate = locate_session},
    {"PUT", "/e2b/sandboxes/{id}/paused-retention", ACCESS_KEY, put_retention,
     .locate = locate_session},
};
ROUTES(routes, e2b_api_protocol);
