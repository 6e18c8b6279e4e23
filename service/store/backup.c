/* The database gets its name last, so a backup that was cut short cannot pass for a whole one. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/io.h"
#include "base/log.h"
#include "store/layout.h"
#include "store/migrations.h"
#include "store/store.h"

#define PARTIAL_FILE DATABASE_FILE ".partial"

enum { COPY_STEP_BYTES = 16 << 20 };

struct backup {
    const char *destination;
    int destination_fd;
    int payloads_fd; /* the source's; -1 if it has never been served */
    struct db *source;
};

static int is_real_entry(const struct dirent *entry)
{
    static const char *const ignored[] = {".", "..", "lost+found"};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        if (!strcmp(entry->d_name, ignored[i]))
            return false;
    return true;
}

/* Returns its descriptor. */
static int open_empty_directory(const char *path, struct error *err)
{
    int r = make_directories(path, PRIVATE_DIRECTORY_MODE);
    if (r < 0)
        return fail(err, -r, "cannot create %s: %m", path);
    auto_close int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_EX) < 0)
        return fail(err, errno, "cannot open %s: %m", path);

    auto_free struct dirent **entries = NULL;
    int count = scandirat(fd, ".", &entries, is_real_entry, NULL);
    if (count < 0)
        return fail(err, errno, "cannot list %s: %m", path);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    if (count)
        return refuse(err, ERROR_CONFLICT, "%s is not empty; name a new directory", path);
    return take_fd(&fd);
}

static int create_file(const struct backup *backup, const char *path)
{
    return openat(backup->destination_fd, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                  PRIVATE_FILE_MODE);
}

static int copy_database(const struct backup *backup, struct error *err)
{
    int fd = create_file(backup, PARTIAL_FILE);
    if (fd < 0)
        return fail(err, errno, "cannot write in %s: %m", backup->destination);
    close_fd(&fd);

    auto_free char *path = xformat("%s/" PARTIAL_FILE, backup->destination);
    auto_disconnect struct db *copy = NULL;
    int r = db_connect(path, &copy, err);
    if (r >= 0)
        r = db_script(copy, "PRAGMA journal_mode = OFF", err);
    if (r < 0)
        return r;
    sqlite3_backup *pages =
        sqlite3_backup_init(copy->handle, "main", backup->source->handle, "main");
    int status = pages ? sqlite3_backup_step(pages, -1) : sqlite3_errcode(copy->handle);
    (void)sqlite3_backup_finish(pages);
    if (status != SQLITE_DONE)
        return fail(err, EIO, "cannot copy the database to %s: %s", backup->destination,
                    sqlite3_errstr(status));
    return 0;
}

static int copy_payload(const struct backup *backup, const char *name, struct error *err)
{
    auto_close int from = openat(backup->payloads_fd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (from < 0 && errno == ENOENT) {
        /* What is already lost is no reason to have no backup of the rest. */
        log_warning(PAYLOADS_DIRECTORY "/%s is missing from the data directory", name);
        return 0;
    }
    auto_free char *path = xformat(PAYLOADS_DIRECTORY "/%s", name);
    auto_close int to = from < 0 ? -1 : create_file(backup, path);
    ssize_t copied = to < 0 ? -1 : 1;
    while (copied > 0)
        copied = TEMP_FAILURE_RETRY(sendfile(to, from, NULL, COPY_STEP_BYTES));
    if (copied < 0 || fdatasync(to) < 0)
        return fail(err, errno, "cannot copy %s to %s: %m", path, backup->destination);
    return 0;
}

static int list_payloads(struct db *db, struct strings *names, struct error *err)
{
    auto_rows struct rows rows = db_query(db, "SELECT name FROM payloads WHERE holder IS NOT NULL");
    while (rows_next(&rows))
        strings_add(names, row_text(&rows, 0));
    return rows_check(&rows, err);
}

/* One read transaction covers the list and the pages. It ends before the files are copied, since
 * the server's log grows for as long as it lasts. */
static int copy_snapshot(const struct backup *backup, struct strings *payloads, struct error *err)
{
    int r = db_script(backup->source, "BEGIN", err);
    if (r >= 0)
        r = list_payloads(backup->source, payloads, err);
    if (r >= 0)
        r = copy_database(backup, err);
    return r < 0 ? r : db_script(backup->source, "COMMIT", err);
}

static int copy_everything(const struct backup *backup, struct error *err)
{
    int fd = backup->destination_fd;
    if (mkdirat(fd, PAYLOADS_DIRECTORY, PRIVATE_DIRECTORY_MODE) < 0)
        return fail(err, errno, "cannot write in %s: %m", backup->destination);
    auto_strings struct strings payloads = {0};
    int r = copy_snapshot(backup, &payloads, err);
    for (size_t i = 0; i < payloads.count && r >= 0; i++)
        r = copy_payload(backup, payloads.items[i], err);
    if (r >= 0 && (renameat(fd, PARTIAL_FILE, fd, DATABASE_FILE) < 0 || fsync(fd) < 0))
        return fail(err, errno, "cannot finish %s: %m", backup->destination);
    return r;
}

/* Without migrating it: a backup is what one makes before an upgrade. */
static int open_source(struct db **source, struct error *err)
{
    auto_free char *path = xformat("%s/" DATABASE_FILE, config.data_dir);
    int r = store_check_exists(err);
    if (r >= 0)
        r = db_connect(path, source, err);
    return r < 0 ? r : migrations_pending(*source, migration_assets, err);
}

int store_back_up(const char *destination, struct error *err)
{
    auto_disconnect struct db *source = NULL;
    int r = open_source(&source, err);
    if (r < 0)
        return r;

    /* Taken before the snapshot, the lock keeps every file that the snapshot names. */
    auto_free char *payloads = xformat("%s/" PAYLOADS_DIRECTORY, config.data_dir);
    auto_close int payloads_fd = open(payloads, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (payloads_fd < 0 ? errno != ENOENT : flock(payloads_fd, LOCK_SH) < 0)
        return fail(err, errno, "cannot open %s: %m", payloads);

    auto_close int destination_fd = open_empty_directory(destination, err);
    if (destination_fd < 0)
        return destination_fd;
    r = copy_everything(&(struct backup){destination, destination_fd, payloads_fd, source}, err);
    if (r < 0) {
        (void)remove_tree_at(destination_fd, PARTIAL_FILE);
        (void)remove_tree_at(destination_fd, DATABASE_FILE);
        (void)remove_tree_at(destination_fd, PAYLOADS_DIRECTORY);
    }
    return r;
}
