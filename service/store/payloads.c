/* A file is complete before its row commits, never changes, and is removed only after the row has
 * lost its holder. A backup holds a shared lock on the directory, and nothing that it may need is
 * removed meanwhile. */
#include "store/payloads.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "base/strings.h"
#include "store/layout.h"
#include "store/upkeep.h"

static int payloads_fd = -1;

static int write_file(const char *name, struct bytes data)
{
    auto_close int fd =
        openat(payloads_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE_MODE);
    int r = fd < 0 ? -errno : write_all(fd, data);
    /* Or a power cut could leave a row whose file is empty. */
    return r >= 0 && fdatasync(fd) < 0 ? -errno : r;
}

int payload_prepare(struct payload *payload, struct bytes data, struct error *err)
{
    *payload = (struct payload){.data = data};
    if (data.size <= PAYLOAD_INLINE_MOST)
        return 0;
    new_id("payload", payload->name);
    int r = write_file(payload->name, data);
    if (r >= 0)
        return 0;
    payload_release(payload);
    r = error_set(err, ERROR_UNAVAILABLE, -r, NULL, "cannot write to the data directory: %m");
    upkeep_note_disk_failure(err);
    return as_failure(r);
}

struct sql_value sql_payload(const struct payload *payload)
{
    return payload->name[0] ? sql_text(payload->name) : sql_blob(payload->data);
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

void payload_release(struct payload *payload)
{
    if (payload->name[0] && !payload->is_kept)
        (void)unlinkat(payloads_fd, payload->name, 0);
    payload->name[0] = '\0';
}

int row_payload(const struct rows *rows, int column, struct buffer *out, struct error *err)
{
    if (!row_is_text(rows, column)) {
        struct bytes data = row_bytes(rows, column);
        buffer_add(out, data.data, data.size);
        return 0;
    }
    int r = read_file_at(payloads_fd, row_text(rows, column), SIZE_MAX, out);
    if (r == -ENOENT)
        return refuse(err, ERROR_NOT_FOUND, "it is no longer kept");
    return r < 0 ? fail(err, -r, "cannot read %s: %m", row_text(rows, column)) : 0;
}

int row_open_payload(const struct rows *rows, int column)
{
    if (!row_is_text(rows, column))
        return sealed_file("download", row_bytes(rows, column));
    int fd = openat(payloads_fd, row_text(rows, column), O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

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

/* A descriptor that keeps backups out while it is open, or -1 if one is running. */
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
    auto_close int fd = openat(payloads_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory)
        return fail(err, errno, "cannot list " PAYLOADS_DIRECTORY ": %m");
    (void)take_fd(&fd);
    int r = 0;
    for (const struct dirent *entry; r >= 0 && (entry = readdir(directory));)
        if (entry->d_name[0] != '.')
            r = remove_if_unknown(entry->d_name, err);
    (void)closedir(directory);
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
