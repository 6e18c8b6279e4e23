/* Pieces are written, read and removed a statement at a time on the pool's connections, so a large
 * payload holds up neither the commits nor the other reads. Until the commit that gives it its real
 * holder, a payload is held by "upload". */
#include "store/postgresql/payload_pieces.h"

#include <fcntl.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/io.h"
#include "store/checksums.h"
#include "store/postgresql/monitor.h"

enum { PIECES_PER_READ = 4 };

/* These writes wait for no flush. The commit that gives the holder flushes them too, and checks
 * that no crash has lost any. */
#define WITHOUT_FLUSH "set_config('synchronous_commit', 'off', true) IS NOT NULL"

/* Writing */

static int write_piece(const char *name, struct bytes data, size_t position, struct error *err)
{
    struct bytes piece = bytes_after(data, position * BLOCK_BYTES);
    piece.size = MIN(piece.size, BLOCK_BYTES);
    auto_reader struct db *db = db_reader();
    return db_run(
        db, err,
        "WITH upload AS (INSERT INTO payloads (name, holder, size) VALUES (?1, 'upload', ?2)"
        " ON CONFLICT (name) DO UPDATE SET written_at = now())"
        " INSERT INTO payload_pieces SELECT ?1, ?3, ?4 WHERE " WITHOUT_FLUSH
        " ON CONFLICT DO NOTHING",
        sql_text(name), sql_int((int64_t)data.size), sql_int((int64_t)position), sql_blob(piece));
}

static int write_pieces(const char *name, struct bytes data, struct error *err)
{
    int r = 0;
    for (size_t i = 0; i < howmany(data.size, BLOCK_BYTES) && r >= 0; i++)
        r = write_piece(name, data, i, err);
    monitor_note_write(r, err);
    return r < 0 ? r : 0;
}

static int hold_pieces(struct db *db, const char *name, size_t size, const char *holder,
                       struct error *err)
{
    int r = db_run(db, err,
                   "UPDATE payloads SET holder = ?2 WHERE name = ?1 AND holder = 'upload'"
                   " AND (SELECT count(*) FROM payload_pieces WHERE name = ?1) = ?3",
                   sql_text(name), sql_text(holder), sql_int((int64_t)howmany(size, BLOCK_BYTES)));
    if (r == 0)
        return as_failure(
            error_set(err, ERROR_UNAVAILABLE, EAGAIN, NULL,
                      "the database was interrupted while a large value was being stored"));
    return r;
}

/* It keeps its holder if a commit that seemed to fail took effect after all. */
static int drop_upload(struct db *db, void *name, struct error *err)
{
    return db_send(db, err,
                   "UPDATE payloads SET holder = NULL WHERE name = ? AND holder = 'upload'",
                   sql_text(name));
}

static void discard_pieces(const char *name)
{
    db_write_later(drop_upload, xstrdup(name), free);
}

/* The server does not tell how much room it has. */
static bool has_room(__attribute__((unused)) size_t bytes)
{
    return monitor_finds_writable();
}

/* Reading */

static int fail_as_missing(const char *name, struct error *err)
{
    return fail(err, ENOENT, "the database's %s is missing", name);
}

static int count_pieces(const char *name, size_t *ret, struct error *err)
{
    int64_t size = 0;
    auto_reader struct db *db = db_reader();
    int r = db_integer(db, &size, err, "SELECT size FROM payloads WHERE name = ?", sql_text(name));
    if (r < 0 || !size)
        return r < 0 ? r : fail_as_missing(name, err);
    *ret = howmany((size_t)size, BLOCK_BYTES);
    return 0;
}

/* Appends a few pieces, from number `first` on, and none from `end` on. */
static int read_some(const char *name, size_t first, size_t end, struct buffer *out,
                     struct error *err)
{
    end = MIN(end, first + PIECES_PER_READ);
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db,
                 "SELECT data FROM payload_pieces WHERE name = ? AND position >= ? AND position < "
                 "? ORDER BY position",
                 sql_text(name), sql_int((int64_t)first), sql_int((int64_t)end));
    for (; rows_next(&rows); first++) {
        struct bytes piece = row_bytes(&rows, 0);
        buffer_add(out, piece.data, piece.size);
    }
    int r = rows_check(&rows, err);
    return r < 0 || first == end ? r : fail_as_missing(name, err);
}

static int read_pieces(const char *name, struct buffer *out, struct error *err)
{
    size_t count = 0;
    int r = count_pieces(name, &count, err);
    (void)buffer_reserve(out, count * BLOCK_BYTES);
    for (size_t i = 0; i < count && r >= 0; i += PIECES_PER_READ)
        r = read_some(name, i, count, out, err);
    return r;
}

static int fail_to_copy(int errnum, struct error *err)
{
    return as_failure(error_set(err, ERROR_UNAVAILABLE, EIO, NULL,
                                "cannot copy it to the data directory: %s", strerror(errnum)));
}

/* The copy is a file without a name in the data directory, with a hole before the first piece. */
static int open_pieces(const char *name, size_t first, size_t end, struct error *err)
{
    size_t count = 0;
    int r = count_pieces(name, &count, err);
    if (r < 0)
        return r;
    end = MIN(end, count);
    first = MIN(first, end);
    auto_free char *path = xformat("%s/download-XXXXXX", config.data_dir);
    auto_close int fd = mkostemp(path, O_CLOEXEC);
    off_t start = (off_t)(first * BLOCK_BYTES);
    if (fd < 0 || unlink(path) < 0 || ftruncate(fd, start) < 0 || lseek(fd, start, SEEK_SET) < 0)
        return fail_to_copy(errno, err);
    auto_buffer struct buffer pieces = {0};
    for (size_t i = first; i < end; i += PIECES_PER_READ) {
        r = read_some(name, i, end, &pieces, err);
        if (r < 0)
            return r;
        r = write_all(fd, buffer_bytes(&pieces));
        if (r < 0)
            return fail_to_copy(-r, err);
        buffer_resize(&pieces, 0);
    }
    return lseek(fd, 0, SEEK_SET) < 0 ? fail_to_copy(errno, err) : take_fd(&fd);
}

/* Removing */

static int run_on_pool(const char *sql, struct error *err)
{
    auto_reader struct db *db = db_reader();
    return db_run(db, err, sql);
}

/* Replicas that collect at once skip each other's rows. */
static int collect_pieces(struct error *err)
{
    int r = 0;
    do
        r = run_on_pool("DELETE FROM payload_pieces WHERE (name, position) IN ("
                        " SELECT name, position FROM payload_pieces WHERE name = ANY (ARRAY("
                        "  SELECT name FROM payloads WHERE holder IS NULL))"
                        " LIMIT 64 FOR UPDATE SKIP LOCKED) AND " WITHOUT_FLUSH,
                        err);
    while (r > 0);
    if (r >= 0)
        r = run_on_pool(
            "DELETE FROM payloads WHERE name IN (SELECT name FROM payloads WHERE holder IS NULL"
            " AND NOT EXISTS (SELECT 1 FROM payload_pieces WHERE name = payloads.name)"
            " FOR UPDATE SKIP LOCKED)",
            err);
    return r < 0 ? r : 0;
}

/* Each piece renews the time, and the commit follows the last within seconds. */
int payload_pieces_remove_abandoned(struct error *err)
{
    int r = run_on_pool("UPDATE payloads SET holder = NULL WHERE holder = 'upload'"
                        " AND written_at < now() - interval '1 hour'",
                        err);
    return r < 0 ? r : collect_pieces(err);
}

const struct payload_storage payload_pieces = {
    .column_place = "the database",
    .name_prefix = "the database's ",
    .write = write_pieces,
    .hold = hold_pieces,
    .discard = discard_pieces,
    .read = read_pieces,
    .open = open_pieces,
    .collect = collect_pieces,
    .has_room = has_room,
};
