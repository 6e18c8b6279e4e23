/* The writing connection, and what keeps its files healthy.
 *
 * Before 3.51.3, SQLite can corrupt a database when one connection checkpoints as another commits.
 * So the server checkpoints on its writing connection, commands never checkpoint, and a lock on the
 * data directory keeps a command's commit apart from the server's checkpoint.
 *
 * A checkpoint syncs twice and holds up writes meanwhile. It therefore runs when writes pause, and
 * under steady load only once in many hundreds of commits. */
#include "store/sqlite/commits.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/statvfs.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/limits.h"
#include "base/log.h"
#include "store/layout.h"
#include "store/writer.h"

enum {
    QUIET_TICKS = 40, /* The writer's thread then tidies up and sleeps. */
    PAGE_BYTES = 4096,
    MIN_LOG_BYTES = MIB,
    MAX_LOG_BYTES = 32 * MIB,
    READER_PATIENCE_MS = 10,  /* A checkpoint waits this long for reads to end. */
    SPARE_PAGES = 1024,       /* This many free pages are kept for reuse. */
    TRIAL_INTERVAL_MS = 200,  /* A failing disk is tried again this often. */
    WRITABLE_ROOM_BYTES = MIB /* A disk with less room still counts as full. */
};

static enum store_use store_use;
static int data_fd = -1;
static struct db *connection;

static int quiet_ticks;
static bool is_shrinking;

static int log_pages; /* It belongs to whoever holds the connection. */
static _Atomic int unchecked_pages;
static _Atomic bool is_failing;
static _Atomic int64_t next_trial;

void sqlite_note_disk_failure(const struct error *err)
{
    next_trial = deadline_in_ms(TRIAL_INTERVAL_MS);
    if (!atomic_exchange(&is_failing, true) && store_use == STORE_SERVE)
        log_error("cannot store anything: %s", err->message);
}

int sqlite_commit(db_change *body, void *argument, struct error *err)
{
    if (store_use == STORE_COMMAND && TEMP_FAILURE_RETRY(flock(data_fd, LOCK_EX)) < 0)
        return fail(err, errno, "cannot lock the data directory: %m");
    int r = sqlite_transact(connection, body, argument, err);
    if (store_use == STORE_COMMAND)
        (void)flock(data_fd, LOCK_UN);
    if (r == -ENOSPC || r == -EIO)
        sqlite_note_disk_failure(err);
    return r;
}

/* Checkpoints, free pages and a full disk */

/* Taking this hook turns SQLite's own checkpoints off. */
static int count_log_pages(__attribute__((unused)) void *context,
                           __attribute__((unused)) sqlite3 *handle,
                           __attribute__((unused)) const char *name, int pages)
{
    unchecked_pages += pages > log_pages ? pages - log_pages : pages;
    log_pages = pages;
    return SQLITE_OK;
}

/* SQLite keeps no lock on this file, so closing it drops none. */
void sqlite_sync_log(void)
{
    auto_close int fd = openat(data_fd, LOG_FILE, O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        (void)fdatasync(fd);
}

static int restart_log(struct db *db, struct error *err)
{
    if (flock(data_fd, LOCK_EX | LOCK_NB) < 0)
        return 0; /* A command is committing. */
    (void)sqlite3_busy_timeout(sqlite_handle(db), READER_PATIENCE_MS);
    /* Writing over an old log is faster than growing a new one, but a full disk needs its room. */
    int mode = is_failing ? SQLITE_CHECKPOINT_TRUNCATE : SQLITE_CHECKPOINT_RESTART;
    int status = sqlite3_wal_checkpoint_v2(sqlite_handle(db), NULL, mode, NULL, NULL);
    (void)sqlite3_busy_timeout(sqlite_handle(db), BUSY_TIMEOUT_MS);
    (void)flock(data_fd, LOCK_UN);
    unchecked_pages = 0;
    /* Busy means a long read, such as a backup. The log grows until that ends. */
    return status == SQLITE_OK || (status & 0xFF) == SQLITE_BUSY ? 0
                                                                 : sqlite_failure(db, status, err);
}

static int checkpoint(struct error *err)
{
    sqlite_sync_log(); /* This is the slowest part, and writes can go on meanwhile. */
    int r = writer_pause() ? restart_log(connection, err)
                           : refuse(err, ERROR_UNAVAILABLE, "the store is closed");
    /* The first commit to a restarted log syncs it. Let that be this one, and not a request's. */
    if (r >= 0)
        r = sqlite_script(connection, STAMP_APPLICATION_ID, err);
    writer_resume();
    return r;
}

/* Returns INT64_MAX if the disk does not say. */
static int64_t room_bytes(void)
{
    struct statvfs disk;
    if (fstatvfs(data_fd, &disk) < 0 || !disk.f_blocks)
        return INT64_MAX;
    return (int64_t)((geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize);
}

/* On a small disk the log must not take the room that its pages will need in the database. */
static bool log_is_long(void)
{
    int64_t size = (int64_t)unchecked_pages * PAGE_BYTES;
    return size >= MAX_LOG_BYTES || (size >= MIN_LOG_BYTES && size >= room_bytes() / 4);
}

static int release_free_pages(struct db *db, __attribute__((unused)) void *argument,
                              struct error *err)
{
    return sqlite_script(db, "PRAGMA incremental_vacuum(256)", err);
}

static bool has_surplus_pages(void)
{
    struct error ignored;
    int64_t free_pages = 0;
    auto_reader struct db *db = db_reader();
    (void)db_integer(db, &free_pages, &ignored,
                     "SELECT freelist_count FROM pragma_freelist_count, pragma_auto_vacuum"
                     " WHERE auto_vacuum = 2");
    return free_pages > SPARE_PAGES;
}

int64_t sqlite_tidy(bool has_committed)
{
    struct error err;
    quiet_ticks = has_committed ? 0 : quiet_ticks + 1;
    /* Free pages are released a few at each tick, so that no request waits long behind them. */
    if (is_shrinking || quiet_ticks == QUIET_TICKS)
        is_shrinking = has_surplus_pages() && db_write(release_free_pages, NULL, &err) >= 0;
    if ((quiet_ticks == QUIET_TICKS || log_is_long()) && checkpoint(&err) < 0)
        sqlite_note_disk_failure(&err);
    return quiet_ticks < QUIET_TICKS ? 0 : NEVER;
}

bool sqlite_is_writable(void)
{
    if (!is_failing)
        return true;
    int64_t due = next_trial;
    if (now_us() < due ||
        !atomic_compare_exchange_strong(&next_trial, &due, deadline_in_ms(TRIAL_INTERVAL_MS)))
        return false;
    struct error err;
    if (checkpoint(&err) < 0 || room_bytes() < WRITABLE_ROOM_BYTES)
        return false;
    if (atomic_exchange(&is_failing, false))
        log_info("the data directory can be written again");
    return true;
}

/* SQLite builds the new database in a temporary file. That belongs in the data directory, which is
 * private and has room for a database, and not in memory or in /tmp. */
static int vacuum(struct db *db, struct error *err)
{
    char *script = sqlite3_mprintf(
        "PRAGMA temp_store = FILE; PRAGMA temp_store_directory = %Q; VACUUM", config.data_dir);
    int r = sqlite_script(db, script, err);
    sqlite3_free(script);
    struct error ignored;
    (void)sqlite_script(db, "PRAGMA temp_store_directory = ''; PRAGMA temp_store = MEMORY",
                        &ignored);
    return r;
}

int sqlite_erase_deleted_data(struct error *err)
{
    struct db *db = connection;
    (void)writer_pause();
    (void)TEMP_FAILURE_RETRY(flock(data_fd, LOCK_EX));
    int r = vacuum(db, err);
    if (r >= 0) {
        int status = sqlite3_wal_checkpoint_v2(sqlite_handle(db), NULL, SQLITE_CHECKPOINT_TRUNCATE,
                                               NULL, NULL);
        r = status == SQLITE_OK ? 0 : sqlite_failure(db, status, err);
    }
    (void)flock(data_fd, LOCK_UN);
    writer_resume();
    return r;
}

void sqlite_commits_start(enum store_use use, struct db *db, int directory_fd)
{
    store_use = use;
    data_fd = directory_fd;
    connection = db;
    is_failing = is_shrinking = false;
    quiet_ticks = 0;
    (void)sqlite3_wal_hook(sqlite_handle(db), count_log_pages, NULL);
}
