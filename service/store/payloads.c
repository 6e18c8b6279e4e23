/* A file is complete before its row commits, never changes, and is removed only after the row has
 * lost its holder. A backup holds a shared lock on the directory, and nothing that it may need is
 * removed meanwhile. */
#include "store/payloads.h"

#include <endian.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "base/strings.h"
#include "store/layout.h"
#include "store/writer.h"

/* There is a checksum for each block, so that downloading one of a job's many files does not mean
 * reading them all. */
enum { BLOCK_BYTES = 256 << 10, CHECKSUM_BYTES = sizeof(uint32_t) };

enum { RESERVE_BYTES = 64 << 20 };

static int payloads_fd = -1;

/* Checksums */

static void add_checksums(struct buffer *out, struct bytes data)
{
    for (size_t at = 0; at < data.size; at += BLOCK_BYTES) {
        uint32_t sum = htole32(
            (uint32_t)crc32_z(0, (const Bytef *)data.data + at, MIN(BLOCK_BYTES, data.size - at)));
        buffer_add(out, &sum, sizeof sum);
    }
}

/* Adds those of the blocks from number `first` up to `end`, or up to the end of the file. */
static int add_file_checksums(struct buffer *out, int fd, size_t first, size_t end)
{
    auto_free char *block = xrealloc(NULL, BLOCK_BYTES, 1);
    for (size_t i = first; i < end; i++) {
        ssize_t got = TEMP_FAILURE_RETRY(pread(fd, block, BLOCK_BYTES, (off_t)(i * BLOCK_BYTES)));
        if (got <= 0)
            return got ? -errno : 0;
        add_checksums(out, (struct bytes){block, (size_t)got});
    }
    return 0;
}

/* Writing */

static int write_file(const char *name, struct bytes data)
{
    auto_close int fd = create_private_file(payloads_fd, name);
    int r = fd < 0 ? fd : write_all(fd, data);
    /* Without the sync, a power cut could leave a row whose file is empty. */
    return r >= 0 && fdatasync(fd) < 0 ? -errno : r;
}

int payload_prepare(struct payload *payload, struct bytes data, struct error *err)
{
    *payload = (struct payload){.data = data};
    add_checksums(&payload->checksums, data);
    if (data.size <= MAX_INLINE_PAYLOAD_BYTES)
        return 0;
    new_id("payload", payload->name);
    int r = write_file(payload->name, data);
    if (r >= 0)
        return 0;
    payload_release(payload);
    r = error_set(err, ERROR_UNAVAILABLE, -r, NULL, "cannot write to the data directory: %m");
    writer_note_disk_failure(err);
    return as_failure(r);
}

struct sql_value sql_payload(const struct payload *payload)
{
    return payload->name[0] ? sql_text(payload->name) : sql_blob(payload->data);
}

struct sql_value sql_checksums(const struct payload *payload)
{
    return sql_blob(buffer_bytes(&payload->checksums));
}

int payload_register(struct db *db, const struct payload *payload, const char *holder,
                     struct error *err)
{
    if (!payload->name[0])
        return 0;
    return db_run(db, err, "INSERT INTO payloads (name, holder, size) VALUES (?, ?, ?)",
                  sql_text(payload->name), sql_text(holder), sql_int((int64_t)payload->data.size));
}

void payload_keep(struct payload *payload)
{
    payload->is_kept = true;
}

bool payloads_have_room(size_t bytes)
{
    struct statvfs disk;
    if (fstatvfs(payloads_fd, &disk) < 0 || !disk.f_blocks)
        return true;
    uint64_t reserve = MIN((uint64_t)disk.f_blocks * disk.f_frsize / 8, RESERVE_BYTES);
    return (uint64_t)disk.f_bavail * disk.f_frsize >= reserve + bytes;
}

void payloads_sync(void)
{
    (void)fsync(payloads_fd);
}

void payload_release(struct payload *payload)
{
    if (payload->name[0] && !payload->is_kept)
        (void)unlinkat(payloads_fd, payload->name, 0);
    payload->name[0] = '\0';
    buffer_free(&payload->checksums);
}

/* Reading */

struct stored_payload row_payload(const struct rows *rows, int column)
{
    struct stored_payload payload = {.has_checksums = !row_is_null(rows, column + 1)};
    if (row_is_text(rows, column)) {
        payload.name = xstrdup(row_text(rows, column));
    } else {
        struct bytes data = row_bytes(rows, column);
        buffer_add(&payload.data, data.data, data.size);
    }
    struct bytes checksums = row_bytes(rows, column + 1);
    buffer_add(&payload.checksums, checksums.data, checksums.size);
    return payload;
}

void stored_payload_free(struct stored_payload *payload)
{
    free(TAKE(payload->name));
    buffer_free(&payload->data);
    buffer_free(&payload->checksums);
}

/* `errnum` is EBADMSG for a failed verification. */
static int fail_to_read(const struct stored_payload *payload, int errnum, struct error *err)
{
    if (!payload->name && errnum == EBADMSG)
        return fail(err, errnum, "its copy in " DATABASE_FILE " is damaged");
    if (!payload->name)
        return fail(err, errnum, "cannot copy it from " DATABASE_FILE ": %m");
    if (errnum == EBADMSG || errnum == ENOENT)
        return fail(err, errnum, PAYLOADS_DIRECTORY "/%s is %s", payload->name,
                    errnum == ENOENT ? "missing" : "damaged");
    return fail(err, errnum, "cannot read " PAYLOADS_DIRECTORY "/%s: %m", payload->name);
}

static int verify_bytes(const struct stored_payload *payload, const struct buffer *data)
{
    if (!payload->has_checksums)
        return 0;
    auto_buffer struct buffer actual = {0};
    add_checksums(&actual, buffer_bytes(data));
    return bytes_equal(buffer_bytes(&actual), buffer_bytes(&payload->checksums)) ? 0 : -EBADMSG;
}

/* Verifies the blocks from number `first` up to `end`. Either may lie past the last block. */
static int verify_blocks(const struct stored_payload *payload, int fd, size_t first, size_t end)
{
    if (!payload->has_checksums)
        return 0;
    struct bytes all = buffer_bytes(&payload->checksums);
    struct bytes expected = bytes_after(all, MIN(first * CHECKSUM_BYTES, all.size));
    expected.size = MIN(expected.size, (end - first) * CHECKSUM_BYTES);
    auto_buffer struct buffer actual = {0};
    int r = add_file_checksums(&actual, fd, first, end);
    return r < 0 || bytes_equal(buffer_bytes(&actual), expected) ? r : -EBADMSG;
}

/* Returns a descriptor, or a negative errno. */
static int open_file(int files_fd, const char *name, size_t *ret_size)
{
    struct stat status;
    auto_close int fd = openat(files_fd, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return as_failure(-errno);
    *ret_size = (size_t)status.st_size;
    return take_fd(&fd);
}

int payload_read(struct stored_payload *payload, struct buffer *out, struct error *err)
{
    int r = payload->name ? read_file_at(payloads_fd, payload->name, SIZE_MAX, &payload->data) : 0;
    if (r >= 0)
        r = verify_bytes(payload, &payload->data);
    if (r < 0)
        return fail_to_read(payload, -r, err);
    *out = payload->data;
    payload->data = (struct buffer){0};
    return 0;
}

int payload_open(const struct stored_payload *payload, size_t offset, size_t size,
                 struct error *err)
{
    size_t total = payload->data.size;
    auto_close int fd = payload->name ? open_file(payloads_fd, payload->name, &total)
                                      : sealed_file("download", buffer_bytes(&payload->data));
    int r = fd;
    if (r >= 0 && offset + size > total)
        r = -EBADMSG;
    if (r >= 0)
        r = verify_blocks(payload, fd, offset / BLOCK_BYTES, howmany(offset + size, BLOCK_BYTES));
    return r < 0 ? fail_to_read(payload, -r, err) : take_fd(&fd);
}

int payload_verify(const struct stored_payload *payload, int files_fd, struct error *err)
{
    size_t size = 0;
    auto_close int fd = payload->name ? open_file(files_fd, payload->name, &size) : -1;
    /* Asking for one block more than there should be also finds a file that has grown. */
    size_t end = payload->checksums.size / CHECKSUM_BYTES + 1;
    int r = payload->name ? fd : verify_bytes(payload, &payload->data);
    if (fd >= 0)
        r = verify_blocks(payload, fd, 0, end);
    return r < 0 ? fail_to_read(payload, -r, err) : 0;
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
    size_t size = 0;
    auto_close int fd = open_file(payloads_fd, payload->name, &size);
    payload->has_checksums = r >= 0 && fd >= 0 && size == (size_t)expected &&
                             add_file_checksums(&payload->checksums, fd, 0, SIZE_MAX) >= 0;
    return r;
}

/* Removing */

int payloads_drop(struct db *db, const char *holder, struct error *err)
{
    return db_run(db, err, "UPDATE payloads SET holder = NULL WHERE holder = ?", sql_text(holder));
}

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

int payloads_collect(struct error *err)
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

int payloads_start(int directory_fd, struct error *err)
{
    if (mkdirat(directory_fd, PAYLOADS_DIRECTORY, PRIVATE_DIRECTORY_MODE) < 0 && errno != EEXIST)
        return fail(err, errno, "cannot create " PAYLOADS_DIRECTORY ": %m");
    payloads_fd = openat(directory_fd, PAYLOADS_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (payloads_fd < 0)
        return fail(err, errno, "cannot open " PAYLOADS_DIRECTORY ": %m");
    int r = remove_orphans(err);
    /* A full disk must not stop the start. */
    if (r >= 0 && payloads_collect(err) < 0)
        log_warning("cannot tidy the payload files: %s", err->message);
    return r;
}

void payloads_stop(void)
{
    close_fd(&payloads_fd);
}
