/* Snapshots and forks of a sandbox. A snapshot is used as a template, and is deleted as one. */
#include "sessions/snapshots.h"

#include "api/compat/e2b/errors.h"
#include "api/compat/e2b/lifetime.h"
#include "api/compat/e2b/sandboxes.h"
#include "api/compat/e2b/templates.h"
#include "api/http/routes/job_calls.h"
#include "api/http/routing/locators.h"
#include "api/http/routing/query.h"
#include "base/cleanup.h"
#include "base/json.h"

enum { MAX_NAME_BYTES = 128 };

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

/* An environment would hide a snapshot of the same name. */
static int add_name(const struct caller *caller, const char *written, json_t *metadata,
                    struct error *err)
{
    auto_free char *name = e2b_snapshot_name(written);
    size_t size = strspn(name, NAME_LETTERS);
    size_t tag_size = name[size] == ':' ? strspn(name + size + 1, NAME_LETTERS) : 0;
    if (!size || !tag_size || name[size + 1 + tag_size] || size + tag_size > MAX_NAME_BYTES ||
        bytes_contain(bytes_of(name), "snap_"))
        return refuse_field(err, "name",
                            "expected NAME or NAME:TAG, of up to %d letters, digits, \"-\", \"_\" "
                            "and \".\", and without \"snap_\"",
                            MAX_NAME_BYTES);
    auto_template struct template taken = {0};
    struct error ignored;
    if (e2b_find_template(caller, written, &taken, &ignored) >= 0 && !taken.snapshot)
        return refuse_field(err, "name", "\"%s\" is a template already, and no snapshot", written);
    return json_object_set_new(metadata, E2B_SNAPSHOT_NAME, json_string(name));
}

/* Removes those with that id or name, apart from the `kept` newest. Returns how many there were. */
static int remove_named(const struct caller *caller, const char *name, size_t kept,
                        struct error *err)
{
    json_auto_t *found = NULL;
    int r = e2b_find_snapshots(caller, name, &found, err);
    for (size_t i = kept; r >= 0 && i < json_array_size(found); i++) {
        r = snapshots_remove(caller, json_text_member(json_array_get(found, i), "id"), err);
        if (r < 0 && err->kind == ERROR_NOT_FOUND) /* Another request has removed it. */
            r = 0;
    }
    return r < 0 ? r : (int)json_array_size(found);
}

/* A name passes to the newer snapshot, and the older one goes once that is stored. */
static int post_snapshot(struct request *request, struct error *err)
{
    auto_session struct session *session = NULL;
    json_auto_t *body = NULL;
    json_auto_t *snapshot = NULL;
    json_auto_t *metadata = protocol_metadata("e2b");
    const char *name = NULL;
    bool keeps_memory = true;
    struct hangup hangup = hangup_of(request);
    int r = e2b_find_with_body(request, &session, &body, err);
    if (r >= 0)
        r = field_boolean((struct fields){body}, "memory", &keeps_memory, err);
    if (r >= 0)
        r = field_text((struct fields){body}, "name", &name, err);
    if (r >= 0 && name)
        r = add_name(&request->caller, name, metadata, err);
    if (!keeps_memory)
        (void)json_object_set_new(metadata, E2B_SNAPSHOT_MODE, json_string("filesystem"));
    if (r >= 0)
        r = session_snapshot(session, metadata, !keeps_memory, &hangup, &snapshot, err);
    if (r >= 0 && name)
        r = remove_named(&request->caller, name, 1, err);
    return r < 0 ? r : respond_json(request, 201, e2b_describe_snapshot(snapshot));
}

static int find_page(struct request *request, const char *sandbox_id, json_t **ret,
                     struct error *err)
{
    const char *token = request_parameter(request, "nextToken");
    struct page page;
    json_auto_t *list = NULL;
    int r = query_page(request, &page, err);
    page.cursor = token && *token ? token : NULL;
    if (r >= 0)
        r = snapshots_list(&request->caller, sandbox_id, page, &list, err);
    if (r < 0)
        return r;
    if (json_member(list, "next"))
        respond_header(request, "X-Next-Token", json_text_member(list, "next"));
    *ret = json_incref(json_object_get(list, "items"));
    return 0;
}

static int list_snapshots(struct request *request, struct error *err)
{
    const char *name = request_parameter(request, "name");
    const char *sandbox_id = request_parameter(request, "sandboxID");
    json_auto_t *found = NULL;
    int r = name ? e2b_find_snapshots(&request->caller, name, &found, err)
                 : find_page(request, sandbox_id, &found, err);
    if (r < 0)
        return r;
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(found); i++) {
        const json_t *snapshot = json_array_get(found, i);
        if (!sandbox_id || !strcmp(sandbox_id, json_text_member(snapshot, "session_id")))
            (void)json_array_append_new(list, e2b_describe_snapshot(snapshot));
    }
    return respond_json(request, 200, list);
}

static int delete_snapshot(struct request *request, struct error *err)
{
    const char *name = request_capture(request, "name");
    int r = remove_named(&request->caller, name, 0, err);
    if (r == 0)
        return refuse(err, ERROR_NOT_FOUND, "There is no snapshot \"%.100s\"", name);
    return r < 0 ? r : respond_empty(request, 204);
}

/* At E2B each fork can fail by itself. Here all do, or none. */
static int post_fork(struct request *request, struct error *err)
{
    auto_session struct session *session = NULL;
    json_auto_t *body = NULL;
    int r = e2b_find_with_body(request, &session, &body, err);
    if (r < 0)
        return r;
    struct session_options options = e2b_session_options(session_template(session));
    options.lifetime = session_info(session).lifetime;
    options.ports = *session_port_policy(session);
    int64_t count = 1;
    struct hangup hangup = hangup_of(request);
    auto_sessions struct session_list forks = {0};
    r = e2b_read_timeout((struct fields){body}, &options.lifetime.ms, err);
    if (r >= 0)
        r = field_integer((struct fields){body}, "count", 1, MAX_FORK_COUNT, &count, err);
    if (r >= 0)
        r = session_fork(session, (size_t)count, &options, &hangup, &forks, err);
    if (r < 0)
        return r;
    json_t *list = json_array();
    for (size_t i = 0; i < forks.count; i++) {
        json_t *sandbox = e2b_describe_with_tokens(request, forks.items[i]);
        (void)json_array_append_new(list, sandbox ? json_pack("{s:o}", "sandbox", sandbox)
                                                  : json_pack("{s:{s:i, s:s}}", "error", "code",
                                                              404, "message", E2B_SANDBOX_GONE));
    }
    return respond_json(request, 201, list);
}

static const struct route routes[] = {
    {"POST", "/e2b/sandboxes/{id}/snapshots", ACCESS_KEY, post_snapshot, .locate = locate_session},
    {"POST", "/e2b/sandboxes/{id}/fork", ACCESS_KEY, post_fork, .locate = locate_session},
    {"GET", "/e2b/snapshots", ACCESS_KEY, list_snapshots},
    {"DELETE", "/e2b/templates/{name...}", ACCESS_KEY, delete_snapshot},
};
ROUTES(routes, e2b_api_protocol);
