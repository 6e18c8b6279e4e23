#include "sessions/handover.h"

#include <errno.h>

#include "base/clock.h"
#include "sessions/claims.h"
#include "sessions/pausing.h"
#include "store/session_claims.h"
#include "store/store.h"

enum { PAUSE_CHECK_MS = 200 };
/* When the whole service is full, a request should be told so, and not visit every replica. */
enum { MAX_REFUSALS = 3 };

bool sessions_are_leaving(void)
{
    return store_is_shared() && sessions_stop_deadline() != NEVER;
}

int session_hand_over(struct session *session, struct error *err)
{
    /* The drain misses a session that was starting as it began. */
    do
        session_pause_for_stop(session);
    while (!session_await_pause(session, deadline_in_ms(PAUSE_CHECK_MS)));
    int r = session_check(session, err);
    if (r >= 0)
        r = session_settle(session, err);
    if (r >= 0)
        r = sessions_find_successor(NULL, &(struct peer){0}, err);
    if (r < 0)
        return r;
    return r ? refuse_elsewhere(err) : sessions_check_may_start(err);
}

int session_unless_leaving(struct session *session, int r, struct error *err)
{
    bool is_refused = r < 0 && r != -EREMOTE && err->kind == ERROR_UNAVAILABLE;
    return is_refused && sessions_are_leaving() ? session_hand_over(session, err) : r;
}

int session_unless_passed_on(struct session *session, int r, struct error *err)
{
    if (r >= 0 || !session->is_claimed || !session->is_paused || sessions_are_leaving())
        return r;
    /* A key's own bound, or damaged state, would be the same on any replica. */
    bool is_local = (err->kind == ERROR_BUSY && r != -EUSERS) || err->kind == ERROR_UNAVAILABLE ||
                    err->kind == ERROR_INTERNAL;
    struct error ignored;
    auto_claim struct session_claim claim = {0};
    bool has_successor = is_local &&
                         store_session_refuse(session->id, session->lease, &ignored) >= 0 &&
                         store_session_find_claim(session->id, &claim, &ignored) >= 0 &&
                         sessions_find_successor(claim.refused_by, &(struct peer){0}, &ignored) > 0;
    return has_successor ? refuse_elsewhere(err) : r;
}

static bool has_refused(const json_t *refused_by)
{
    for (size_t i = 0; i < json_array_size(refused_by); i++)
        if (json_integer_value(json_array_get(refused_by, i)) == nodes_lease().id)
            return true;
    return false;
}

int sessions_find_successor(const json_t *refused_by, struct peer *ret, struct error *err)
{
    bool is_needed = sessions_are_leaving() ||
                     (has_refused(refused_by) && json_array_size(refused_by) < MAX_REFUSALS);
    return is_needed ? nodes_find_least_busy(refused_by, ret, err) : 0;
}
