#include "sessions/create.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "base/thread.h"
#include "environments/environments.h"
#include "keys/keys.h"
#include "languages/preloads.h"
#include "languages/python_site.h"
#include "nodes/nodes.h"
#include "sandbox/layout.h"
#include "sessions/claims.h"
#include "sessions/context.h"
#include "sessions/lifecycle.h"
#include "sessions/memory.h"
#include "store/snapshots.h"

/* A new session counts as this much until it is first measured. */
enum { INITIAL_BYTES = 8 * MIB };

/* The sandbox */

static int reserve(struct session *session, struct error *err)
{
    /* A key that has a session already leaves room for the first sessions of other keys. */
    bool leaves_room = keys_have_several_owners() && registry_count_of(session->caller.owner);
    int r = session_reserve_descriptors(DESCRIPTORS_OF_SESSION,
                                        leaves_room ? 2 * DESCRIPTORS_OF_SESSION : 0, err);
    if (r < 0)
        return r;
    session->descriptors = DESCRIPTORS_OF_SESSION;
    return session_account_upload(session, INITIAL_BYTES, err);
}

static int open_sandbox(struct session *session, const struct session_request *request,
                        struct error *err)
{
    struct python_site *site = session_site(session);
    python_site_add_variables(site, &session->env);
    variables_put_all(&session->env, &request->env);
    /* It comes from the largest template, since what the session will import is not known. */
    int r = python_site_take_ready_sandbox(site, USE_SESSION, preload_allowed_by(&request->env),
                                           &session->limits, &session->ready, err);
    ready_sandbox_close_streams(&session->ready); /* Each call brings its own. */
    if (r < 0)
        return r;
    session->ready.uplink = uplink_new(session->ready.sandbox, &request->network,
                                       session->caller.owner, &session->limits);
    return 0;
}

static json_t *describe_settings(const struct session_request *request, int64_t created_at)
{
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:I, s:s, s:o}", "environment",
                     json_of_text(request->environment), "limits", json_of_limits(&request->limits),
                     "network", json_of_network_access(&request->network), "secrets",
                     json_of_strings(&request->network.secrets), "metadata",
                     request->metadata ? json_incref(request->metadata) : json_object(),
                     "idle_timeout_ms", (json_int_t)request->idle_timeout_ms, "on_idle",
                     on_idle_names[request->on_idle], "created_at", json_of_time(created_at));
}

/* Saved files must come back even if the environment that they were made with is gone. One that
 * is only not ready on this replica is no reason to go without it. */
static int acquire_environment(struct session *session, const char *name, bool is_optional,
                               struct error *err)
{
    int r = name ? environments_acquire(name, &session->environment, err) : 0;
    if (r >= 0 || !is_optional || err->kind == ERROR_UNAVAILABLE ||
        strcmp(err->field, "environment") != 0)
        return r;
    (void)json_object_set_new(session->settings, "environment", json_null());
    session_add_notice(session, "The session now has the service's own Python (%s).", err->message);
    return 0;
}

/* Gives a session that has a sandbox, but no context yet. */
static int build(const struct session_request *request, bool has_saved_files, struct session **ret,
                 struct error *err)
{
    auto_session struct session *session = session_new();
    new_id("ses", session->id);
    session->caller = request->caller;
    session->request = json_incref(request->body);
    session->limits = request->limits;
    session->idle_timeout_ms = request->idle_timeout_ms;
    session->on_idle = request->on_idle;
    session->created_at = wall_us();
    session->settings = describe_settings(request, session->created_at);

    int r = sessions_check_may_start(err);
    if (r >= 0)
        r = acquire_environment(session, request->environment, has_saved_files, err);
    if (r >= 0)
        r = reserve(session, err);
    if (r >= 0)
        r = open_sandbox(session, request, err);
    if (r >= 0)
        *ret = TAKE(session);
    return r;
}

static int parse(const json_t *body, struct session_request *request, struct error *err)
{
    int r = session_request_read(request, body, err);
    return r < 0 ? r : session_request_finish(request, err);
}

/* Settings */

static json_t *copy_settings(struct session *session)
{
    LOCK(&session->lock);
    return json_deep_copy(session->settings);
}

/* A session that comes back from an earlier checkpoint must not get back the hosts or the lifetime
 * that it had then. */
int session_store_settings_locked(struct session *session, struct error *err)
{
    struct checkpoint checkpoint = {0};
    json_auto_t *definition = session_describe_checkpoint(session, &checkpoint);
    json_auto_t *settings = copy_settings(session);
    int r = store_sessions_set_settings(settings, &checkpoint, err);
    return r < 0 ? session_unless_ended(session, r, err) : r;
}

int session_store_settings(struct session *session, struct error *err)
{
    LOCK(&session->row_lock);
    return session_store_settings_locked(session, err);
}

/* A second sandbox for a session */

/* Whether the key may have this one secret, or this one host. */
static bool may_have(const struct caller *caller, bool is_secret, json_t *item)
{
    json_auto_t *body = is_secret ? json_pack("{s:[O]}", "secrets", item)
                                  : json_pack("{s:{s:[O]}}", "network", "allow", item);
    auto_session_request struct session_request request = session_request_new(caller);
    struct error refusal;
    return parse(body, &request, &refusal) >= 0 || refusal.kind == ERROR_UNAVAILABLE;
}

/* Returns false unless `field` lists secrets or hosts, and this removed one. */
static bool remove_refused_items(json_t *body, const char *field, const struct caller *caller)
{
    bool is_secret = !strcmp(field, "secrets");
    json_t *value = json_object_get(body, field);
    json_t *list = is_secret ? value : json_object_get(value, "allow");
    size_t count = is_secret || !strcmp(field, "network") ? json_array_size(list) : 0;
    for (size_t i = count; i--;)
        if (!may_have(caller, is_secret, json_array_get(list, i)))
            (void)json_array_remove(list, i);
    return json_array_size(list) < count;
}

/* Parses `body` without what is refused now. Each such refusal goes in `dropped`. */
static int parse_what_is_allowed(json_t *body, struct session_request *request,
                                 struct buffer *dropped, struct error *err)
{
    const struct caller caller = request->caller;
    for (int r; (r = parse(body, request, err)) < 0;) {
        if (err->kind == ERROR_UNAVAILABLE)
            return r;
        auto_free char *field = xmemdup(err->field, strcspn(err->field, ".["));
        session_request_free(request);
        *request = session_request_new(&caller);
        if (!remove_refused_items(body, field, &caller) && json_object_del(body, field) < 0)
            return r;
        buffer_format(dropped,
                      " The session goes on without what its key may no longer have (%.300s).",
                      err->message);
    }
    return 0;
}

static json_t *copy_request(struct session *session)
{
    LOCK(&session->lock);
    return json_deep_copy(session->request);
}

int session_rebuild(struct session *session, const struct image *image,
                    const struct load_options *options, struct session **ret, struct error *err)
{
    json_auto_t *body = copy_request(session);
    if (!body)
        return refuse(err, ERROR_CONFLICT,
                      "The session's own record is damaged on the service's disk. Create another "
                      "session from the snapshot.");
    (void)json_object_set_new(body, "limits", json_of_limits(&session->limits));
    auto_session_request struct session_request request = session_request_new(&session->caller);
    auto_buffer struct buffer dropped = {0};
    auto_session struct session *donor = NULL;
    int r = parse_what_is_allowed(body, &request, &dropped, err);
    if (r >= 0)
        r = build(&request, true, &donor, err);
    if (r < 0)
        return r;
    memcpy(donor->id, session->id, sizeof donor->id);
    if (dropped.size) {
        session_add_notice(donor, "%s", dropped.data + 1);
        donor->reduced_request = json_incref(donor->request);
    }
    r = state_load(donor, image, options, err);
    if (r >= 0)
        *ret = TAKE(donor);
    return r;
}

/* New sessions */

static void session_adopt_options(struct session *session, const struct session_options *options)
{
    if (options->template) /* E2B's clients put a sandbox's id in host names. */
        new_label(session->id);
    session->marks_values = options->marks_values;
    session->template = options->template ? xstrdup(options->template) : NULL;
    session->starts_in_workspace = options->template && session->contexts &&
                                   strcmp(session->contexts->directory, SANDBOX_WORKSPACE) == 0;
    session->ports = options->ports;
    session->lifetime = options->lifetime;
    session_start_lifetime_locked(session, options->lifetime.ms);
}

/* `origin` has no image unless they begin from one. */
static int publish(const struct session_list *list, const struct checkpoint *origin,
                   const struct keyed_request *made_by, struct error *err)
{
    json_auto_t *definitions = json_array();
    auto_free struct checkpoint *checkpoints = xcalloc(list->count, sizeof *checkpoints);
    for (size_t i = 0; i < list->count; i++) {
        checkpoints[i] = *origin;
        (void)json_array_append_new(definitions,
                                    session_describe_checkpoint(list->items[i], &checkpoints[i]));
    }
    return sessions_publish(list->items, checkpoints, made_by, list->count, err);
}

/* Copies of one image, which a thread for each core builds. */
struct copies {
    const struct session_request *request;
    const struct image *image;
    const struct load_options *options;
    struct session_list *list;
    _Atomic size_t next;
    _Atomic int result; /* of the first that failed */
    struct error *err;
};

static void build_copies(void *argument)
{
    struct copies *copies = argument;
    for (size_t i; !copies->result && (i = copies->next++) < copies->list->count;) {
        struct error err;
        int r = build(copies->request, true, &copies->list->items[i], &err);
        if (r >= 0)
            r = state_load(copies->list->items[i], copies->image, copies->options, &err);
        if (r < 0 && atomic_compare_exchange_strong(&copies->result, &(int){0}, r))
            *copies->err = err;
    }
}

static int build_from(const struct session_request *request, const struct image *image,
                      const struct load_options *options, size_t count, struct session_list *list,
                      struct error *err)
{
    int r = registry_check_room(&request->caller, count, err);
    if (r < 0)
        return r;
    *list = (struct session_list){xcalloc(count, sizeof(struct session *)), count};
    struct copies copies = {request, image, options, list, .err = err};
    struct task_group others = {0};
    for (size_t i = 1; i < MIN(count, (size_t)core_count()); i++)
        (void)task_group_start(&others, "session-fork", build_copies, &copies);
    build_copies(&copies);
    task_group_wait(&others);
    return copies.result >= 0 && options->draft ? draft_await(options->draft, err) : copies.result;
}

int sessions_start_from(const json_t *body, const struct caller *caller,
                        const struct checkpoint *origin, const struct load_options *options,
                        const struct session_options *own, size_t count, struct session_list *ret,
                        struct error *err)
{
    auto_session_request struct session_request request = session_request_new(caller);
    struct session_list list = {0};
    int r = parse(body, &request, err);
    if (r >= 0)
        r = build_from(&request, origin->image, options, count, &list, err);
    for (size_t i = 0; r >= 0 && own && i < list.count; i++)
        session_adopt_options(list.items[i], own);
    if (r >= 0)
        r = publish(&list, origin, own ? own->made_by : NULL, err);
    if (r < 0)
        session_list_free(&list);
    else
        *ret = list;
    return r;
}

/* Only an environment that the snapshot brings with it may be missing. */
static int check_named_environment(const char *name, struct error *err)
{
    struct environment *environment = NULL;
    int r = name ? environments_acquire(name, &environment, err) : 0;
    environment_release(environment);
    return r;
}

/* The request's own fields are laid over those of the snapshot's session. */
static int create_from_snapshot(const struct session_request *request,
                                const struct session_options *options, struct session **ret,
                                struct error *err)
{
    auto_image struct image image = {0};
    json_auto_t *inherited = NULL;
    auto_free char *warning = NULL;
    int r = store_snapshots_open(request->caller.owner, request->snapshot, nodes_lease().id, &image,
                                 &inherited, &warning, err);
    if (r >= 0)
        r = check_named_environment(request->environment, err);
    if (r < 0)
        return r;
    /* To E2B a snapshot is a template, and a template has no metadata to hand down. */
    if (options && options->template)
        (void)json_object_del(inherited, "metadata");
    json_auto_t *body = merge_bodies(inherited, (json_t *)request->given);
    (void)json_object_del(body, "snapshot");
    auto_free char *occasion = xformat("The session began from %s.%s%s", request->snapshot,
                                       warning ? " " : "", warning ? warning : "");
    auto_sessions struct session_list list = {0};
    r = sessions_start_from(body, &request->caller, &(struct checkpoint){.image = &image},
                            &(struct load_options){occasion, .always_warns = warning,
                                                   .spares_files = true,
                                                   .files_only = options && options->files_only},
                            options, 1, &list, err);
    if (r >= 0)
        *ret = session_retain(list.items[0]);
    return r;
}

int sessions_create(const struct session_request *request, const struct session_options *options,
                    struct session **ret, struct error *err)
{
    if (request->snapshot)
        return create_from_snapshot(request, options, ret, err);
    static const struct session_options native;
    options = options ? options : &native;
    auto_session struct session *session = NULL;
    int r = registry_check_room(&request->caller, 1, err);
    if (r >= 0)
        r = build(request, false, &session, err);
    if (r < 0)
        return r;
    session_adopt_options(session, options);
    session->contexts = context_new(session, language_default(),
                                    options->directory ? options->directory : SANDBOX_WORKSPACE);
    r = publish(&(struct session_list){&session, 1}, &(struct checkpoint){0}, options->made_by,
                err);
    if (r >= 0)
        *ret = TAKE(session);
    return r;
}
