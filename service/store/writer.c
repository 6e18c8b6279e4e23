/* The writing connection, and what keeps its files healthy.
 *
 * Commits are grouped, with no thread of their own. A write joins the queue, and if nobody holds
 * the connection, its caller takes it and commits the whole queue. Writes that arrive meanwhile
 * form the next group. So a lone write costs no hand-off, and many at once share a commit.
 *
 * Before 3.51.3, SQLite can corrupt a database when one connection checkpoints as another commits.
 * So the server checkpoints on its writing connection, commands never checkpoint, and a lock on the
 * data directory keeps a command's commit apart from the server's checkpoint.
 *
 * A checkpoint syncs twice and holds up writes meanwhile. It therefore runs when writes pause, and
 * under steady load only once in many hundreds of commits. */
#include "store/writer.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/statvfs.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/periodic_task.h"
#include "store/layout.h"

enum {
    TICK_MS = 25,
    QUIET_TICKS = 40, /* After this many without a write, the thread tidies up and sleeps. */
    PAGE_BYTES = 4096,
    MIN_LOG_BYTES = MIB,
    MAX_LOG_BYTES = 32 * MIB,
    READER_PATIENCE_MS = 10,  /* A checkpoint waits this long for reads to end. */
    SPARE_PAGES = 1024,       /* This many free pages are kept for reuse. */
    TRIAL_INTERVAL_MS = 200,  /* A failing disk is tried again this often. */
    WRITABLE_ROOM_BYTES = MIB /* A disk with less room still counts as full. */
};

struct write {
    db_change *change;
    void *argument;
    bool is_awaited; /* If so, it lives on its caller's stack, and otherwise on the heap. */
    void (*release)(void *argument);
    bool is_done;
    int result;
    struct error err;
    struct write *next;
};

static enum store_use store_use;
static int data_fd = -1;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t released = PTHREAD_COND_INITIALIZER;
static struct db *connection;
static bool is_held;
/* Threads in acquire_connection() go first, or steady writes would put off checkpoints for ever. */
static int acquirers;
static struct write *queue, **queue_end = &queue;
/* These count the writes that nobody awaits: those ever queued, and those that have ended. */
static _Atomic uint64_t later_queued, later_ended;

static int64_t tick(bool is_busy);

static struct periodic_task ticker = PERIODIC_TASK("store", tick, TICK_MS);
static int quiet_ticks;
static bool is_shrinking;

static int log_pages; /* It belongs to whoever holds the connection. */
static _Atomic int unchecked_pages;
static _Atomic bool is_failing;
static _Atomic int64_t next_trial;

void writer_note_disk_failure(const struct error *err)
{
    next_trial = deadline_in_ms(TRIAL_INTERVAL_MS);
    if (!atomic_exchange(&is_failing, true) && store_use == STORE_SERVE)
        log_error("cannot store anything: %s", err->message);
}

/* Group commit */

static int apply_one(struct db *db, void *argument, struct error *err)
{
    struct write *write = argument;
    write->result = write->change(db, write->argument, err);
    return write->result;
}

static int apply_all(struct db *db, void *group, struct error *err)
{
    int r = 0;
    for (struct write *write = group; write && r >= 0; write = write->next)
        r = apply_one(db, write, err);
    return r;
}

static int commit(db_change *apply, struct write *first, struct error *err)
{
    if (!connection)
        return refuse(err, ERROR_UNAVAILABLE, "the service is stopping");
    if (store_use == STORE_COMMAND && TEMP_FAILURE_RETRY(flock(data_fd, LOCK_EX)) < 0)
        return fail(err, errno, "cannot lock the data directory: %m");
    int r = db_transact(connection, apply, first, err);
    if (store_use == STORE_COMMAND)
        (void)flock(data_fd, LOCK_UN);
    if (r == -ENOSPC || r == -EIO)
        writer_note_disk_failure(err);
    periodic_task_wake(&ticker);
    return r;
}

/* Failures are rare, so a group is first tried whole, without savepoints. Only if that fails is
 * each write committed by itself. */
static void commit_group(struct write *group)
{
    if (group->next && commit(apply_all, group, &group->err) >= 0)
        return;
    for (struct write *write = group; write; write = write->next)
        write->result = commit(apply_one, write, &write->err);
}

/* Ends the writes that nobody awaits, and returns the others. */
static struct write *end_unawaited(struct write *group)
{
    struct write *awaited = NULL;
    while (group) {
        struct write *write = group;
        group = write->next;
        if (write->is_awaited) {
            write->next = awaited;
            awaited = write;
            continue;
        }
        if (write->result < 0)
            log_warning("a record was not stored: %s", write->err.message);
        if (write->release)
            write->release(write->argument);
        free(write);
        later_ended++;
    }
    return awaited;
}

/* Commits the queue if the connection is free, and otherwise waits. The caller holds the mutex. */
static void lead_or_wait(void)
{
    if (is_held || acquirers || !queue) {
        (void)pthread_cond_wait(&released, &mutex);
        return;
    }
    struct write *group = TAKE(queue);
    queue_end = &queue;
    is_held = true;
    (void)pthread_mutex_unlock(&mutex);

    commit_group(group);
    struct write *awaited = end_unawaited(group);

    (void)pthread_mutex_lock(&mutex);
    for (; awaited; awaited = awaited->next)
        awaited->is_done = true;
    is_held = false;
    (void)pthread_cond_broadcast(&released);
}

static void enqueue(struct write *write)
{
    *queue_end = write;
    queue_end = &write->next;
}

int db_write(db_change *change, void *argument, struct error *err)
{
    struct write write = {.change = change, .argument = argument, .is_awaited = true};
    LOCK(&mutex);
    enqueue(&write);
    while (!write.is_done)
        lead_or_wait();
    if (write.result < 0)
        *err = write.err;
    return write.result; /* NOLINT(clang-analyzer-core.StackAddressEscape): it has left the queue */
}

void db_write_later(db_change *change, void *argument, void (*release)(void *argument))
{
    struct write *write = NEW(struct write);
    *write = (struct write){.change = change, .argument = argument, .release = release};
    {
        LOCK(&mutex);
        enqueue(write);
        later_queued++;
    }
    periodic_task_wake(&ticker);
}

void db_flush(void)
{
    uint64_t goal = later_queued;
    if (later_ended >= goal)
        return;
    LOCK(&mutex);
    while (later_ended < goal)
        lead_or_wait();
}

/* Waits for the connection, and holds up every write until release_connection(). Returns NULL once
 * the writer has stopped. */
static struct db *acquire_connection(void)
{
    LOCK(&mutex);
    acquirers++;
    while (is_held)
        (void)pthread_cond_wait(&released, &mutex);
    acquirers--;
    is_held = true;
    return connection;
}

static void release_connection(void)
{
    LOCK(&mutex);
    is_held = false;
    (void)pthread_cond_broadcast(&released);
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
void writer_sync_log(void)
{
    auto_close int fd = openat(data_fd, LOG_FILE, O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        (void)fdatasync(fd);
}

static int restart_log(struct db *db, struct error *err)
{
    if (flock(data_fd, LOCK_EX | LOCK_NB) < 0)
        return 0; /* A command is committing. */
    (void)sqlite3_busy_timeout(db->handle, READER_PATIENCE_MS);
    /* Writing over an old log is faster than growing a new one, but a full disk needs its room. */
    int mode = is_failing ? SQLITE_CHECKPOINT_TRUNCATE : SQLITE_CHECKPOINT_RESTART;
    int status = sqlite3_wal_checkpoint_v2(db->handle, NULL, mode, NULL, NULL);
    (void)sqlite3_busy_timeout(db->handle, BUSY_TIMEOUT_MS);
    (void)flock(data_fd, LOCK_UN);
    unchecked_pages = 0;
    /* Busy means a long read, such as a backup. The log grows until that ends. */
    return status == SQLITE_OK || (status & 0xFF) == SQLITE_BUSY ? 0 : db_failure(db, status, err);
}

static int checkpoint(struct error *err)
{
    writer_sync_log(); /* This is the slowest part, and writes can go on meanwhile. */
    struct db *db = acquire_connection();
    int r = db ? restart_log(db, err) : refuse(err, ERROR_UNAVAILABLE, "the store is closed");
    /* The first commit to a restarted log syncs it. Let that be this one, and not a request's. */
    if (r >= 0)
        r = db_script(db, STAMP_APPLICATION_ID, err);
    release_connection();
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
    return db_script(db, "PRAGMA incremental_vacuum(256)", err);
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

static int64_t tick(bool is_busy)
{
    struct error err;
    quiet_ticks = is_busy ? 0 : quiet_ticks + 1;
    db_flush();
    /* Free pages are released a few at each tick, so that no request waits long behind them. */
    if (is_shrinking || quiet_ticks == QUIET_TICKS)
        is_shrinking = has_surplus_pages() && db_write(release_free_pages, NULL, &err) >= 0;
    if ((quiet_ticks == QUIET_TICKS || log_is_long()) && checkpoint(&err) < 0)
        writer_note_disk_failure(&err);
    return quiet_ticks < QUIET_TICKS ? 0 : NEVER;
}

bool store_is_writable(void)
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
    int r = db_script(db, script, err);
    sqlite3_free(script);
    struct error ignored;
    (void)db_script(db, "PRAGMA temp_store_directory = ''; PRAGMA temp_store = MEMORY", &ignored);
    return r;
}

int writer_erase_deleted_data(struct error *err)
{
    struct db *db = acquire_connection();
    (void)TEMP_FAILURE_RETRY(flock(data_fd, LOCK_EX));
    int r = vacuum(db, err);
    if (r >= 0) {
        int status =
            sqlite3_wal_checkpoint_v2(db->handle, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
        r = status == SQLITE_OK ? 0 : db_failure(db, status, err);
    }
    (void)flock(data_fd, LOCK_UN);
    release_connection();
    return r;
}

/* Starting and stopping */

static void set_connection(struct db *db)
{
    (void)acquire_connection();
    connection = db;
    release_connection();
}

int writer_start(enum store_use use, struct db *db, int directory_fd, struct error *err)
{
    store_use = use;
    data_fd = directory_fd;
    is_failing = is_shrinking = false;
    quiet_ticks = 0;
    (void)sqlite3_wal_hook(db->handle, count_log_pages, NULL);
    set_connection(db);
    return use == STORE_SERVE ? periodic_task_start(&ticker, err) : 0;
}

void writer_stop(void)
{
    periodic_task_stop(&ticker);
    db_flush();
    set_connection(NULL);
}
