/* The answer to a COMMIT can be lost with the connection. So each transaction ends by writing its
 * serial number to this process's row in `writers`, where a new connection can look for it.
 * pg_xact_status() would not do, because after a crash or a failover the server gives the id of a
 * transaction that it lost to another. */
#include "store/postgresql/commits.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/codec.h"
#include "store/postgresql/monitor.h"

enum {
    SETTLE_MS = 2000, /* This is how long a caller waits to learn what became of its commit. */
    SETTLE_PAUSE_MS = 50,
    /* A row's old versions stay while a backup runs, and each update steps over all of them. */
    COMMITS_PER_ROW = 4096,
    ID_DIGITS = 32,
    /* A commit that is older may be missing only because pg_forget_old_writers() took its row. */
    CHECKED_FOR_MS = 6 * 24 * 3600 * 1000
};

static struct db *connection;
static char writer_id[ID_DIGITS + 1];
static int64_t serial;

/* The last commit that changed something and is known to have taken effect. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct known_commit {
    char writer_id[ID_DIGITS + 1];
    int64_t serial, checked_until;
} last_known;

static void note_commit(void)
{
    LOCK(&mutex);
    memcpy(last_known.writer_id, writer_id, sizeof writer_id);
    last_known.serial = serial;
    last_known.checked_until = deadline_in_ms(CHECKED_FOR_MS);
}

static struct known_commit read_last_known(void)
{
    LOCK(&mutex);
    return last_known;
}

static void forget_commit(int64_t lost_serial)
{
    LOCK(&mutex);
    if (last_known.serial == lost_serial)
        last_known.checked_until = 0;
}

int pg_check_last_commit(struct db *db, int (*on_loss)(struct db *db, struct error *err),
                         struct error *err)
{
    const struct known_commit known = read_last_known();
    if (now_us() >= known.checked_until)
        return 0;
    int64_t stored = 0;
    int r = db_integer(db, &stored, err, "SELECT last_committed FROM writers WHERE id = ?",
                       sql_text(known.writer_id));
    if (r < 0 || stored >= known.serial)
        return r;
    r = on_loss(db, err);
    if (r >= 0)
        forget_commit(known.serial);
    return r;
}

void pg_commits_start(struct db *db)
{
    connection = db;
    serial = 0;
    LOCK(&mutex);
    last_known = (struct known_commit){0};
}

/* A transaction that changed nothing has no id. It is harmless to repeat, and needs no flush. One
 * that pg_settle() has given up is failed by the NULL. */
static int record_serial(struct error *err)
{
    if (serial++ % COMMITS_PER_ROW == 0)
        random_hex(writer_id, ID_DIGITS);
    return db_send(connection, err,
                   "INSERT INTO writers (id, last_committed) SELECT ?1, ?2"
                   " WHERE pg_current_xact_id_if_assigned() IS NOT NULL ON CONFLICT (id) DO UPDATE"
                   " SET last_committed = CASE WHEN writers.last_settled < ?2 THEN ?2 END,"
                   " used_at = now()",
                   sql_text(writer_id), sql_int(serial));
}

/* The lost transaction may still be on its way. Either it has the row, and this waits for its end,
 * or this gets the row first and makes it fail. */
int pg_settle(struct error *err)
{
    int64_t last_committed = 0;
    int r = db_integer(connection, &last_committed, err,
                       "INSERT INTO writers (id, last_settled) VALUES (?1, ?2) ON CONFLICT (id)"
                       " DO UPDATE SET last_settled = ?2, used_at = now() RETURNING last_committed",
                       sql_text(writer_id), sql_int(serial));
    if (r >= 0 && last_committed == serial)
        note_commit();
    return r < 0 ? r : last_committed == serial;
}

/* Returns 0 if the commit took effect, and COMMIT_UNREACHED if it did not. */
static int await_outcome(void)
{
    struct error ignored;
    for (int64_t deadline = deadline_in_ms(SETTLE_MS); now_us() < deadline;
         sleep_us(SETTLE_PAUSE_MS * INT64_C(1000))) {
        int r = pg_settle(&ignored);
        if (r >= 0)
            return r ? 0 : COMMIT_UNREACHED;
    }
    return COMMIT_IN_DOUBT;
}

struct recorded_change {
    db_change *body;
    void *argument;
    int result;
};

static int apply_and_record(struct db *db, void *argument, struct error *err)
{
    struct recorded_change *change = argument;
    change->result = change->body(db, change->argument, err);
    return change->result < 0 ? change->result : record_serial(err);
}

int pg_commit_change(db_change *body, void *argument, struct error *err)
{
    struct recorded_change change = {body, argument};
    int r = 0;
    for (bool may_repeat = true;; may_repeat = false) {
        r = pg_transact(connection, apply_and_record, &change, err);
        if (r >= 0 && pg_last_row_count(connection)) /* The count is that of record_serial(). */
            note_commit();
        if (r != COMMIT_IN_DOUBT)
            break;
        r = await_outcome();
        if (r != COMMIT_UNREACHED || !may_repeat)
            break;
    }
    monitor_note_write(r, err);
    return r < 0 ? r : change.result;
}

int pg_forget_old_writers(struct error *err)
{
    auto_reader struct db *db = db_reader();
    return db_run(db, err,
                  "DELETE FROM writers WHERE id IN (SELECT id FROM writers"
                  " WHERE used_at < now() - interval '7 days' FOR UPDATE SKIP LOCKED)");
}
