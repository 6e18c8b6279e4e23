/* The PostgreSQL back end: one database that replicas share, and that holds the payloads too. A
 * server has seven connections at most: the writer, the monitor, the lease's, and the readers. */
#include <fcntl.h>
#include <signal.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/log.h"
#include "base/periodic_task.h"
#include "store/layout.h"
#include "store/nodes.h"
#include "store/postgresql/commits.h"
#include "store/postgresql/migrations.h"
#include "store/postgresql/monitor.h"
#include "store/postgresql/payload_pieces.h"
#include "store/postgresql/pooler.h"
#include "store/postgresql/server.h"
#include "store/seal.h"

enum {
    START_PATIENCE_S = 60,
    START_PAUSE_MS = 250,
    MIGRATION_PATIENCE_MS = 10 * 60 * 1000,
    HOUSEKEEPING_MS = 60 * 1000
};

static int directory_fd = -1, lock_fd = -1;
static struct db *writer;

static int64_t keep_house(__attribute__((unused)) bool was_woken)
{
    struct error err;
    if (!pg_is_away() &&
        (payload_pieces_remove_abandoned(&err) < 0 || pg_forget_old_writers(&err) < 0))
        log_warning("cannot tidy the database: %s", err.message);
    return deadline_in_ms(HOUSEKEEPING_MS);
}

static struct periodic_task housekeeper = PERIODIC_TASK("housekeeping", keep_house, 0);

/* A replica keeps only what it can make again in its data directory. In a single host's it would
 * come up without that host's keys, and so perhaps ask for none. */
static int claim_directory(struct error *err)
{
    int r = directory_fd = data_directory_open(err);
    if (r >= 0 && faccessat(directory_fd, DATABASE_FILE, F_OK, 0) == 0)
        r = fail(err, EEXIST,
                 "its " DATABASE_FILE " holds a single host's keys and jobs, which a replica would"
                 " not use, but CORDON_DATABASE_URL is set. Bring them along with cordon import,"
                 " if you have not yet, and give the replica an empty --data-dir");
    if (r >= 0)
        r = lock_fd = data_directory_claim(directory_fd, err);
    if (r < 0)
        error_add_context(err, "data directory %s", config.data_dir);
    return r;
}

static int mark_directory(struct error *err)
{
    auto_close int fd = create_private_file(directory_fd, REPLICA_FILE);
    if (fd < 0 && fd != -EEXIST)
        return fail(err, -fd, "cannot create %s/" REPLICA_FILE ": %m", config.data_dir);
    return 0;
}

/* A server blocks these signals until it has started. */
static bool is_told_to_stop(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 &&
           (sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT));
}

/* Replicas and their database are often started together, in no order. */
static int await_server(struct error *err)
{
    int64_t deadline = deadline_in_ms(START_PATIENCE_S * INT64_C(1000));
    for (bool is_first = true;; is_first = false) {
        int r = pg_connect(writer, err);
        if (r != -ENOTCONN || now_us() > deadline || is_told_to_stop())
            return r;
        /* It may have come up since that attempt, so the cause of the refusal is asked again. */
        if (!pg_may_come())
            return pg_connect(writer, err);
        if (is_first)
            log_warning("Waiting up to %d s, since %s", START_PATIENCE_S, err->message);
        sleep_us(START_PAUSE_MS * INT64_C(1000));
    }
}

/* It has a connection of its own, since a migration may rightly take minutes. */
static int migrate(enum store_use use, struct error *err)
{
    auto_disconnect struct db *db = pg_new_connection(PG_WORKER);
    pg_set_patience(db, MIGRATION_PATIENCE_MS);
    return pg_migrate(db, postgresql_migration_assets, use, err);
}

static int open_backend(enum store_use use, struct error *err)
{
    pg_mark_present();
    writer = pg_new_connection(PG_WORKER);
    int r = pg_check_url(err);
    if (r >= 0 && use == STORE_SERVE)
        r = seal_require_variable(err);
    if (r >= 0 && use == STORE_SERVE)
        r = claim_directory(err);
    if (r >= 0)
        r = use == STORE_SERVE ? await_server(err) : pg_connect(writer, err);
    if (r >= 0)
        r = pg_check_server(pg_handle(writer), err);
    if (r >= 0)
        r = pg_check_pooler(writer, err);
    if (r >= 0)
        r = migrate(use, err);
    for (int i = 0; i < READERS && r >= 0; i++)
        readers_add(pg_new_connection(PG_WORKER));
    pg_commits_start(writer);
    return r;
}

/* Each connection of a replica holds this advisory lock, shared, for as long as it lasts. */
#define SERVING_LOCK "hashtext('cordon serving'), hashtext(current_schema())"

static int finds_replicas(struct db *db, struct error *err)
{
    int64_t is_alone = 0;
    int r = db_integer(db, &is_alone, err, "SELECT pg_try_advisory_xact_lock(" SERVING_LOCK ")");
    return r < 0 ? r : !is_alone;
}

/* The seal key can be changed while a replica is cut off. What that one sealed afterwards would be
 * lost to the others, so to it the database stays away. */
static int join_replicas(struct db *db, struct error *err)
{
    int r = db_send(db, err, "SELECT pg_advisory_lock_shared(" SERVING_LOCK ")");
    if (r >= 0)
        r = seal_check_shared_key(db, err);
    if (r == 0 || r == -EKEYREJECTED)
        return pg_fail_as_away("its seal key has been changed; restart this replica with the new"
                               " CORDON_SEAL_KEY",
                               err);
    return r < 0 ? r : pg_check_last_commit(db, store_lease_abandon, err);
}

static int serve(struct error *err)
{
    int r = seal_start_shared(directory_fd, finds_replicas, err);
    if (r >= 0) {
        pg_set_admission(join_replicas);
        r = mark_directory(err);
    }
    if (r >= 0)
        r = monitor_start(err);
    return r < 0 ? r : periodic_task_start(&housekeeper, err);
}

static void close_backend(void)
{
    periodic_task_stop(&housekeeper);
    monitor_stop();
    pg_set_admission(NULL);
    readers_stop();
    db_disconnect(&writer);
    close_fd(&lock_fd);
    close_fd(&directory_fd);
}

static int check_exists(struct error *err)
{
    auto_disconnect struct db *db = pg_new_connection(PG_WORKER);
    int r = pg_check_url(err);
    if (r >= 0)
        r = pg_check_pooler(db, err);
    if (r >= 0)
        r = pg_has_schema(db, err);
    if (r == 0)
        return refuse(err, ERROR_NOT_FOUND,
                      "there is no database of Cordon's at CORDON_DATABASE_URL; give the URL that "
                      "the service uses");
    return r < 0 ? r : 0;
}

const struct backend postgresql_backend = {
    .open = open_backend,
    .serve = serve,
    .close = close_backend,
    .check_exists = check_exists,
    .is_writable = monitor_finds_writable,
    .commit = pg_commit_change,
    .settle = pg_settle,
    .payloads = &payload_pieces,
};
