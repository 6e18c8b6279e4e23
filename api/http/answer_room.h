/* Answers in memory, counted against `body_budget` while they are built and sent.
 *
 * An answer may be larger than the whole budget, so it has room unless the budget is spent. Each of
 * these replaces what the request held for its answer before. */
#pragma once

#include "api/http/request.h"

/* Before something large is read or built. ERROR_BUSY if there is no room. */
int answer_take_room(struct request *request, int64_t bytes, struct error *err);
/* The same for an answer that cannot be refused, since it has begun or its request has had its
 * effect. It waits, at the cost of slow readers, and fails only if the client hangs up. */
int answer_await_room(struct request *request, int64_t bytes, struct error *err);
/* Counts what is in memory already. 0 gives all back. */
void answer_count(struct request *request, int64_t bytes);
