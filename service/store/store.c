#include "store/store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/io.h"
#include "store/layout.h"
#include "store/migrations.h"
#include "store/payloads.h"
#include "store/seal.h"
#include "store/upgrade.h"
#include "store/writer.h"

/* auto_vacuum can only be chosen before the first page is written. It is set apart because setting
 * it later, even to the same value, is a write. */
static const char new_database_settings[] = "PRAGMA auto_vacuum = INCREMENTAL";
static const char writer_settings[] = "PRAGMA journal_mode = WAL;"
                                      "PRAGMA wal_autocheckpoint = 0;"
                                      "PRAGMA journal_size_limit = 41943040;"
                                      "PRAGMA synchronous = NORMAL;"
                                      "PRAGMA foreign_keys = ON;"
                                      "PRAGMA secure_delete = FAST;"
                                      "PRAGMA temp_store = MEMORY;"
                                      "PRAGMA cache_size = -8192;";

static int directory_fd = -1, lock_fd = -1;
static struct db *writer;

static int open_directory(struct error *err)
{
    int r = make_directories(config.data_dir, PRIVATE_DIRECTORY_MODE);
    if (r < 0)
        return fail(err, -r, "cannot create it: %m");
    directory_fd = open(config.data_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return directory_fd < 0 ? fail(err, errno, "cannot open it: %m") : 0;
}

/* SQLite would make the file readable by all. The log takes the same mode and owner. */
static int create_database_file(struct error *err)
{
    auto_close int fd = create_private_file(directory_fd, DATABASE_FILE);
    if (fd < 0 && fd != -EEXIST)
        return fail(err, -fd, "cannot create " DATABASE_FILE ": %m");
    if (faccessat(directory_fd, DATABASE_FILE, R_OK | W_OK, AT_EACCESS) < 0)
        return fail(err, errno, "cannot write " DATABASE_FILE ": %m");
    return 0;
}

/* The schema is synced first, or a power cut could leave the mark beside an empty database. If this
 * fails, as on a full disk, the next start tries again. */
static void mark_initialized(void)
{
    if (faccessat(directory_fd, INITIALIZED_FILE, F_OK, 0) == 0)
        return;
    auto_close int log = openat(directory_fd, LOG_FILE, O_RDONLY | O_CLOEXEC);
    if (log < 0 || fdatasync(log) < 0 || fsync(directory_fd) < 0)
        return;
    int mark = create_private_file(directory_fd, INITIALIZED_FILE);
    close_fd(&mark);
}

/* A record lock is not inherited by children, and ends with the process however that dies. */
static int claim_directory(struct error *err)
{
    lock_fd = openat(directory_fd, SERVER_LOCK_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC,
                     PRIVATE_FILE_MODE);
    if (lock_fd < 0)
        return fail(err, errno, "cannot open " SERVER_LOCK_FILE ": %m");
    struct flock lock = {.l_type = F_WRLCK};
    if (fcntl(lock_fd, F_SETLK, &lock) == 0)
        return 0;
    if (errno != EAGAIN && errno != EACCES)
        return fail(err, errno, "cannot lock " SERVER_LOCK_FILE ": %m");
    (void)fcntl(lock_fd, F_GETLK, &lock);
    return fail(err, EBUSY,
                "it is already in use by another server (process %d); stop that one, or use"
                " another --data-dir",
                lock.l_pid);
}

static bool is_served(void)
{
    struct flock lock = {.l_type = F_WRLCK};
    auto_close int fd = openat(directory_fd, SERVER_LOCK_FILE, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 && fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/* A newer binary's command must not change the schema under an older server. */
static int check_may_migrate(enum store_use use, struct error *err)
{
    int64_t version = 0;
    int r = db_integer(writer, &version, err, "PRAGMA user_version");
    if (r >= 0 && use == STORE_COMMAND && version && is_served())
        return fail(err, EBUSY, "an older version of Cordon is serving it; restart that first");
    return r;
}

static int prepare_schema(enum store_use use, struct error *err)
{
    int pending = migrations_pending(writer, migration_assets, err);
    int r = pending > 0 ? check_may_migrate(use, err) : pending;
    if (r >= 0 && pending)
        r = db_script(writer, new_database_settings, err);
    if (r >= 0)
        r = db_script(writer, writer_settings, err);
    return r < 0 || !pending ? r : migrations_apply(writer, migration_assets, err);
}

/* This holds the directory's lock (see writer.c), because migrations are commits too, and because
 * two processes that both switch a new database to WAL would fail without waiting. */
static int open_writer(enum store_use use, const char *path, struct error *err)
{
    if (TEMP_FAILURE_RETRY(flock(directory_fd, LOCK_EX)) < 0)
        return fail(err, errno, "cannot lock it: %m");
    int r = find_database(directory_fd, err);
    if (r >= 0 && use == STORE_SERVE)
        r = claim_directory(err);
    if (r >= 0)
        r = create_database_file(err);
    if (r >= 0)
        r = db_connect(path, &writer, err);
    if (r >= 0)
        r = prepare_schema(use, err);
    if (r >= 0)
        mark_initialized();
    (void)flock(directory_fd, LOCK_UN);
    return r;
}

static int open_parts(enum store_use use, struct error *err)
{
    auto_free char *path = xformat("%s/" DATABASE_FILE, config.data_dir);
    int r = open_directory(err);
    if (r >= 0)
        r = open_writer(use, path, err);
    if (r >= 0)
        r = readers_start(path, err);
    if (r >= 0)
        r = writer_start(use, writer, directory_fd, err);
    if (r < 0 || use != STORE_SERVE)
        return r;
    r = seal_start(directory_fd, err);
    if (r >= 0)
        r = payloads_start(directory_fd, err);
    return r < 0 ? r : upgrade_finish(err);
}

int store_open(enum store_use use, struct error *err)
{
    /* Nothing reads these statistics, and they put all connections' allocations under one lock. */
    (void)sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    int r = open_parts(use, err);
    if (r < 0) {
        error_add_context(err, "data directory %s", config.data_dir);
        store_close();
    }
    return r;
}

void store_close(void)
{
    writer_stop();
    seal_stop();
    payloads_stop();
    readers_stop();
    db_disconnect(&writer);
    close_fd(&lock_fd);
    close_fd(&directory_fd);
}

bool store_is_shared(void)
{
    return config.database_url != NULL;
}

int64_t store_cutoff(int64_t days)
{
    static const int64_t day_us = INT64_C(86400) * 1000 * 1000;
    return wall_us() - days * day_us;
}

int store_check_exists(struct error *err)
{
    auto_close int fd = open(config.data_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 ? errno != ENOENT : TEMP_FAILURE_RETRY(flock(fd, LOCK_SH)) < 0)
        return fail(err, errno, "cannot open %s: %m", config.data_dir);
    int r = fd < 0 ? 0 : find_database(fd, err);
    if (r == 0)
        return refuse(err, ERROR_NOT_FOUND,
                      "there is no database in %s; give the --data-dir that the service uses",
                      config.data_dir);
    if (r < 0)
        error_add_context(err, "data directory %s", config.data_dir);
    return r < 0 ? r : 0;
}
