#include "api/http/routing/dispatch.h"

#include <errno.h>

#include "api/http/replicas/forwarding.h"
#include "api/http/replicas/marks.h"
#include "api/http/routing/access.h"
#include "api/http/routing/hosts.h"
#include "api/http/routing/query.h"
#include "api/http/server/connections.h"
#include "api/http/server/phase.h"
#include "base/alloc.h"
#include "base/text.h"
#include "keys/keys.h"
#include "sandbox/layout.h"

/* Finding a route */

enum { MAX_CAPTURES = 4 };

/* A path is matched as it was sent, and decoded afterwards, so that %2F never separates segments.
 */
struct pattern_match {
    size_t fixed_size; /* How much of the path the pattern spells out. */
    size_t capture_count;
    struct {
        struct bytes name, text;
    } captures[MAX_CAPTURES];
};

static struct route_group *groups; /* Constructors fill this list before main() runs. */

void routes_register(struct route_group *group)
{
    group->next = groups;
    groups = group;
}

static bool match_pattern(const char *pattern, const char *path, struct pattern_match *fit)
{
    fit->fixed_size = fit->capture_count = 0;
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            fit->fixed_size++;
            continue;
        }
        struct bytes name = {pattern + 1, strcspn(pattern + 1, ".}")};
        bool takes_rest = name.data[name.size] == '.';
        struct bytes text = {path, strcspn(path, takes_rest ? "" : "/")};
        if (!text.size || fit->capture_count == MAX_CAPTURES)
            return false;
        fit->captures[fit->capture_count].name = name;
        fit->captures[fit->capture_count++].text = text;
        pattern = strchr(pattern, '}') + 1;
        path += text.size;
    }
    return !*path;
}

static const struct protocol *protocol_by_prefix(const char *path)
{
    const struct protocol *closest = &native_protocol;
    for (const struct route_group *group = groups; group; group = group->next) {
        const char *prefix = group->protocol->prefix;
        if (prefix && path_is_within(path, prefix) && strlen(prefix) > strlen(closest->prefix))
            closest = group->protocol;
    }
    return closest;
}

struct route_match {
    const struct route *route;       /* It is NULL if no route takes this method and path. */
    const struct protocol *protocol; /* It is never NULL. */
    bool path_is_known;
};

static struct route_match find_route(const char *method, const char *path)
{
    if (!strcmp(method, "HEAD"))
        method = "GET";
    struct route_match best = {0};
    size_t best_size = 0;
    for (const struct route_group *group = groups; group; group = group->next) {
        for (size_t i = 0; i < group->count; i++) {
            const struct route *route = &group->routes[i];
            struct pattern_match fit;
            if (!match_pattern(route->pattern, path, &fit) || fit.fixed_size < best_size)
                continue;
            if (fit.fixed_size > best_size)
                best = (struct route_match){NULL, group->protocol, true};
            if (!strcmp(route->method, method))
                best = (struct route_match){route, group->protocol, true};
            best_size = fit.fixed_size;
        }
    }
    if (!best.path_is_known)
        best.protocol = protocol_by_prefix(path);
    return best;
}

/* Appends the path's methods, as an Allow header has them. */
static void add_methods(struct buffer *out, const char *path)
{
    static const char *const methods[] = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"};
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (find_route(methods[i], path).route)
            buffer_format(out, "%s, ", methods[i]);
    buffer_add_text(out, "OPTIONS");
}

static const char *nearest_pattern(const char *path)
{
    auto_buffer struct buffer patterns = {0};
    for (const struct route_group *group = groups; group; group = group->next)
        for (size_t i = 0; i < group->count; i++)
            buffer_add(&patterns, &group->routes[i].pattern, sizeof(const char *));
    buffer_add(&patterns, &(const char *){NULL}, sizeof(const char *));
    return nearest_name((const void *)patterns.data, path);
}

/* The steps before the body */

/* E2B's clients would take the native /execute's answer for an empty success. */
static int catch_stray_e2b_client(struct request *request, struct error *err)
{
    if (request_header(request, E2B_SANDBOX_HEADER) && !path_is_within(request->path, "/e2b"))
        return refuse(err, ERROR_INVALID_REQUEST,
                      "This request has an E2b-Sandbox-Id header, and E2B's routes are under /e2b: "
                      "end E2B_API_URL and E2B_SANDBOX_URL with /e2b");
    return 0;
}

static int check_access(struct request *request, struct error *err)
{
    const struct route *route = request->route;
    if (route->access == ACCESS_PUBLIC)
        return 0;
    int r = forwarding_outlasts_drain(request) ? 0 : phase_admit(err);
    /* A port's name is its credential. */
    if (r < 0 || host_is_a_port(request->host.kind))
        return r;
    return route->access == ACCESS_CUSTOM ? route->authenticate(request, err)
                                          : authenticate_key(request, route->access, err);
}

static int read_captures(struct request *request, struct error *err)
{
    struct pattern_match fit;
    if (!match_pattern(request->route->pattern, request->path, &fit) || !fit.capture_count)
        return 0;
    request->captures = json_object();
    for (size_t i = 0; i < fit.capture_count; i++) {
        auto_free char *name = xmemdup(fit.captures[i].name.data, fit.captures[i].name.size);
        if (json_object_set_new(request->captures, name, percent_decode(fit.captures[i].text)) < 0)
            return refuse_field(err, name, "expected percent-encoded UTF-8 without %%00");
    }
    return 0;
}

static int check_parameters(struct request *request, struct error *err)
{
    if (!request->protocol->strict)
        return 0;
    return query_check_names(request->query, request->route->parameters, err);
}

static int check_body(struct request *request, struct error *err)
{
    const struct route *route = request->route;
    bool is_raw = route->receive || request_parameter(request, "language");
    enum body_kind kind = is_raw ? BODY_RAW : BODY_JSON;
    int r = body_check_headers(request, route->takes_form ? BODY_FORM : kind, err);
    return r < 0 || route->receive ? r : body_expect(request, err);
}

static int begin_route(struct request *request, struct error *err)
{
    return request->route->begin ? request->route->begin(request, err) : 0;
}

/* For a port, the path, the query and the body are the server's to judge. */
static int check_form(struct request *request, struct error *err)
{
    if (host_is_a_port(request->host.kind))
        return 0;
    int r = check_parameters(request, err);
    return r < 0 || request->body.size ? r : check_body(request, err);
}

/* Takes the steps from access to `begin`, for this replica or for another. */
static int place(struct request *request, struct error *err)
{
    int access = check_access(request, err);
    if (access < 0 && access != -EREMOTE)
        return access;
    int is_elsewhere = forwarding_locate(request, err);
    if (is_elsewhere < 0 || (!is_elsewhere && access < 0))
        return is_elsewhere < 0 ? is_elsewhere : access;
    int r = check_form(request, err);
    if (r < 0)
        return r;
    return is_elsewhere ? forwarding_begin(request, err) : begin_route(request, err);
}

static int place_until_settled(struct request *request, struct error *err)
{
    int r = place(request, err);
    while (forwarding_try_again(request, r))
        r = place(request, err);
    return r;
}

/* Access is checked after the path and the query are read, because a token may be in either. */
static request_step *const steps_before_body[] = {
    catch_stray_e2b_client,
    read_captures,
    query_parse,
    place_until_settled,
};

static int refuse_unrouted(struct request *request, bool path_is_known, struct error *err)
{
    int r = catch_stray_e2b_client(request, err);
    if (r < 0)
        return r;
    if (!path_is_known)
        return refuse(err, ERROR_NOT_FOUND,
                      "There is no route %s; the nearest is %s, and /openapi.yaml lists them all",
                      request->path, nearest_pattern(request->path));
    auto_buffer struct buffer methods = {0};
    add_methods(&methods, request->path);
    return refuse(err, ERROR_METHOD_NOT_ALLOWED, "This route takes %s, not %s", methods.data,
                  request->method);
}

static int admit_to_port(struct request *request, struct error *err)
{
    request->route = request->host.kind == HOST_OPEN_PORT ? &open_port_route : &e2b_port_route;
    request->protocol = &port_protocol;
    int r = mark_accept(request, err);
    return r < 0 ? r : place_until_settled(request, err);
}

static int admit(struct request *request, struct error *err)
{
    hosts_read(request);
    if (host_is_a_port(request->host.kind))
        return admit_to_port(request, err);
    struct route_match match = find_route(request->method, request->path);
    request->route = match.route;
    request->protocol = match.protocol;
    int r = mark_accept(request, err);
    if (r >= 0)
        r = origins_refuse_ports(request, err);
    if (r >= 0 && !(match.route && match.route->is_static) && !keys_are_required())
        r = origins_guard_keyless(request, err);
    if (r < 0)
        return r;
    if (!match.route) {
        /* A preflight passes for any path, or the page could not read the 404 that follows. */
        bool answerable = match.path_is_known || request_header(request, "Origin");
        if (request_method_is(request, "OPTIONS") && answerable)
            return 0;
        return refuse_unrouted(request, match.path_is_known, err);
    }
    for (size_t i = 0; r >= 0 && i < COUNT_OF(steps_before_body); i++)
        r = steps_before_body[i](request, err);
    return r;
}

static void note_result(struct request *request, int result)
{
    request->refused = result < 0;
    request->is_elsewhere = result == -EREMOTE;
    request->is_safe_to_repeat = result == -ESHUTDOWN && request->refusal.kind == ERROR_UNAVAILABLE;
    request->connection->delays_stop = result >= 0 && forwarding_delays_stop(request);
}

/* A 503 may follow a run, as when the result cannot be stored, and HAProxy can choose what to retry
 * only by status. So a balancer may ask for another status where nothing was carried out. */
static bool balancer_can_retry(const struct request *request)
{
    const char *status = request_header(request, RETRY_STATUS_HEADER);
    return status && !strcmp(status, "425") && !host_is_a_port(request->host.kind);
}

/* The calls of the server */

void dispatch_headers(struct request *request)
{
    note_result(request, admit(request, &request->refusal));
}

static int check_not_revoked(struct request *request, struct error *err)
{
    if (!request_is_revoked(request))
        return 0;
    if (request->was_in_doubt)
        return refuse(err, ERROR_UNAVAILABLE, KEYS_IN_DOUBT);
    return refuse(err, ERROR_UNAUTHORIZED, "The API key was revoked during this request");
}

void dispatch_piece(struct request *request, struct bytes piece)
{
    const struct route *route = request->route;
    if (request->refused || !route)
        return;
    int r = check_not_revoked(request, &request->refusal);
    if (r >= 0 && forwarding_is_chosen(request))
        r = forwarding_receive(request, piece, &request->refusal);
    else if (r >= 0)
        r = (route->receive ? route->receive : body_collect)(request, piece, &request->refusal);
    /* A route that waits gives up when its key is revoked, without knowing why. */
    if (r < 0 && request_is_revoked(request))
        r = check_not_revoked(request, &request->refusal);
    note_result(request, r);
    /* The rest of the body may take long to discard, and nothing should be held meanwhile. */
    if (request->refused) {
        request_attach(request, NULL, NULL);
        forwarding_abandon(request);
        body_release(request);
    }
}

static void add_allow_header(struct request *request)
{
    auto_buffer struct buffer methods = {0};
    add_methods(&methods, request->path);
    respond_header(request, "Allow", methods.data);
}

static int count_answer(struct request *request, struct error *err)
{
    int64_t bytes = (int64_t)request->answer.owned.size;
    /* Any other method has had its effect by now, and its caller must learn of it. */
    if (request_method_is(request, "GET") && !request->answer_bytes)
        return answer_take_room(request, bytes, err);
    answer_count(request, bytes);
    return 0;
}

static int answer_once(struct request *request, struct error *err)
{
    return (forwarding_is_chosen(request) ? forwarding_handle : request->route->handle)(request,
                                                                                        err);
}

/* `result` is that of the attempt before. */
static int answer_until_settled(struct request *request, int result, struct error *err)
{
    while (forwarding_try_again(request, result))
        if ((result = place(request, err)) >= 0)
            result = answer_once(request, err);
    forwarding_drop_body(request);
    return result;
}

static int handle(struct request *request, bool has_room, struct error *err)
{
    const struct route *route = request->route;
    if (!route) {
        add_allow_header(request);
        return respond_empty(request, 204);
    }
    if (!has_room && route->access != ACCESS_PUBLIC)
        return refuse(err, ERROR_BUSY,
                      "The service is answering as many requests as it can (--max-connections, or "
                      "its limit on open files); try again shortly");
    /* A request about a job or a session would only come back, or take a longer way. */
    bool is_located = request->forwarding && !route->is_tried_here_first;
    if (route->access != ACCESS_PUBLIC && !is_located && phase_now() >= PHASE_DRAINING &&
        balancer_can_retry(request))
        return phase_refuse(err);
    int r = check_not_revoked(request, err);
    if (r < 0)
        return r;
    forwarding_keep_body(request);
    r = answer_until_settled(request, answer_once(request, err), err);
    /* The handler may have waited, and whatever it found is no longer this caller's to see. */
    if (request_is_revoked(request))
        return check_not_revoked(request, err);
    if (r < 0)
        return r;
    if (!request->answer.status)
        return fail(err, EINVAL, "%s gave no answer", route->pattern);
    body_release(request);
    return count_answer(request, err);
}

static void render_refusal(struct request *request)
{
    answer_clear(&request->answer);
    answer_count(request, 0);
    body_release(request);
    struct error shown = request->refusal;
    if (shown.kind == ERROR_INTERNAL) /* The cause may describe the host, so it is only logged. */
        (void)refuse(&shown, ERROR_INTERNAL, "The service failed; its log has the cause");
    if (shown.kind == ERROR_UNAUTHORIZED)
        respond_header(request, "WWW-Authenticate", "Bearer realm=\"cordon\"");
    if (shown.kind == ERROR_METHOD_NOT_ALLOWED)
        add_allow_header(request);
    if (shown.kind == ERROR_BUSY || shown.kind == ERROR_UNAVAILABLE)
        respond_header(request, "Retry-After", "1");
    request->protocol->render_error(request, &shown);
    if (request->is_safe_to_repeat && balancer_can_retry(request))
        request->answer.status = 425;
}

void dispatch_end(struct request *request)
{
    bool has_room = connection_begin_answer(request->connection);
    if (!request->refused)
        note_result(request, handle(request, has_room, &request->refusal));
    if (request->refused)
        render_refusal(request);
    if (!host_is_a_port(request->host.kind) && !request->answer.is_relayed)
        origins_add_headers(request);
    receipt_add(request);
}

bool dispatch_moved_stream(struct request *request)
{
    const struct answer *answer = &request->answer;
    if (answer_until_settled(request, -EREMOTE, &request->refusal) >= 0 &&
        answer->kind == ANSWER_STREAM && answer->status == 200)
        return true;
    /* The client resumes by itself, and is then given the refusal. */
    answer_clear(&request->answer);
    request->answer.status = 200;
    return false;
}
