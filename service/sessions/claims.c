#include "sessions/claims.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "nodes/nodes.h"
#include "sessions/record.h"
#include "sessions/registry.h"
#include "store/session_claims.h"
#include "store/store.h"

enum { SHARE_USE_US = 1000000 };

int refuse_elsewhere(struct error *err)
{
    return as_failure(error_set(err, ERROR_UNAVAILABLE, EREMOTE, NULL,
                                "The session is moving to another replica; try again."));
}

/* Settling */

static int store_end(struct session *session, const struct session_record *record,
                     struct error *err)
{
    int r = store_sessions_end(record, err);
    if (r < 0 && r != -ENOLINK)
        return r;
    if (r < 0) {
        LOCK(&session->lock);
        session->is_lost = true;
    }
    session->is_claimed = false;
    session->lease = 0;
    registry_remove_session(session);
    return 0;
}

/* The write may succeed and still seem to fail, so the claim cannot be relied on from here on. */
static int release(struct session *session, const struct session_record *record, struct error *err)
{
    session->is_claimed = false;
    int r = store_session_release(record, err);
    if (r >= 0)
        session->lease = 0;
    return r;
}

static int settle_locked(struct session *session, struct error *err)
{
    struct session_record record = {session->id, session->caller.owner, .lease = session->lease};
    bool is_paused = false, is_held = false;
    {
        LOCK(&session->lock);
        if (!record.lease || session->is_lost)
            return 0;
        record.end_reason = session->end_reason;
        record.ended_at = session->ended;
        record.last_used_at = session->last_used;
        record.paused_at = session->paused_at;
        record.pause_reason = session->pause_reason;
        is_paused = session->is_paused;
        is_held = session->is_held;
        record.has_checkpoint = session->has_checkpoint || is_held;
    }
    if (record.end_reason)
        return store_end(session, &record, err);
    if (is_held && session->is_claimed)
        return 0;
    if (is_paused)
        return release(session, &record, err);
    int r = session->row_may_be_paused
                ? store_checkpoint_resume(session->id, record.owner, record.lease, 0, err)
                : 0;
    session->row_may_be_paused = r < 0 && err->kind == ERROR_UNAVAILABLE;
    return session->row_may_be_paused ? r : 0;
}

int session_settle(struct session *session, struct error *err)
{
    if (!session->lease)
        return 0;
    LOCK(&session->row_lock);
    return settle_locked(session, err);
}

int sessions_settle(struct error *err)
{
    auto_sessions struct session_list claimed = registry_list_claimed();
    int r = 0;
    for (size_t i = 0; r >= 0 && i < claimed.count; i++)
        r = session_settle(claimed.items[i], err);
    return r;
}

/* Claiming */

struct reading {
    struct session *session;
    bool is_abandoned;
};

static void keep_record(void *context, const struct session_record *record)
{
    struct reading *reading = context;
    reading->session = session_of_record(record);
    reading->is_abandoned = record->lease_has_ended;
}

int session_read(const char *id, struct session **ret, struct error *err)
{
    struct reading reading = {0};
    int r = store_sessions_find(id, keep_record, &reading, err);
    /* Nobody would answer for it until the next round of cleaning up. */
    if (r >= 0 && reading.is_abandoned) {
        session_release(TAKE(reading.session));
        r = store_sessions_release_abandoned(err);
        if (r >= 0)
            r = store_sessions_find(id, keep_record, &reading, err);
    }
    if (r < 0)
        session_release(reading.session);
    else
        *ret = reading.session;
    return r;
}

/* Takes on what is in its row, unless that is another replica's. */
static int read_row(struct session *session, struct error *err)
{
    auto_session struct session *stored = NULL;
    int r = session_read(session->id, &stored, err);
    if (r < 0)
        return r;
    if (!stored)
        return refuse(err, ERROR_NOT_FOUND, "The session has ended, and its record is gone.");
    if (stored->lease != session->lease)
        return refuse_elsewhere(err);
    session_adopt_record(session, stored);
    return 0;
}

static int claim_locked(struct session *session, struct error *err)
{
    int64_t lease = nodes_lease().id;
    int r = nodes_check_lease(err);
    /* A deletion kills first, and so must not begin when it is known that it cannot be stored. */
    if (r >= 0 && !store_is_writable())
        r = refuse(err, ERROR_UNAVAILABLE, "The database cannot be written; try again shortly.");
    if (r >= 0 && !session->is_claimed)
        r = settle_locked(session, err);
    if (r < 0 || session->is_claimed || session_has_ended(session))
        return r;
    /* The lease is noted first, so that a claim whose outcome is unknown is given up in time. */
    session->lease = lease;
    int is_won = store_session_claim(session->id, lease, err);
    if (is_won < 0)
        return is_won;
    if (!is_won)
        session->lease = 0;
    r = read_row(session, err);
    if (r < 0)
        return r;
    session->is_claimed = is_won;
    return is_won || session_has_ended(session) ? 0 : refuse_elsewhere(err);
}

int session_begin_change(struct session *session, struct error *err)
{
    (void)pthread_mutex_lock(&session->row_lock);
    return store_is_shared() ? claim_locked(session, err) : 0;
}

void session_end_change(struct session **session)
{
    struct error ignored;
    (void)settle_locked(*session, &ignored);
    (void)pthread_mutex_unlock(&(*session)->row_lock);
}

int session_refresh(struct session *session, struct error *err)
{
    if (!store_is_shared() || session->is_claimed)
        return 0;
    LOCK(&session->row_lock);
    if (session->is_claimed)
        return 0;
    int r = settle_locked(session, err);
    return r < 0 || session_has_ended(session) ? r : read_row(session, err);
}

void session_share_last_use(struct session *session)
{
    int64_t last_used = 0;
    if (!session->is_claimed || nodes_lease_state() != LEASE_HELD)
        return;
    {
        LOCK(&session->lock);
        if (session->last_used == session->stored_use ||
            now_us() < session->stored_use_at + SHARE_USE_US)
            return;
        last_used = session->stored_use = session->last_used;
        session->stored_use_at = now_us();
    }
    store_session_note_use(session->id, session->lease, last_used);
}

void session_share_language(struct session *session, const struct language *language)
{
    if (!session->is_claimed)
        return;
    {
        LOCK(&session->lock);
        if (strings_contain(&session->stored_languages, language->name))
            return;
        strings_add(&session->stored_languages, language->name);
    }
    store_session_note_language(session->id, session->lease, language->name);
}
