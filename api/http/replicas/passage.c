#include "api/http/replicas/passage.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/param.h>

#include "api/http/replicas/links.h"
#include "api/http/routing/route.h"
#include "api/http/server/phase.h"
#include "api/http/server/relay.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "base/metrics.h"
#include "network/answers/reader.h"
#include "network/gateway/http_headers.h"

enum { SILENCE_MS = 1000, PIECE_BYTES = 64 << 10, UNREAD_ANSWER_MS = 3600000 };

#define EVENT_STREAM "text/event-stream"

struct passage {
    struct request *request;
    struct peer peer;
    struct link *link;
    int64_t look_at; /* If the peer is silent until then, its lease is looked at. */
    bool has_all;    /* The whole answer has come. */
    _Atomic int64_t excused_until;
};

enum result { RESULT_ANSWERED, RESULT_MISDIRECTED, RESULT_FAILED };
static const char *const results[] = {"answered", "misdirected", "failed", NULL};
METRIC(passages, .name = "cordon_forwarded_requests_total", .type = METRIC_COUNTER,
       .help = "Requests passed to another replica, by what came of them.", .label = "result",
       .values = results);

/* The cause names an address, so it is only logged. */
static int report_failure(const struct passage *passage, int errnum, struct error *err)
{
    metric_add(&passages, RESULT_FAILED, 1);
    log_fields(LOG_WARNING, "a replica did not answer",
               json_pack("{s:o, s:o, s:o}", "node", json_of_text(passage->peer.name), "url",
                         json_of_text(passage->peer.url), "cause", json_of_text(err->message)));
    return error_set(err, ERROR_UNAVAILABLE, errnum, NULL,
                     errnum == ENOTCONN
                         ? "The replica that has this cannot be reached; try again shortly"
                         : "The replica that has this stopped answering, and may have begun the "
                           "request");
}

/* The link and check_peer() fail with ERROR_INTERNAL, and all other failures are the client's. */
static int explain(const struct passage *passage, int result, struct error *err)
{
    return result < 0 && err->kind == ERROR_INTERNAL ? report_failure(passage, EPIPE, err) : result;
}

/* What the relay calls */

static int check_peer(void *context, bool has_traffic, struct error *err)
{
    struct passage *passage = context;
    struct request *request = passage->request;
    if (request_is_revoked(request))
        return refuse(err, ERROR_UNAUTHORIZED, "The API key was revoked during this request");
    /* A replica that stops ends its lease while its last answers are still on their way. */
    if (has_traffic)
        passage->look_at = deadline_in_ms(SILENCE_MS);
    if (now_us() < passage->look_at)
        return 0;
    /* A wait for a job can go on through another replica, so it must not hold up a stop. */
    if (phase_now() == PHASE_STOPPING && request->route->works_anywhere &&
        request_method_is(request, "GET"))
        return phase_refuse(err);
    if (nodes_lease_has_ended(passage->peer.lease))
        return fail(err, ESTALE, "its lease has ended");
    return passage->link ? link_check_network(passage->link, err) : 0;
}

static ssize_t send_to_peer(void *context, struct bytes data)
{
    return link_send(((struct passage *)context)->link, data);
}

static int receive_from_peer(void *context, struct answer_reader *answer, struct buffer *body,
                             struct error *err)
{
    struct passage *passage = context;
    int r = link_receive(passage->link, answer, body, err);
    passage->has_all = r >= 0 && answer->has_ended;
    return r;
}

static const struct relay_transport over_link = {send_to_peer, receive_from_peer};

/* The request */

static int open_relay(struct passage *passage, int64_t body_size, struct error *err)
{
    struct request *request = passage->request;
    auto_strings struct strings headers = {0};
    int r = relay_read_headers(request, &headers, err);
    if (r < 0)
        return r;
    passage->look_at = deadline_in_ms(SILENCE_MS);
    r = link_open(&passage->peer, (struct patience){check_peer, passage}, &passage->link, err);
    if (r < 0)
        return err->kind == ERROR_INTERNAL ? report_failure(passage, ENOTCONN, err) : r;

    const struct mark mark = {.waited_us = now_us() - request->started_at,
                              .client = request_client(request),
                              .is_counted = request->is_counted};
    const char *target = request_target(request);
    (void)headers_remove(&headers, RETRY_STATUS_HEADER);
    (void)headers_remove(&headers, MARK_HEADER);
    headers_add(&headers, bytes_of(MARK_HEADER),
                bytes_of(link_begin(passage->link, mark, request->method, target)));
    return relay_open(request,
                      &(struct relay_options){link_socket(passage->link), target, &headers,
                                              body_size, check_peer, passage, &over_link},
                      err);
}

static struct passage *new_passage(struct request *request, const struct peer *peer)
{
    struct passage *passage = NEW(struct passage);
    passage->request = request;
    passage->peer = *peer;
    return passage;
}

static int hand_over(struct passage *passage, int result, struct passage **ret)
{
    if (result < 0)
        passage_free(passage);
    else
        *ret = passage;
    return result;
}

static int check_receipt(const struct passage *passage, struct error *err)
{
    if (!link_receipt(passage->link).is_misdirected)
        return 0;
    metric_add(&passages, RESULT_MISDIRECTED, 1);
    return error_set(err, ERROR_UNAVAILABLE, EREMOTE, NULL,
                     "This is moving to another replica; try again shortly");
}

int passage_begin(struct request *request, const struct peer *peer, struct passage **ret,
                  struct error *err)
{
    struct passage *passage = new_passage(request, peer);
    int r = open_relay(passage, request->declared_size, err);
    if (r >= 0)
        r = explain(passage, relay_ask_to_continue(request, err), err);
    if (r >= 0)
        r = check_receipt(passage, err);
    return hand_over(passage, r, ret);
}

int passage_send_piece(struct passage *passage, struct bytes piece, struct error *err)
{
    return explain(passage, relay_send(passage->request, piece, err), err);
}

int passage_send(struct request *request, const struct peer *peer, struct bytes body,
                 struct passage **ret, struct error *err)
{
    struct passage *passage = new_passage(request, peer);
    int r = open_relay(passage, (int64_t)body.size, err);
    for (size_t size; r >= 0 && body.size; body = bytes_after(body, size)) {
        size = MIN(body.size, PIECE_BYTES);
        r = passage_send_piece(passage, (struct bytes){body.data, size}, err);
    }
    return hand_over(passage, r, ret);
}

bool passage_is_refused(const struct passage *passage)
{
    return link_receipt(passage->link).ticket;
}

void passage_free(struct passage *passage)
{
    if (!passage)
        return;
    relay_close(passage->request);
    if (passage->link)
        link_close(passage->link, passage->has_all);
    free(passage);
}

/* The answer */

static int await_head(struct passage *passage, struct strings **ret_headers, struct error *err)
{
    int r = explain(passage, relay_await_answer(passage->request, ret_headers, err), err);
    if (r >= 0)
        r = check_receipt(passage, err);
    if (r >= 0)
        metric_add(&passages, RESULT_ANSWERED, 1);
    return r;
}

/* The peer judges how long a client may stall, and closes the link when it has lost patience or has
 * sent everything. What is still on its way then waits for a while more. */
static bool may_stall(void *state)
{
    struct passage *passage = state;
    struct pollfd watched = {link_socket(passage->link), POLLRDHUP};
    if (poll(&watched, 1, 0) <= 0)
        return true;
    (void)atomic_compare_exchange_strong(&passage->excused_until, &(int64_t){0},
                                         deadline_in_ms(UNREAD_ANSWER_MS));
    return now_us() < passage->excused_until;
}

static int next_piece(struct request *request, struct buffer *out, struct error *err)
{
    struct passage *passage = request->state;
    int r = explain(passage, relay_next_piece(request, out, err), err);
    /* The client of an event stream resumes from its last id, at any replica. */
    if (r < 0)
        return request->answer.media_type && err->kind == ERROR_UNAVAILABLE ? PIECE_LAST : r;
    if (r != PIECE_LAST || !request->may_stall)
        return r;
    bool is_read = !out->size && (request_await_client(request, deadline_in_ms(HANGUP_CHECK_MS)) ||
                                  !may_stall(passage));
    return is_read ? PIECE_LAST : PIECE_MORE;
}

int passage_respond(struct passage *passage, struct error *err)
{
    struct request *request = passage->request;
    struct strings *headers = NULL;
    int r = await_head(passage, &headers, err);
    if (r < 0)
        return r;
    bool has_events =
        !host_is_a_port(request->host.kind) && headers_list(headers, "Content-Type", EVENT_STREAM);
    if (has_events)
        (void)headers_remove(headers, "Content-Type");
    (void)headers_remove(headers, "X-Accel-Buffering"); /* respond_stream() adds it again. */
    request_attach(request, passage, NULL);
    if (link_receipt(passage->link).may_stall)
        request_excuse_stalls(request, may_stall);
    r = relay_respond(request, next_piece, err);
    request->answer.media_type = has_events ? EVENT_STREAM : NULL;
    return r;
}

int passage_collect(struct passage *passage, struct buffer *out, struct error *err)
{
    struct strings *headers = NULL;
    int r = await_head(passage, &headers, err);
    for (bool is_whole = false; r >= 0 && !is_whole;) {
        auto_buffer struct buffer piece = {0};
        r = explain(passage, relay_next_piece(passage->request, &piece, err), err);
        is_whole = r == PIECE_LAST;
        buffer_add(out, buffer_bytes(&piece).data, piece.size);
    }
    return r < 0 ? r : 0;
}
