/* Watching a directory, by a stream or by polling. */
#include <stdio.h>

#include "api/compat/e2b/connect.h"
#include "api/compat/e2b/entries.h"
#include "api/compat/e2b/errors.h"
#include "api/compat/e2b/paths.h"
#include "api/compat/e2b/tokens.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "sessions/watchers.h"

static json_t *describe_change(const struct change *change)
{
    static const char *const types[] = {
        [CHANGE_CREATE] = "EVENT_TYPE_CREATE", [CHANGE_WRITE] = "EVENT_TYPE_WRITE",
        [CHANGE_REMOVE] = "EVENT_TYPE_REMOVE", [CHANGE_RENAME] = "EVENT_TYPE_RENAME",
        [CHANGE_CHMOD] = "EVENT_TYPE_CHMOD",
    };
    return json_pack("{s:o, s:s, s:o*}", "name", json_of_text(change->name), "type",
                     types[change->kind], "entry",
                     change->entry ? e2b_describe_entry(change->entry) : NULL);
}

/* `allowNetworkMounts` changes nothing, since a sandbox has none. */
static int begin_watching(struct session *session, const json_t *message,
                          char ret_id[WATCHER_ID_SIZE], struct error *err)
{
    struct fields fields = {message};
    auto_free char *path = NULL;
    bool is_recursive = false, with_entries = false;
    int r = e2b_read_path(e2b_directory(session), fields, "path", &path, err);
    if (r >= 0)
        r = field_boolean(fields, "recursive", &is_recursive, err);
    if (r >= 0)
        r = field_boolean(fields, "includeEntry", &with_entries, err);
    if (r >= 0)
        r = session_watch_directory(session, path, is_recursive, with_entries, ret_id, err);
    return e2b_file_result(r, err);
}

/* The stream */

struct watch_stream {
    char session_id[ID_SIZE], watcher_id[WATCHER_ID_SIZE];
    bool has_begun;
    int64_t keepalive_at, ends_at;
};

static void release_stream(void *state)
{
    struct watch_stream *stream = state;
    (void)watcher_remove(stream->session_id, stream->watcher_id, &(struct error){0});
    free(stream);
}

static void add_frame(void *out, const struct change *change)
{
    connect_add_message(out, json_pack("{s:o}", "filesystem", describe_change(change)));
}

static void add_failure(struct buffer *out, const struct watch_stream *stream,
                        const struct error *err)
{
    if (err->kind != ERROR_NOT_FOUND)
        connect_add_end(out, "resource_exhausted", err->message);
    else if (e2b_sandbox_is_live(stream->session_id))
        connect_add_end(out, "canceled",
                        "The sandbox was paused or rolled back, which ended its watchers");
    else
        connect_add_end(out, "unavailable", E2B_SANDBOX_GONE);
}

static int next_piece(struct request *request, struct buffer *out, struct error *err)
{
    struct watch_stream *stream = request->state;
    if (!stream->has_begun) {
        stream->has_begun = true;
        connect_add_message(out, json_pack("{s:{}}", "start"));
    } else if (now_us() >= stream->ends_at) {
        connect_add_end(out, "deadline_exceeded", "The watch has reached its timeout");
        return PIECE_LAST;
    } else if (watcher_take_changes(stream->session_id, stream->watcher_id,
                                    deadline_in_ms(HANGUP_CHECK_MS), add_frame, out, err) < 0) {
        add_failure(out, stream, err);
        return PIECE_LAST;
    } else if (!out->size && now_us() >= stream->keepalive_at) {
        connect_add_message(out, json_pack("{s:{}}", "keepalive"));
    }
    if (out->size)
        stream->keepalive_at = deadline_in_ms(CONNECT_KEEPALIVE_MS);
    return PIECE_MORE;
}

static int watch_directory(struct request *request, struct error *err)
{
    json_auto_t *message = NULL;
    auto_free struct watch_stream *stream = NEW(struct watch_stream);
    int64_t timeout_ms = 0;
    int r = connect_read_message(request, &message, err);
    if (r >= 0)
        r = connect_read_timeout(request, &timeout_ms, err);
    if (r >= 0)
        r = begin_watching(request->state, message, stream->watcher_id, err);
    if (r < 0)
        return r;
    stream->ends_at = timeout_ms ? deadline_in_ms(timeout_ms) : NEVER;
    (void)snprintf(stream->session_id, sizeof stream->session_id, "%s", session_id(request->state));
    request_attach(request, TAKE(stream), release_stream);
    return respond_stream(request, 200, CONNECT_STREAM_TYPE, next_piece);
}

/* Polling */

static int create_watcher(struct request *request, struct error *err)
{
    json_auto_t *body = NULL;
    char id[WATCHER_ID_SIZE];
    int r = body_object(request, &body, err);
    if (r >= 0)
        r = begin_watching(request->state, body, id, err);
    return r < 0 ? r : respond_json(request, 200, json_pack("{s:s}", "watcherId", id));
}

static void add_event(void *events, const struct change *change)
{
    (void)json_array_append_new(events, describe_change(change));
}

static int get_events(struct request *request, struct error *err)
{
    json_auto_t *body = NULL, *events = json_array();
    const char *id = "";
    int r = body_object(request, &body, err);
    if (r >= 0)
        r = field_text((struct fields){body}, "watcherId", &id, err);
    if (r >= 0)
        r = watcher_take_changes(session_id(request->state), id, 0, add_event, events, err);
    return r < 0 ? r : respond_json(request, 200, json_pack("{s:O}", "events", events));
}

static int remove_watcher(struct request *request, struct error *err)
{
    json_auto_t *body = NULL;
    const char *id = "";
    int r = body_object(request, &body, err);
    if (r >= 0)
        r = field_text((struct fields){body}, "watcherId", &id, err);
    if (r >= 0)
        r = watcher_remove(session_id(request->state), id, err);
    return r < 0 ? r : respond_json(request, 200, json_object());
}

static const struct route routes[] = {
    SANDBOX_ROUTE("POST", "/filesystem.Filesystem/WatchDir", watch_directory),
    SANDBOX_ROUTE("POST", "/filesystem.Filesystem/CreateWatcher", create_watcher),
    SANDBOX_ROUTE("POST", "/filesystem.Filesystem/GetWatcherEvents", get_events),
    SANDBOX_ROUTE("POST", "/filesystem.Filesystem/RemoveWatcher", remove_watcher),
};
ROUTES(routes, e2b_filesystem_protocol);
