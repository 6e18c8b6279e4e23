#include "analysis/llm/shared_context.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "base/config.h"

static struct {
    pthread_mutex_t mutex;
    bool is_enabled;
    int64_t held_tokens;
    /* They are served in order, or small requests would keep a large one waiting for ever. */
    TAILQ_HEAD(, reservation) waiting;
} context = {.mutex = PTHREAD_MUTEX_INITIALIZER,
             .waiting = TAILQ_HEAD_INITIALIZER(context.waiting)};

void shared_context_enable(void)
{
    LOCK(&context.mutex);
    context.is_enabled = true;
}

bool shared_context_reserve(struct reservation *reservation, int64_t tokens)
{
    LOCK(&context.mutex);
    if (reservation->state == RESERVATION_NONE) {
        reservation->state = RESERVATION_WAITING;
        reservation->tokens = MIN(tokens, config.llm_context_tokens);
        TAILQ_INSERT_TAIL(&context.waiting, reservation, entry);
    }
    bool fits = context.held_tokens + reservation->tokens <= config.llm_context_tokens;
    if (context.is_enabled && (!fits || reservation != TAILQ_FIRST(&context.waiting)))
        return false;
    TAILQ_REMOVE(&context.waiting, reservation, entry);
    reservation->state = RESERVATION_HELD;
    context.held_tokens += reservation->tokens;
    return true;
}

void shared_context_release(struct reservation *reservation)
{
    LOCK(&context.mutex);
    if (reservation->state == RESERVATION_WAITING)
        TAILQ_REMOVE(&context.waiting, reservation, entry);
    else if (reservation->state == RESERVATION_HELD)
        context.held_tokens -= reservation->tokens;
    reservation->state = RESERVATION_NONE;
}
