#include "sessions/use.h"

#include "sessions/claims.h"
#include "sessions/handover.h"
#include "sessions/pausing.h"

static int resume_for(struct session *session, enum activity activity, bool drops_variables,
                      struct error *err)
{
    int r = sessions_check_may_start(err);
    if (r >= 0)
        r = session_claim(session, err);
    if (r >= 0)
        r = session_unless_ended(session, session_resume(session, drops_variables, err), err);
    r = session_unless_passed_on(session, r, err);
    if (r < 0)
        session_end_hold(session);
    else
        session_turn_hold_into(session, activity);
    return session_unless_leaving(session, r, err);
}

static int use(struct session *session, enum activity activity, bool drops_variables,
               struct error *err)
{
    /* Requests about files go on until the pause, since a running call may be waiting for one. */
    if (activity != ACTIVITY_FILES && sessions_are_leaving())
        return session_hand_over(session, err);
    int r = nodes_check_lease(err);
    if (r >= 0)
        r = session_begin_activity(session, activity, err);
    if (r > 0)
        r = resume_for(session, activity, drops_variables, err);
    if (r >= 0)
        session_share_last_use(session);
    return r;
}

int session_use(struct session *session, enum activity activity, struct error *err)
{
    return use(session, activity, false, err);
}

int session_use_without_variables(struct session *session, struct error *err)
{
    return use(session, ACTIVITY_FILES, true, err);
}

void session_end_use(struct session **session)
{
    if (*session)
        session_end_activity(*session, ACTIVITY_FILES);
}
