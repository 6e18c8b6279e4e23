/* A file is complete before its row commits, never changes, and is removed only after the row has
 * lost its holder. A backup holds a shared lock on the directory, and nothing that it may need is
 * removed meanwhile. */
#include "store/sqlite/payload_files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "base/strings.h"
#include "store/checksums.h"
#include "store/layout.h"
#include "store/sqlite/commits.h"

enum { RESERVE_BYTES = 64 << 20 };

static int payloads_fd = -1;

/* Writing */

static int write_file(const char *name, struct bytes data, struct error *err)
{
    auto_close int fd = create_private_file(payloads_fd, name);
    int r = fd < 0 ? fd : write_all(fd, data);
    /* Without the sync, a power cut could leave a row whose file is empty. */
    if (r >= 0 && fdatasync(fd) < 0)
        r = -errno;
    if (r >= 0)
        return 0;
    r = error_set(err, ERROR_UNAVAILABLE, -r, NULL, "cannot write to the data directory: %m");
    sqlite_note_disk_failure(err);
    return as_failure(r);
}

static int hold_file(struct db *db, const char *name, size_t size, const char *holder,
                     struct error *err)
{
    return db_run(db, err, "INSERT INTO payloads (name, holder, size) VALUES (?, ?, ?)",
                  sql_text(name), sql_text(holder), sql_int((int64_t)size));
}

static void discard_file(const char *name)
{
    (void)unlinkat(payloads_fd, name, 0);
}

static bool has_room(size_t bytes)
{
    struct statvfs disk;
    if (fstatvfs(payloads_fd, &disk) < 0 || !disk.f_blocks)
        return true;
    uint64_t reserve = MIN((uint64_t)disk.f_blocks * disk.f_frsize / 8, RESERVE_BYTES);
    return (uint64_t)disk.f_bavail * disk.f_frsize >= reserve + bytes;
}

void payload_files_sync(void)
{
    (void)fsync(payloads_fd);
}

/* Reading */

static int fail_to_read(const char *name, int errnum, struct error *err)
{
    if (errnum == EBADMSG || errnum == ENOENT)
        return fail(err, errnum, PAYLOADS_DIRECTORY "/%s is %s", name,
                    errnum == ENOENT ? "missing" : "damaged");
    return fail(err, errnum, "cannot read " PAYLOADS_DIRECTORY "/%s: %m", name);
}

static int read_file(const char *name, struct buffer *out, struct error *err)
{
    int r = read_file_at(payloads_fd, name, SIZE_MAX, out);
    return r < 0 ? fail_to_read(name, -r, err) : 0;
}

static int open_file(const char *name, __attribute__((unused)) size_t first,
                     __attribute__((unused)) size_t end, struct error *err)
{
    int fd = openat(payloads_fd, name, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? fail_to_read(name, errno, err) : fd;
}

int payload_verify(const struct stored_payload *payload, int files_fd, struct error *err)
{
    if (!payload->name)
        return verify_bytes(payload) < 0
                   ? fail(err, EBADMSG, "its copy in " DATABASE_FILE " is damaged")
                   : 0;
    auto_close int fd = openat(files_fd, payload->name, O_RDONLY | O_CLOEXEC);
    /* Asking for one block more than there should be also finds a file that has grown. */
    size_t end = payload->checksums.size / CHECKSUM_BYTES + 1;
    int r = fd < 0 ? -errno : verify_blocks(payload, fd, 0, end);
    return r < 0 ? fail_to_read(payload->name, -r, err) : 0;
}

int payload_add_checksums(struct db *db, struct stored_payload *payload, struct error *err)
{
    if (payload->has_checksums)
        return 0;
    if (!payload->name) {
        add_checksums(&payload->checksums, buffer_bytes(&payload->data));
        payload->has_checksums = true;
        return 0;
    }
    int64_t expected = 0;
    int r = db_integer(db, &expected, err, "SELECT size FROM payloads WHERE name = ?",
                       sql_text(payload->name));
    struct stat status;
    auto_close int fd = openat(payloads_fd, payload->name, O_RDONLY | O_CLOEXEC);
    payload->has_checksums = r >= 0 && fd >= 0 && fstat(fd, &status) == 0 &&
                             status.st_size == expected &&
                             add_file_checksums(&payload->checksums, fd, 0, SIZE_MAX) >= 0;
    return r;
}

/* Removing */

static int list_dropped(struct strings *names, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows = db_query(db, "SELECT name FROM payloads WHERE holder IS NULL");
    while (rows_next(&rows))
        strings_add(names, row_text(&rows, 0));
    return rows_check(&rows, err);
}

static int forget_files(struct db *db, void *argument, struct error *err)
{
    const struct strings *names = argument;
    int r = 0;
    for (size_t i = 0; i < names->count && r >= 0; i++)
        r = db_run(db, err, "DELETE FROM payloads WHERE name = ?", sql_text(names->items[i]));
    return r < 0 ? r : 0;
}

/* Returns a descriptor that keeps backups out while it is open, or -1 if one is running. */
static int lock_for_removal(void)
{
    int fd = openat(payloads_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0)
        close_fd(&fd);
    return fd;
}

static int collect_files(struct error *err)
{
    auto_strings struct strings names = {0};
    int r = list_dropped(&names, err);
    if (r < 0 || !names.count)
        return r;
    auto_close int lock = lock_for_removal();
    if (lock < 0)
        return 0;
    for (size_t i = 0; i < names.count; i++)
        (void)unlinkat(payloads_fd, names.items[i], 0);
    return db_write(forget_files, &names, err);
}

static int remove_if_unknown(const char *name, struct error *err)
{
    int64_t is_known = 0;
    auto_reader struct db *db = db_reader();
    int r = db_integer(db, &is_known, err, "SELECT 1 FROM payloads WHERE name = ?", sql_text(name));
    if (r >= 0 && !is_known)
        (void)unlinkat(payloads_fd, name, 0);
    return r;
}

static int remove_orphans(struct error *err)
{
    auto_directory DIR *directory = directory_open_at(payloads_fd, ".");
    if (!directory)
        return fail(err, errno, "cannot list " PAYLOADS_DIRECTORY ": %m");
    int r = 0;
    for (const char *name; r >= 0 && (name = directory_next(directory));)
        r = remove_if_unknown(name, err);
    return r;
}

int payload_files_start(int directory_fd, struct error *err)
{
    if (mkdirat(directory_fd, PAYLOADS_DIRECTORY, PRIVATE_DIRECTORY_MODE) < 0 && errno != EEXIST)
        return fail(err, errno, "cannot create " PAYLOADS_DIRECTORY ": %m");
    payloads_fd = openat(directory_fd, PAYLOADS_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (payloads_fd < 0)
        return fail(err, errno, "cannot open " PAYLOADS_DIRECTORY ": %m");
    int r = remove_orphans(err);
    /* A full disk must not stop the start. */
    if (r >= 0 && collect_files(err) < 0)
        log_warning("cannot tidy the payload files: %s", err->message);
    return r;
}

void payload_files_stop(void)
{
    close_fd(&payloads_fd);
}

const struct payload_storage payload_files = {
    .column_place = DATABASE_FILE,
    .name_prefix = PAYLOADS_DIRECTORY "/",
    .write = write_file,
    .hold = hold_file,
    .discard = discard_file,
    .read = read_file,
    .open = open_file,
    .collect = collect_files,
    .has_room = has_room,
};
