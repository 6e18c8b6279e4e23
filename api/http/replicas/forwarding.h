/* Has a request answered by the replica on which its job or session is live. The dispatcher makes
 * these calls for a route with a `locate`, and without a shared store they do nothing.
 *
 * A request is passed on once. A replica that is not the right one says so, and the one that the
 * client reached locates again. It does the same when a step of its own fails with -EREMOTE. */
#pragma once

#include "api/http/server/request.h"

struct peer;

/* Decides where the request is answered. Returns 1 for another replica, and 0 for this one. */
int forwarding_locate(struct request *request, struct error *err);
bool forwarding_is_chosen(const struct request *request);

/* A replica's stop must not fail a request that another can answer. So such a request is admitted
 * to the very end, and the stop waits for the rest of its body. */
bool forwarding_outlasts_drain(const struct request *request);
bool forwarding_delays_stop(const struct request *request);

/* After 1, these take the place of the route's `begin`, `receive` and `handle`. */
int forwarding_begin(struct request *request, struct error *err);
int forwarding_receive(struct request *request, struct bytes piece, struct error *err);
int forwarding_handle(struct request *request, struct error *err);
/* Whether the other replica has answered without reading the body. */
bool forwarding_is_refused(const struct request *request);

/* These go around `handle`, which uses the body up. */
void forwarding_keep_body(struct request *request);
void forwarding_drop_body(struct request *request);
/* Whether the steps may be taken again after this result. If so, it has undone what they left, put
 * the body back and waited a little. */
bool forwarding_try_again(struct request *request, int result);
/* Hangs up on the other replica, if there is one. */
void forwarding_abandon(struct request *request);
void forwarding_free(struct request *request);

/* For handlers */

/* Whether -EREMOTE would still lead anywhere. If not, a route that `works_anywhere` answers. */
bool forwarding_is_possible(const struct request *request);
/* If it would, names the replica to which it leads. Returns false if that one has just failed. */
bool forwarding_choose(struct request *request, const struct peer *peer);

/* Has another replica answer this request with another body, and appends the answer's. It is for a
 * request whose parts belong to several replicas. `attempt` counts from 0 for each part. Returns 1
 * with an answer, and 0 after a wait if the part must be tried here again. With no `peer`, it only
 * waits, and in the end fails with -EREMOTE. */
int forwarding_send_part(struct request *request, const struct peer *peer, struct bytes body,
                         int attempt, struct buffer *out, struct error *err);
