#include "api/http/replicas/forwarding.h"

#include <sys/param.h>

#include "api/http/replicas/passage.h"
#include "api/http/routing/route.h"
#include "api/http/server/connections.h"
#include "api/http/server/phase.h"
#include "base/alloc.h"
#include "base/budget.h"
#include "base/clock.h"
#include "store/store.h"

/* The pauses between attempts double, and come to about five seconds. */
enum { MAX_ATTEMPTS = 28, FIRST_PAUSE_US = 1000, LONGEST_PAUSE_US = 250000 };

struct forwarding {
    struct peer peer;   /* Its lease is 0 while the request is this replica's. */
    struct peer chosen; /* A handler has named it for the next attempt, unless its lease is 0. */
    struct passage *passage;
    /* The share of `body_budget` that a body keeps after it is freed covers this copy. */
    struct buffer body;
    int attempt;
    int64_t failed_lease; /* That peer is not asked a second time. */
    struct error failure;
    bool is_settled; /* It will not be located again. */
};

static bool applies_to(const struct request *request)
{
    return request->route && (request->route->locate || request->route->is_tried_here_first) &&
           store_is_shared();
}

static struct forwarding *forwarding_of(struct request *request)
{
    if (!request->forwarding)
        request->forwarding = NEW(struct forwarding);
    return request->forwarding;
}

static bool has_attempts_left(const struct forwarding *forwarding)
{
    return !forwarding->is_settled && forwarding->attempt < MAX_ATTEMPTS;
}

bool forwarding_is_possible(const struct request *request)
{
    return request->forwarding && has_attempts_left(request->forwarding);
}

bool forwarding_choose(struct request *request, const struct peer *peer)
{
    if (peer->lease == request->forwarding->failed_lease)
        return false;
    request->forwarding->chosen = *peer;
    return true;
}

bool forwarding_is_chosen(const struct request *request)
{
    return request->forwarding && request->forwarding->peer.lease;
}

/* One that came from a replica is refused, which has that replica locate it again. */
bool forwarding_outlasts_drain(const struct request *request)
{
    return phase_has_drained() && applies_to(request) && !request->mark.is_forwarded;
}

/* A body that goes straight into a session of this replica is left to that session's pause. */
bool forwarding_delays_stop(const struct request *request)
{
    return request->forwarding && (forwarding_is_chosen(request) || !request->route->receive);
}

int forwarding_locate(struct request *request, struct error *err)
{
    if (!applies_to(request))
        return 0;
    const struct route *route = request->route;
    struct forwarding *forwarding = forwarding_of(request);
    request->connection->delays_stop = true; /* `begin` may wait for a session's pause. */
    /* The sender has chosen this replica, and two full ones would each name the other. */
    bool starts_here = route->is_tried_here_first || request->mark.is_forwarded;
    if ((starts_here && !forwarding->attempt) ||
        (route->works_anywhere && !has_attempts_left(forwarding)))
        return 0;
    struct peer peer = forwarding->chosen;
    forwarding->chosen.lease = 0;
    int r = peer.lease ? 1 : route->locate ? route->locate(request, &peer, err) : 0;
    if (r <= 0)
        return r;
    if (request->mark.is_forwarded) {
        forwarding->is_settled = true;
        return error_set(err, ERROR_UNAVAILABLE, EREMOTE, NULL, "This is on another replica");
    }
    if (peer.lease == forwarding->failed_lease) {
        forwarding->is_settled = true;
        *err = forwarding->failure;
        return route->works_anywhere ? 0 : -ENOTCONN;
    }
    forwarding->peer = peer;
    return 1;
}

/* Passing on */

/* What the peer has may have moved by now, so a request that cannot have begun is located again. So
 * is one that this replica can answer by itself, which changes nothing if it is done twice. */
static int judge_result(struct request *request, int result, const struct error *err)
{
    struct forwarding *forwarding = request->forwarding;
    if (result != -ENOTCONN && (result != -EPIPE || !request->route->works_anywhere))
        return result;
    forwarding->failed_lease = forwarding->peer.lease;
    forwarding->failure = *err;
    return -EREMOTE;
}

int forwarding_begin(struct request *request, struct error *err)
{
    struct forwarding *forwarding = request->forwarding;
    request_attach(request, NULL, NULL);
    if (!request->route->receive || !request->declared_size)
        return 0;
    return judge_result(request,
                        passage_begin(request, &forwarding->peer, &forwarding->passage, err), err);
}

int forwarding_receive(struct request *request, struct bytes piece, struct error *err)
{
    struct passage *passage = request->forwarding->passage;
    return passage ? passage_send_piece(passage, piece, err) : body_collect(request, piece, err);
}

bool forwarding_is_refused(const struct request *request)
{
    const struct forwarding *forwarding = request->forwarding;
    return forwarding && forwarding->passage && passage_is_refused(forwarding->passage);
}

int forwarding_handle(struct request *request, struct error *err)
{
    struct forwarding *forwarding = request->forwarding;
    buffer_free(&request->body);
    int r = forwarding->passage
                ? 0
                : passage_send(request, &forwarding->peer, buffer_bytes(&forwarding->body),
                               &forwarding->passage, err);
    if (r >= 0)
        r = passage_respond(forwarding->passage, err);
    if (r >= 0)
        request->forwarded_to = forwarding->peer.name;
    return judge_result(request, r, err);
}

void forwarding_abandon(struct request *request)
{
    if (request->forwarding)
        passage_free(TAKE(request->forwarding->passage));
}

/* Trying again */

void forwarding_keep_body(struct request *request)
{
    if (request->forwarding && request->body.size && !request->route->receive)
        buffer_add(&request->forwarding->body, request->body.data, request->body.size);
}

void forwarding_drop_body(struct request *request)
{
    if (request->forwarding)
        buffer_free(&request->forwarding->body);
}

static void pause_after(int attempt)
{
    if (attempt)
        sleep_us(MIN((int64_t)FIRST_PAUSE_US << attempt, LONGEST_PAUSE_US));
}

bool forwarding_try_again(struct request *request, int result)
{
    struct forwarding *forwarding = request->forwarding;
    if (result != -EREMOTE || !forwarding_is_possible(request) ||
        (request->route->receive && request->received_bytes) || request_is_abandoned(request))
        return false;
    request_attach(request, NULL, NULL);
    forwarding_abandon(request);
    answer_clear(&request->answer);
    answer_count(request, 0);
    forwarding->peer = (struct peer){0};
    pause_after(forwarding->attempt++);

    body_release(request);
    struct bytes body = buffer_bytes(&forwarding->body);
    buffer_add(&request->body, body.data, body.size);
    /* It had this room a moment ago, so it is not asked for again. */
    budget_take(&body_budget, request->held_bytes = (int64_t)body.size);
    return true;
}

void forwarding_free(struct request *request)
{
    forwarding_abandon(request);
    forwarding_drop_body(request);
    free(TAKE(request->forwarding));
}

int forwarding_send_part(struct request *request, const struct peer *peer, struct bytes body,
                         int attempt, struct buffer *out, struct error *err)
{
    struct passage *passage = NULL;
    int r = peer ? passage_send(request, peer, body, &passage, err) : -EREMOTE;
    if (r >= 0)
        r = passage_collect(passage, out, err);
    passage_free(passage);
    if (r >= 0)
        return 1;
    bool may_have_moved = r == -EREMOTE ? attempt < MAX_ATTEMPTS : r == -ENOTCONN && !attempt;
    if (may_have_moved)
        pause_after(attempt);
    return may_have_moved ? 0 : r;
}
