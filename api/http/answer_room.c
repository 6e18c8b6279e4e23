#include "api/http/answer_room.h"

#include <errno.h>

#include "api/http/body.h"
#include "api/http/connections.h"
#include "base/budget.h"
#include "base/clock.h"

enum { RETRY_US = 20000 };

/* Requests that wait may hold the whole budget between them, so one at a time goes past it. */
static _Atomic(struct request *) past_budget;

static void note_room(struct request *request, int64_t bytes)
{
    request->answer_bytes = bytes;
    request->connection->has_room_since = bytes ? now_us() : 0;
}

void answer_count(struct request *request, int64_t bytes)
{
    bytes = bytes > ALWAYS_GRANTED_BYTES ? bytes : 0;
    if (bytes == request->answer_bytes)
        return;
    budget_take(&body_budget, bytes - request->answer_bytes);
    note_room(request, bytes);
    if (!bytes)
        (void)atomic_compare_exchange_strong(&past_budget, &request, NULL);
}

int answer_take_room(struct request *request, int64_t bytes, struct error *err)
{
    answer_count(request, 0);
    if (bytes <= ALWAYS_GRANTED_BYTES)
        return 0;
    if (!budget_take_unless_spent(&body_budget, bytes))
        return body_refuse_busy(err);
    note_room(request, bytes);
    return 0;
}

int answer_await_room(struct request *request, int64_t bytes, struct error *err)
{
    while (answer_take_room(request, bytes, err) < 0) {
        struct request *nobody = NULL;
        if (atomic_compare_exchange_strong(&past_budget, &nobody, request)) {
            answer_count(request, bytes);
            break;
        }
        if (request_is_abandoned(request))
            return error_set(err, ERROR_CONFLICT, ECANCELED, NULL,
                             "the caller hung up before there was room for its answer");
        connections_reclaim_room();
        sleep_us(RETRY_US);
    }
    return 0;
}
