/* Takes turns at an endpoint whose requests all share one context, as llama.cpp's slots do. When
 * they outgrow it together, that server fails every one of them.
 *
 * Requests are always counted, but wait only once the endpoint has shown that it is of this kind.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

/* One request's share of the context. It starts zeroed, and must not move until it is released. */
struct reservation {
    enum { RESERVATION_NONE, RESERVATION_WAITING, RESERVATION_HELD } state;
    int64_t tokens;
    TAILQ_ENTRY(reservation) entry;
};

void shared_context_enable(void);
/* Returns false if the request must wait. It then keeps its place in line for the next call. */
bool shared_context_reserve(struct reservation *reservation, int64_t tokens);
void shared_context_release(struct reservation *reservation);
