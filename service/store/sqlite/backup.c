/* Backups. Everything is copied first, and then the copy is verified, which also finds what went
 * wrong while copying. The database gets its name last, so a backup that was cut short cannot pass
 * for a whole one. A backup of PostgreSQL is a single host's data directory too. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/io.h"
#include "base/log.h"
#include "store/layout.h"
#include "store/seal.h"
#include "store/sqlite/migrations.h"
#include "store/sqlite/payload_files.h"
#include "store/store.h"
#include "store/transfer/export.h"

/* Checksums and sealing came with this migration. A backup never migrates, so it meets older ones.
 */
enum { SEALING_VERSION = 6 };

struct backup {
    const char *destination;
    int source_fd, destination_fd;
    struct db *copy;
    struct backup_report report;
    size_t damage_count;
    json_t *bad_files; /* Its keys name the payload files that have been reported already. */
    struct error first_damage;
};

/* Logs and counts a result that means damaged data, so that one run reports all of it. Any other
 * result is passed on. */
static int note_damage(struct backup *backup, int result, const struct error *err)
{
    if (result != -EBADMSG && result != -ENOENT && result != -EKEYREJECTED)
        return result;
    log_error("%s", err->message);
    if (!backup->damage_count++)
        backup->first_damage = *err;
    return 0;
}

/* Copying */

static int copy_pages(struct db *source, const char *path, struct error *err)
{
    auto_disconnect struct db *copy = NULL;
    int r = sqlite_connect(path, &copy, err);
    if (r >= 0)
        r = sqlite_script(copy, "PRAGMA journal_mode = OFF", err);
    if (r < 0)
        return r;
    /* A single step is a single read transaction, so the pages are those of one moment. */
    sqlite3_backup *pages =
        sqlite3_backup_init(sqlite_handle(copy), "main", sqlite_handle(source), "main");
    int status = pages ? sqlite3_backup_step(pages, -1) : sqlite3_errcode(sqlite_handle(copy));
    (void)sqlite3_backup_finish(pages);
    if (status != SQLITE_DONE)
        return fail(err, EIO, "cannot copy the database to %s: %s", path, sqlite3_errstr(status));
    return 0;
}

static int copy_database(struct backup *backup, struct db *source, int files_fd, struct error *err)
{
    int fd = create_private_file(backup->destination_fd, PARTIAL_DATABASE_FILE);
    if (fd < 0)
        return fail(err, -fd, "cannot write in %s: %m", backup->destination);
    close_fd(&fd);
    auto_free char *path = xformat("%s/" PARTIAL_DATABASE_FILE, backup->destination);
    int r = store_is_shared() ? 0 : copy_pages(source, path, err);
    if (r >= 0)
        r = sqlite_connect(path, &backup->copy, err);
    return r >= 0 && store_is_shared() ? export_store(source, backup->copy, files_fd, err) : r;
}

/* Returns the number of bytes copied, or -ENOENT if there is no such file. */
static int64_t copy_file(const struct backup *backup, const char *path, int open_flags,
                         struct error *err)
{
    auto_close int from = openat(backup->source_fd, path, O_RDONLY | O_CLOEXEC | open_flags);
    if (from < 0)
        return fail(err, errno, errno == ENOENT ? "%s is missing" : "cannot read %s: %m", path);
    auto_close int to = create_private_file(backup->destination_fd, path);
    if (to < 0)
        return fail(err, -to, "cannot write in %s: %m", backup->destination);
    int64_t total = copy_all(from, to);
    if (total < 0 || fdatasync(to) < 0)
        return fail(err, total < 0 ? (int)-total : errno, "cannot copy %s to %s: %m", path,
                    backup->destination);
    return total;
}

/* PostgreSQL's payloads were written with its rows, since they had to be of the same moment. */
static int64_t measure_exported(const struct backup *backup, const char *path, struct error *err)
{
    struct stat status;
    if (fstatat(backup->destination_fd, path, &status, 0) < 0)
        return fail(err, errno, "cannot read %s in %s: %m", path, backup->destination);
    return status.st_size;
}

/* Sizes are compared here, because an older directory has no checksums. */
static int copy_payloads(struct backup *backup, struct error *err)
{
    auto_rows struct rows rows =
        db_query(backup->copy, "SELECT name, size FROM payloads WHERE holder IS NOT NULL");
    while (rows_next(&rows)) {
        auto_free char *path = xformat(PAYLOADS_DIRECTORY "/%s", row_text(&rows, 0));
        int64_t size = store_is_shared() ? measure_exported(backup, path, err)
                                         : copy_file(backup, path, O_NOFOLLOW, err);
        int r = size < 0 ? (int)size : 0;
        if (size >= 0 && size != row_int(&rows, 1))
            r = fail(err, EBADMSG, "%s is damaged", path);
        if (r < 0)
            (void)json_object_set_new_nocheck(backup->bad_files, row_text(&rows, 0), json_true());
        r = note_damage(backup, r, err);
        if (r < 0)
            return r;
    }
    return rows_check(&rows, err);
}

/* Verifying */

static int verify_structure(const struct backup *backup, struct error *err)
{
    /* As a table-valued function, newer SQLites would take the limit of 1 for a table's name. */
    auto_rows struct rows rows = db_query(backup->copy, "PRAGMA integrity_check(1)");
    if (rows_next(&rows) && strcmp(row_text(&rows, 0), "ok") != 0)
        return fail(err, EBADMSG, "the database is damaged: %s", row_text(&rows, 0));
    return rows_check(&rows, err);
}

static int verify_database(const struct backup *backup, struct error *err)
{
    int r = verify_structure(backup, err);
    if (r < 0)
        return r;
    /* The integrity check does not look inside values, so the JSON columns are parsed as well. */
    auto_rows struct rows rows = db_query(
        backup->copy,
        "SELECT 'job ' || number || ' is unreadable' FROM jobs WHERE NOT"
        "  (json_valid(summary) AND json_valid(ifnull(terms, 0)) AND json_valid(ifnull(layout, 0)))"
        " UNION ALL SELECT id || ' is unreadable' FROM analyses WHERE NOT json_valid(verdict)"
        " UNION ALL SELECT id || ' is unreadable' FROM sessions WHERE NOT json_valid(settings)");
    if (rows_next(&rows))
        return fail(err, EBADMSG, "the database is damaged: %s", row_text(&rows, 0));
    return rows_check(&rows, err);
}

static int verify_payloads(struct backup *backup, int files_fd, struct error *err)
{
    auto_rows struct rows rows =
        db_query(backup->copy, "SELECT holder, payload, checksums FROM all_payloads");
    while (rows_next(&rows)) {
        auto_stored_payload struct stored_payload payload = row_payload(&rows, 1);
        if (payload.name && json_object_get(backup->bad_files, payload.name))
            continue;
        int r = payload_verify(&payload, files_fd, err);
        if (r < 0)
            error_add_context(err, "%s", row_text(&rows, 0));
        r = note_damage(backup, r, err);
        if (r < 0)
            return r;
    }
    return rows_check(&rows, err);
}

static int copy_seal_file(struct backup *backup, struct error *err)
{
    /* The operator may have made it a link to a key that is kept elsewhere. */
    int64_t size = store_is_shared() ? -ENOENT : copy_file(backup, SEAL_FILE, 0, err);
    if (size < 0 && size != -ENOENT)
        return (int)size;
    backup->report.has_seal_file = size >= 0;
    int r = seal_check_backup(backup->copy, backup->destination_fd, err);
    backup->report.needs_seal_variable = r > 0;
    return r;
}

static int copy_and_verify_files(struct backup *backup, int files_fd, struct error *err)
{
    int64_t version = 0, is_unsealed = 0;
    int r = db_integer(backup->copy, &version, err, "PRAGMA user_version");
    if (r >= 0)
        r = note_damage(backup, verify_database(backup, err), err);
    if (r >= 0)
        r = note_damage(backup, copy_payloads(backup, err), err);
    if (r >= 0 && version >= SEALING_VERSION)
        r = note_damage(backup, verify_payloads(backup, files_fd, err), err);
    if (r >= 0 && version >= SEALING_VERSION)
        r = note_damage(backup, copy_seal_file(backup, err), err);
    if (r >= 0 && !backup->damage_count)
        r = db_integer(backup->copy, &is_unsealed, err,
                       version >= SEALING_VERSION ? "SELECT 1 FROM pending_upgrades, jobs"
                                                  : "SELECT 1 FROM jobs");
    backup->report.is_unsealed = is_unsealed;
    return r;
}

static int make_backup(struct backup *backup, struct db *source, struct error *err)
{
    int fd = backup->destination_fd;
    auto_close int files_fd = mkdirat(fd, PAYLOADS_DIRECTORY, PRIVATE_DIRECTORY_MODE) < 0
                                  ? -1
                                  : openat(fd, PAYLOADS_DIRECTORY, O_RDONLY | O_CLOEXEC);
    if (files_fd < 0)
        return fail(err, errno, "cannot write in %s: %m", backup->destination);
    int r = copy_database(backup, source, files_fd, err);
    if (r >= 0)
        r = copy_and_verify_files(backup, files_fd, err);
    db_disconnect(&backup->copy);
    if (r >= 0 && fsync(files_fd) < 0)
        return fail(err, errno, "cannot finish %s: %m", backup->destination);
    return r;
}

static int publish(const struct backup *backup, struct error *err)
{
    int fd = backup->destination_fd;
    auto_close int mark = create_private_file(fd, INITIALIZED_FILE);
    if (mark < 0 || renameat(fd, PARTIAL_DATABASE_FILE, fd, DATABASE_FILE) < 0 || fsync(fd) < 0)
        return fail(err, mark < 0 ? -mark : errno, "cannot finish %s: %m", backup->destination);
    return 0;
}

static void discard(const struct backup *backup)
{
    static const char *const names[] = {
        DATABASE_FILE,
        PARTIAL_DATABASE_FILE,
        PARTIAL_DATABASE_FILE "-journal",
        PARTIAL_DATABASE_FILE "-wal",
        PARTIAL_DATABASE_FILE "-shm",
        PAYLOADS_DIRECTORY,
        SEAL_FILE,
        INITIALIZED_FILE,
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        (void)remove_tree_at(backup->destination_fd, names[i]);
}

/* Returns its descriptor, which holds a lock against a second backup to the same place. */
static int open_empty_directory(const char *path, struct error *err)
{
    int r = make_directories(path, PRIVATE_DIRECTORY_MODE);
    if (r < 0)
        return fail(err, -r, "cannot create %s: %m", path);
    auto_close int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_EX) < 0)
        return fail(err, errno, "cannot open %s: %m", path);
    if (directory_has_entries(fd, "."))
        return refuse(err, ERROR_CONFLICT, "%s is not empty; name a new directory", path);
    return take_fd(&fd);
}

/* It is not migrated, since a backup is what one makes before an upgrade. */
static int open_source(struct db **source, struct error *err)
{
    auto_free char *path = xformat("%s/" DATABASE_FILE, config.data_dir);
    int r = store_check_exists(err);
    if (r >= 0)
        r = sqlite_connect(path, source, err);
    return r < 0 ? r : migrations_pending(*source, migration_assets, err);
}

/* `source_fd` is the data directory, or -1 for PostgreSQL. */
static int back_up_from(struct db *source, int source_fd, const char *destination, bool salvage,
                        struct backup_report *ret, struct error *err)
{
    auto_close int destination_fd = open_empty_directory(destination, err);
    if (destination_fd < 0)
        return destination_fd;

    json_auto_t *bad_files = json_object();
    struct backup backup = {destination, source_fd, destination_fd, .bad_files = bad_files};
    int r = make_backup(&backup, source, err);
    bool is_kept = r >= 0 && (salvage || !backup.damage_count);
    if (is_kept)
        r = publish(&backup, err);
    if (r < 0 || !is_kept)
        discard(&backup);
    if (r < 0)
        return r;
    if (backup.damage_count)
        return fail(err, EBADMSG, "%s is damaged in %zu place%s. The first: %s. %s",
                    store_is_shared() ? "the database" : config.data_dir, backup.damage_count,
                    backup.damage_count == 1 ? "" : "s", backup.first_damage.message,
                    salvage ? "The copy was kept, with that damage"
                            : "No backup was made; --salvage keeps a copy of what is left");
    *ret = backup.report;
    return 0;
}

int store_back_up(const char *destination, bool salvage, struct backup_report *ret,
                  struct error *err)
{
    auto_disconnect struct db *source = NULL;
    int r = store_is_shared() ? export_connect(&source, err) : open_source(&source, err);
    if (r < 0)
        return r;
    if (store_is_shared())
        return back_up_from(source, -1, destination, salvage, ret, err);
    auto_close int source_fd = open(config.data_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (source_fd < 0)
        return fail(err, errno, "cannot open %s: %m", config.data_dir);
    /* This lock is taken before the database is copied, so it keeps every file that the copy names.
     */
    auto_close int lock = openat(source_fd, PAYLOADS_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 ? errno != ENOENT : flock(lock, LOCK_SH) < 0)
        return fail(err, errno, "cannot open %s/" PAYLOADS_DIRECTORY ": %m", config.data_dir);
    return back_up_from(source, source_fd, destination, salvage, ret, err);
}
