/* The SQLite back end: one database in WAL mode in the data directory, and large payloads as files
 * beside it. */
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "store/layout.h"
#include "store/seal.h"
#include "store/sqlite/commits.h"
#include "store/sqlite/migrations.h"
#include "store/sqlite/payload_files.h"
#include "store/sqlite/upgrade.h"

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

/* Finding the database */

/* Returns a negative errno if the file cannot be examined. */
static off_t file_size(int directory_fd, const char *name)
{
    struct stat status;
    return fstatat(directory_fd, name, &status, 0) < 0 ? -errno : status.st_size;
}

static int has_schema(bool has_log, struct error *err)
{
    auto_free char *path = xformat("%s/" DATABASE_FILE, config.data_dir);
    auto_disconnect struct db *db = NULL;
    int r = sqlite_connect(path, &db, err);
    if (r < 0)
        return r;
    /* Closing would otherwise move the log into the database, and delete it. */
    (void)sqlite3_db_config(sqlite_handle(db), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log, NULL);
    int64_t version = 0;
    r = db_integer(db, &version, err,
                   "SELECT user_version FROM pragma_user_version"
                   " WHERE EXISTS (SELECT 1 FROM sqlite_schema)");
    return r < 0 ? r : version > 0;
}

/* Returns the name of something that is only ever made beside a database, or NULL. */
static const char *sign_of_earlier_use(int directory_fd)
{
    if (directory_has_entries(directory_fd, PAYLOADS_DIRECTORY))
        return PAYLOADS_DIRECTORY "/";
    if (directory_has_entries(directory_fd, ENVIRONMENTS_DIRECTORY))
        return ENVIRONMENTS_DIRECTORY "/";
    if (file_size(directory_fd, PARTIAL_DATABASE_FILE) >= 0)
        return PARTIAL_DATABASE_FILE;
    return file_size(directory_fd, INITIALIZED_FILE) >= 0 ? "the file " INITIALIZED_FILE : NULL;
}

/* Returns 1 if `config.data_dir` holds a database, and 0 if it never did. It fails if the database
 * is missing or empty although other files show that there was one. It changes nothing. The caller
 * holds flock() on `directory_fd`, so that no other process is creating the database meanwhile. */
static int find_database(int directory_fd, struct error *err)
{
    /* Even a database here would be out of date, and might honour keys that are revoked by now. */
    if (file_size(directory_fd, REPLICA_FILE) >= 0)
        return fail(err, ENODATA,
                    "it belongs to a replica, whose keys and jobs are in PostgreSQL, but"
                    " CORDON_DATABASE_URL is not set. Set it, or use another --data-dir");
    off_t size = file_size(directory_fd, DATABASE_FILE);
    if (size < 0 && size != -ENOENT)
        return fail(err, (int)-size, "cannot open " DATABASE_FILE ": %m");
    bool has_log = file_size(directory_fd, LOG_FILE) > 0;
    /* SQLite takes a file of at most one byte for a new database and deletes the log beside it, so
     * it must not open one yet. */
    bool has_content = size > 1;
    int r = has_content ? has_schema(has_log, err) : 0;
    if (r != 0)
        return r;

    const char *sign = sign_of_earlier_use(directory_fd);
    if (!sign && has_log && !has_content)
        sign = LOG_FILE;
    if (!sign)
        return 0;
    const char *state = size < 0 ? "is missing" : "is empty";
    return fail(err, ENODATA,
                DATABASE_FILE " %s, but %s shows that there was a database here. A new one would"
                              " have no keys and would delete the stored files, so nothing was"
                              " changed. Restore a backup, or start afresh in an empty --data-dir",
                has_content ? "is empty (it has none of Cordon's tables)" : state, sign);
}

static int check_exists(struct error *err)
{
    auto_close int fd = open(config.data_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 ? errno != ENOENT : TEMP_FAILURE_RETRY(flock(fd, LOCK_SH)) < 0)
        return fail(err, errno, "cannot open %s: %m", config.data_dir);
    int r = fd < 0 ? 0 : find_database(fd, err);
    if (r == 0)
        return refuse(err, ERROR_NOT_FOUND,
                      "there is no database in %s; give the --data-dir that the service uses, or"
                      " its CORDON_DATABASE_URL",
                      config.data_dir);
    if (r < 0)
        error_add_context(err, "data directory %s", config.data_dir);
    return r < 0 ? r : 0;
}

/* Opening it */

static int directory_fd = -1, lock_fd = -1;
static struct db *writer;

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
        r = sqlite_script(writer, new_database_settings, err);
    if (r >= 0)
        r = sqlite_script(writer, writer_settings, err);
    return r < 0 || !pending ? r : migrations_apply(writer, migration_assets, err);
}

/* This holds the directory's lock (see commits.c), because migrations are commits too, and because
 * two processes that both switch a new database to WAL would fail without waiting. */
static int open_writer(enum store_use use, const char *path, struct error *err)
{
    if (TEMP_FAILURE_RETRY(flock(directory_fd, LOCK_EX)) < 0)
        return fail(err, errno, "cannot lock it: %m");
    int r = find_database(directory_fd, err);
    if (r >= 0 && use == STORE_SERVE)
        r = lock_fd = data_directory_claim(directory_fd, err);
    if (r >= 0)
        r = create_database_file(err);
    if (r >= 0)
        r = sqlite_connect(path, &writer, err);
    if (r >= 0)
        r = prepare_schema(use, err);
    if (r >= 0)
        mark_initialized();
    (void)flock(directory_fd, LOCK_UN);
    return r;
}

static int open_reader(const char *path, struct error *err)
{
    struct db *db = NULL;
    int r = sqlite_connect(path, &db, err);
    if (r < 0)
        return r;
    readers_add(db);
    return sqlite_script(db, "PRAGMA query_only = ON; PRAGMA temp_store = MEMORY", err);
}

static int name_directory(int result, struct error *err)
{
    if (result < 0)
        error_add_context(err, "data directory %s", config.data_dir);
    return result;
}

static int open_backend(enum store_use use, struct error *err)
{
    /* Nothing reads these statistics, and they put all connections' allocations under one lock. */
    (void)sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    auto_free char *path = xformat("%s/" DATABASE_FILE, config.data_dir);
    int r = directory_fd = data_directory_open(err);
    if (r >= 0)
        r = open_writer(use, path, err);
    for (int i = 0; i < READERS && r >= 0; i++)
        r = open_reader(path, err);
    if (r < 0)
        return name_directory(r, err);
    sqlite_commits_start(use, writer, directory_fd);
    return 0;
}

static int serve(struct error *err)
{
    int r = seal_start(directory_fd, err);
    if (r >= 0)
        r = payload_files_start(directory_fd, err);
    return name_directory(r < 0 ? r : upgrade_finish(err), err);
}

static void close_backend(void)
{
    payload_files_stop();
    readers_stop();
    db_disconnect(&writer);
    close_fd(&lock_fd);
    close_fd(&directory_fd);
}

static void sync_files(void)
{
    payload_files_sync();
    sqlite_sync_log();
}

const struct backend sqlite_backend = {
    .open = open_backend,
    .serve = serve,
    .close = close_backend,
    .check_exists = check_exists,
    .is_writable = sqlite_is_writable,
    .commit = sqlite_commit,
    .tidy = sqlite_tidy,
    .sync = sync_files,
    .payloads = &payload_files,
};
