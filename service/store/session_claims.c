#include "store/session_claims.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "store/images_shared.h"
#include "store/retention.h"
#include "store/store.h"

int session_fence(struct db *db, const char *id, int64_t lease, struct error *err)
{
    if (!store_is_shared())
        return 0;
    int64_t is_held = 0;
    int r = db_integer(db, &is_held, err,
                       "SELECT 1 FROM sessions WHERE id = ?1 AND lease = ?2 AND lease_is_held(?2)"
                       " FOR NO KEY UPDATE",
                       sql_text(id), sql_int(lease));
    if (r < 0 || is_held)
        return r;
    return as_failure(error_set(err, ERROR_UNAVAILABLE, ENOLINK, NULL,
                                "This replica no longer holds the session; try again."));
}

/* Two seconds are enough for a request to reach the next replica. */
#define RECENT_REFUSALS "CASE WHEN refused_at > clock_us() - 2000000 THEN refused_by END"
/* That one may take much longer to fail. Were the earlier refusals forgotten meanwhile, the request
 * would go round and round. So those that were recent at its claim stay good for it. */
#define REFUSALS_FOR_LEASE \
    "coalesce(CASE WHEN lease = ?2 THEN refused_by ELSE " RECENT_REFUSALS " END, '[]')"

static int claim(struct db *db, void *argument, struct error *err)
{
    const struct session_record *record = argument;
    return db_run(db, err,
                  "UPDATE sessions SET lease = ?2, refused_by = " RECENT_REFUSALS
                  " WHERE id = ?1 AND lease IS NULL AND ended_at IS NULL AND lease_is_held(?2)",
                  sql_text(record->id), sql_int(record->lease));
}

int store_session_claim(const char *id, int64_t lease, struct error *err)
{
    return db_write(claim, &(struct session_record){id, .lease = lease}, err);
}

static int release(struct db *db, void *argument, struct error *err)
{
    const struct session_record *record = argument;
    return db_run(db, err,
                  "WITH released AS (UPDATE sessions SET lease = NULL"
                  " WHERE id = ?1 AND lease = ?2 AND lease_is_held(?2) RETURNING id)"
                  " UPDATE checkpoints SET paused_at = ?3, reason = ?4 FROM released"
                  " WHERE session = released.id AND paused_at IS NULL",
                  sql_text(record->id), sql_int(record->lease), sql_int(record->paused_at),
                  sql_text(record->pause_reason));
}

int store_session_release(const struct session_record *record, struct error *err)
{
    return db_write(release, (void *)record, err);
}

#define ABANDONED "FROM sessions WHERE lease IS NOT NULL AND lease_has_ended(lease)"
#define LOST_REPLICA "'the replica that ran it (' || sessions.node || ') was lost'"

/* The row is locked first, so that the statements after it see all that its last holder wrote. */
static int release_abandoned(struct db *db, void *id, struct error *err)
{
    int64_t is_abandoned = 0;
    int r = db_integer(db, &is_abandoned, err,
                       "SELECT 1 " ABANDONED " AND id = ? FOR NO KEY UPDATE", sql_text(id));
    if (r < 0 || !is_abandoned)
        return r;
    r = db_run(db, err,
               "UPDATE checkpoints SET paused_at = ?2, reason = " LOST_REPLICA
               " FROM sessions WHERE id = ?1 AND session = id AND paused_at IS NULL",
               sql_text(id), sql_int(wall_us()));
    if (r >= 0)
        r = db_run(db, err,
                   "UPDATE sessions SET ended_at = ?2, end_reason = " LOST_REPLICA
                   " WHERE id = ?1 AND NOT EXISTS (SELECT FROM checkpoints WHERE session = ?1)",
                   sql_text(id), sql_int(wall_us()));
    return r < 0 ? r
                 : db_run(db, err, "UPDATE sessions SET lease = NULL WHERE id = ?", sql_text(id));
}

static int find_abandoned(struct strings *ids, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows = db_query(db, "SELECT id " ABANDONED);
    while (rows_next(&rows))
        strings_add(ids, row_text(&rows, 0));
    return rows_check(&rows, err);
}

int store_sessions_release_abandoned(struct error *err)
{
    auto_strings struct strings ids = {0};
    int r = find_abandoned(&ids, err);
    for (size_t i = 0; r >= 0 && i < ids.count; i++)
        r = db_write(release_abandoned, ids.items[i], err);
    if (ids.count)
        store_add_size(0);
    return r;
}

void session_claim_free(struct session_claim *claim)
{
    json_decref(claim->refused_by);
    json_decref(claim->languages);
    *claim = (struct session_claim){0};
}

int store_session_find_claim(const char *id, struct session_claim *claim, struct error *err)
{
    session_claim_free(claim);
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db,
                 "SELECT lease, (" RECENT_REFUSALS ")::text, languages::text"
                 " FROM sessions WHERE id = ? AND ended_at IS NULL",
                 sql_text(id));
    if (rows_next(&rows))
        *claim =
            (struct session_claim){row_int(&rows, 0), true, row_json(&rows, 1), row_json(&rows, 2)};
    return rows_check(&rows, err);
}

static int add_refusal(struct db *db, void *argument, struct error *err)
{
    const struct session_record *record = argument;
    return db_run(db, err,
                  "UPDATE sessions SET refused_at = clock_us(),"
                  " refused_by = " REFUSALS_FOR_LEASE " || to_jsonb(?2)"
                  " WHERE id = ?1 AND coalesce(lease, ?2) = ?2 AND lease_is_held(?2)"
                  " AND NOT " REFUSALS_FOR_LEASE " @> to_jsonb(?2)",
                  sql_text(record->id), sql_int(record->lease));
}

int store_session_refuse(const char *id, int64_t lease, struct error *err)
{
    return db_write(add_refusal, &(struct session_record){id, .lease = lease}, err);
}

/* Notes that nobody waits for */

struct note {
    char *id, *language;
    int64_t lease, used_at;
};

static void free_note(void *argument)
{
    struct note *note = argument;
    free(note->id);
    free(note->language);
    free(note);
}

static void write_later(db_change *change, struct note note)
{
    struct note *copy = NEW(struct note);
    *copy = note;
    db_write_later(change, copy, free_note);
}

#define STILL_HELD " WHERE id = ?1 AND lease = ?2 AND lease_is_held(?2)"

static int note_use(struct db *db, void *argument, struct error *err)
{
    const struct note *note = argument;
    return db_send(db, err,
                   "UPDATE sessions SET last_used_at = greatest(last_used_at, ?3)" STILL_HELD,
                   sql_text(note->id), sql_int(note->lease), sql_int(note->used_at));
}

void store_session_note_use(const char *id, int64_t lease, int64_t last_used_at)
{
    write_later(note_use, (struct note){xstrdup(id), .lease = lease, .used_at = last_used_at});
}

static int note_language(struct db *db, void *argument, struct error *err)
{
    const struct note *note = argument;
    return db_send(db, err,
                   "UPDATE sessions SET languages = (coalesce(languages, '[]') - ?3) || "
                   "to_jsonb(?3)" STILL_HELD,
                   sql_text(note->id), sql_int(note->lease), sql_text(note->language));
}

void store_session_note_language(const char *id, int64_t lease, const char *language)
{
    write_later(note_language, (struct note){xstrdup(id), xstrdup(language), lease});
}

/* The bound on a key's running sessions */

int refuse_past_sessions_per_key(size_t more, struct error *err)
{
    return error_set(err, ERROR_BUSY, EUSERS, NULL,
                     "This key %s its most of %" PRId64 " sessions (--max-sessions-per-key). Pause "
                     "one, or end one with DELETE /sessions/{id}.",
                     more > 1 ? "would pass" : "has", config.max_sessions_per_key);
}

static int check_running(struct db *db, const char *owner, size_t more, int64_t max_running,
                         struct error *err)
{
    int64_t running = 0;
    int r = db_integer(db, &running, err,
                       "SELECT count(*) FROM sessions LEFT JOIN checkpoints ON session = id"
                       " WHERE owner = ? AND lease IS NOT NULL AND paused_at IS NULL",
                       sql_text(owner));
    return r >= 0 && running + (int64_t)more > max_running ? refuse_past_sessions_per_key(more, err)
                                                           : r;
}

int store_sessions_check_running(const char *owner, size_t more, int64_t max_running,
                                 struct error *err)
{
    auto_reader struct db *db = db_reader();
    return check_running(db, owner, more, max_running, err);
}

int sessions_take_places(struct db *db, const char *owner, size_t more, int64_t max_running,
                         struct error *err)
{
    if (!store_is_shared() || !max_running)
        return 0;
    int r = images_lock(db, owner, err);
    return r < 0 ? r : check_running(db, owner, more, max_running, err);
}
