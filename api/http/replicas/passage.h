/* A passage is one request on its way to another replica, and the answer on its way back. The calls
 * follow a route's steps, as those of relay.h do.
 *
 * Its failures are ERROR_UNAVAILABLE, with one of three numbers:
 *
 *     -ENOTCONN   the peer cannot be reached, and nothing was sent
 *     -EREMOTE    the peer says that it is not the one, and the request had no effect
 *     -EPIPE      the peer failed, and may have begun the request */
#pragma once

#include "api/http/server/request.h"
#include "nodes/nodes.h"

struct passage;

/* Sends the head of a request whose body is still to come. It returns once the
 * peer has admitted or refused the request, so that none of the body is spent on the wrong peer. */
int passage_begin(struct request *request, const struct peer *peer, struct passage **ret,
                  struct error *err);
int passage_send_piece(struct passage *passage, struct bytes piece, struct error *err);
/* Sends the request with this as its whole body. */
int passage_send(struct request *request, const struct peer *peer, struct bytes body,
                 struct passage **ret, struct error *err);
/* Whether the peer has answered without reading the body. */
bool passage_is_refused(const struct passage *passage);

/* Makes the peer's answer the request's own. */
int passage_respond(struct passage *passage, struct error *err);
/* Appends the answer's body instead. */
int passage_collect(struct passage *passage, struct buffer *out, struct error *err);

/* The peer takes an unfinished one for a hang-up. NULL is fine. */
void passage_free(struct passage *passage);
