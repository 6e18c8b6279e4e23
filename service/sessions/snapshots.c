#include "sessions/snapshots.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/metrics.h"
#include "keys/keys.h"
#include "nodes/nodes.h"
#include "sessions/handover.h"
#include "sessions/pausing.h"
#include "sessions/registry.h"
#include "sessions/retry.h"
#include "store/snapshots.h"

enum { OPERATION_SNAPSHOT, OPERATION_RESTORE, OPERATION_FORK };
static const char *const operation_names[] = {"snapshot", "restore", "fork", NULL};
METRIC(durations, .name = "cordon_snapshot_seconds", .type = METRIC_HISTOGRAM, .label = "operation",
       .values = operation_names,
       .help = "How long snapshots, restores and forks took, once it was their turn.");

static int64_t read_size(__attribute__((unused)) int series)
{
    return images_total_bytes();
}

METRIC(stored_bytes, .name = "cordon_snapshots_stored_bytes", .type = METRIC_GAUGE,
       .read = read_size, .help = "What the snapshots and paused sessions of all keys take.");

static const struct save_options on_request;

/* A held session's state at one moment. */
struct captured {
    struct image image;
    struct draft *draft;
    json_t *body;    /* It would create the session's like. */
    char *staleness; /* NULL unless the session ran on after this state, and then lost its own */
};

static void captured_free(struct captured *capture)
{
    draft_free(&capture->draft);
    image_release(&capture->image);
    json_decref(capture->body);
    free(capture->staleness);
}
#define auto_captured __attribute__((cleanup(captured_free)))

/* A paused session stays so. Without `options`, one that runs gives a draft. */
static int capture(struct session *session, const struct save_options *options,
                   struct captured *state, struct error *err)
{
    json_auto_t *definition = NULL;
    int64_t behind_since = 0;
    int r = 0;
    if (session->is_paused)
        r = store_checkpoint_open(session->id, &state->image, &definition, &behind_since, err);
    else
        r = options ? state_save(session, options, &state->image, err)
                    : state_save_draft(session, &state->image, &state->draft, err);
    if (r < 0)
        return r;
    state->staleness = behind_since ? session_describe_pause(session, behind_since) : NULL;
    LOCK(&session->lock);
    json_t *own = session->reduced_request ? session->reduced_request : session->request;
    state->body = json_incref(definition ? json_object_get(definition, "request") : own);
    return 0;
}

static json_t *list_warnings(const struct captured *state)
{
    return state->staleness ? json_pack("[{s:s, s:o}]", "code", "state_lost", "message",
                                        json_of_text(state->staleness))
                            : json_array();
}

static int take_snapshot(struct session *session, json_t *metadata, bool files_only,
                         const struct keyed_request *made_by, json_t **ret, struct error *err)
{
    auto_captured struct captured state = {0};
    json_auto_t *summary = NULL;
    int r = capture(session, &(struct save_options){.files_only = files_only}, &state, err);
    if (r >= 0)
        r = state_summarize(&state.image, &summary, err);
    if (r < 0)
        return r;

    char id[ID_SIZE];
    new_id("snap", id);
    json_auto_t *view = json_pack("{s:s, s:s, s:o}", "id", id, "session_id", session->id, "owner",
                                  json_of_owner(session->caller.owner));
    (void)json_object_update(view, summary);
    (void)json_object_set_new(view, "warnings", list_warnings(&state));
    (void)json_object_set_new(view, "metadata", metadata ? json_incref(metadata) : json_object());
    (void)json_object_set_new(view, "created_at", json_of_time(wall_us()));

    struct snapshot_record record = {id,         session->caller.owner, view,
                                     state.body, &state.image,          state_quota(&on_request),
                                     made_by,    session->id,           session->lease};
    struct checkpoint checkpoint = {.image = &state.image};
    LOCK(&session->row_lock);
    json_auto_t *definition = session_describe_checkpoint(session, &checkpoint);
    bool is_checkpoint = !session->is_paused && !files_only;
    r = store_snapshots_add(&record, is_checkpoint ? &checkpoint : NULL, err);
    if (r < 0)
        return r;
    if (is_checkpoint)
        session_note_checkpoint(session);
    *ret = TAKE(view);
    return 0;
}

static int snapshot_in_turn(struct session *session, json_t *metadata, bool files_only,
                            const struct keyed_request *made_by, const struct hangup *hangup,
                            json_t **ret, struct error *err)
{
    int r = session_hold(session, hangup, err);
    if (r < 0)
        return r;
    int64_t started_at = now_us();
    r = take_snapshot(session, metadata, files_only, made_by, ret, err);
    session_end_hold(session);
    if (r < 0)
        return session_unless_ended(session, r, err);
    metric_observe(&durations, OPERATION_SNAPSHOT, now_us() - started_at);
    return 0;
}

int session_snapshot(struct session *session, json_t *metadata, bool files_only,
                     const struct hangup *hangup, json_t **ret, struct error *err)
{
    return snapshot_in_turn(session, metadata, files_only, NULL, hangup, ret, err);
}

int session_snapshot_once(struct session *session, const char *key, json_t *metadata, json_t **ret,
                          struct error *err)
{
    json_auto_t *asked = json_object_size(metadata) ? json_incref(metadata) : json_object();
    auto_retry struct retry retry = {0};
    int r = retry_begin(&retry, session->caller.owner, key, session->id, asked, err);
    if (r >= 0 && !retry.made.count)
        r = retry_unless_overtaken(
            &retry, snapshot_in_turn(session, metadata, false, &retry.request, NULL, ret, err),
            err);
    return r < 0 || !retry.made.count ? r
                                      : store_snapshots_find(NULL, retry.made.items[0], ret, err);
}

int session_restore(struct session *session, const char *snapshot_id, const struct hangup *hangup,
                    struct error *err)
{
    auto_image struct image image = {0};
    json_auto_t *body = NULL;
    auto_free char *warning = NULL;
    int r = store_snapshots_open(session->caller.owner, snapshot_id, nodes_lease().id, &image,
                                 &body, &warning, err);
    if (r >= 0)
        r = session_hold(session, hangup, err);
    if (r < 0)
        return r;
    int64_t started_at = now_us();
    auto_free char *occasion = xformat("The session was rolled back to %s.%s%s", snapshot_id,
                                       warning ? " " : "", warning ? warning : "");
    r = session_load(session, &image, &(struct load_options){occasion, .always_warns = warning},
                     false, err);
    r = session_unless_passed_on(session, r, err);
    session_end_hold(session);
    if (r >= 0)
        metric_observe(&durations, OPERATION_RESTORE, now_us() - started_at);
    return session_unless_leaving(session, r, err);
}

int session_fork(struct session *session, size_t count, const struct session_options *options,
                 const struct hangup *hangup, struct session_list *ret, struct error *err)
{
    struct caller owner;
    if (!keys_find_owner(session->caller.owner, &owner, NULL))
        return refuse(err, ERROR_FORBIDDEN,
                      "A fork would belong to the key that created the session, which is no longer "
                      "in force.");
    int r = session_check(session, err);
    if (r >= 0)
        r = registry_check_room(&owner, count, err);
    if (r >= 0)
        r = session_hold(session, hangup, err);
    if (r < 0)
        return r;
    int64_t started_at = now_us();
    auto_captured struct captured state = {0};
    r = capture(session, NULL, &state, err);
    /* A paused session's image would go with its next checkpoint. A new one is this request's. */
    bool stays_held = session->is_paused;
    if (!stays_held)
        session_end_hold(session);

    struct checkpoint origin = {.image = &state.image,
                                .max_bytes = stays_held ? 0 : state_quota(&on_request)};
    auto_free char *occasion =
        xformat("The session was forked from %s.%s%s", session->id, state.staleness ? " " : "",
                state.staleness ? state.staleness : "");
    struct load_options loading = {occasion, .always_warns = state.staleness, .draft = state.draft};
    if (r >= 0)
        r = sessions_start_from(state.body, &owner, &origin, &loading, options, count, ret, err);
    if (stays_held)
        session_end_hold(session);
    if (r < 0)
        return session_unless_leaving(session, session_unless_ended(session, r, err), err);
    metric_observe(&durations, OPERATION_FORK, now_us() - started_at);
    return 0;
}

int session_fork_once(struct session *session, const char *key, size_t count,
                      struct session_list *ret, struct error *err)
{
    json_auto_t *asked = json_integer((json_int_t)count);
    auto_retry struct retry retry = {0};
    int r = retry_begin(&retry, session->caller.owner, key, session->id, asked, err);
    struct session_options options = {.made_by = &retry.request};
    if (r >= 0 && !retry.made.count)
        r = retry_unless_overtaken(&retry, session_fork(session, count, &options, NULL, ret, err),
                                   err);
    if (r < 0 || !retry.made.count)
        return r;
    struct session_list list = {xcalloc(retry.made.count, sizeof(struct session *))};
    for (; r >= 0 && list.count < retry.made.count; list.count++)
        r = sessions_look_at_any(retry.made.items[list.count], &list.items[list.count], err);
    if (r < 0)
        session_list_free(&list);
    else
        *ret = list;
    return r;
}

static const char *owner_seen_by(const struct caller *caller)
{
    return caller->role == ROLE_ADMIN ? NULL : caller->owner;
}

int snapshots_find(const struct caller *caller, const char *id, json_t **ret, struct error *err)
{
    return store_snapshots_find(owner_seen_by(caller), id, ret, err);
}

int snapshots_list(const struct caller *caller, const char *session_id, struct page page,
                   json_t **ret, struct error *err)
{
    return store_snapshots_list(owner_seen_by(caller), session_id, &page, ret, err);
}

int snapshots_remove(const struct caller *caller, const char *id, struct error *err)
{
    return store_snapshots_remove(owner_seen_by(caller), id, err);
}
