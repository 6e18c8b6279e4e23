/* A payload is bytes of any size, kept in one column. Up to 256 KiB the column holds the bytes.
 * Past that it holds the name of a file, since one large blob would hold up every commit. With
 * PostgreSQL that "file" is a series of rows. A second column holds the payload's checksums, which
 * every read verifies.
 *
 *     auto_payload struct payload body = {0};
 *     r = payload_prepare(&body, bytes, err);    Before the write, on the caller's thread.
 *         payload_register(db, &body, id, err);  In the change, which also binds sql_payload(&body)
 *                                                and sql_checksums(&body).
 *     if (r >= 0)
 *         payload_keep(&body);                   After the commit. Otherwise the file is removed.
 *
 * To delete, call payloads_drop() in the change that deletes the rows, then payloads_collect().
 * The payload's column has the type ANY in SQLite, and bytea in PostgreSQL. */
#pragma once

#include "base/ids.h"
#include "store/database.h"

enum { MAX_INLINE_PAYLOAD_BYTES = 256 << 10 };

/* Writing */

struct payload {
    struct bytes data; /* It is borrowed. Once it is in a file, only its size is used. */
    struct buffer checksums;
    char name[ID_SIZE]; /* It is empty unless there is a file. */
    bool is_kept;
};

int payload_prepare(struct payload *payload, struct bytes data, struct error *err);
struct sql_value sql_payload(const struct payload *payload);
struct sql_value sql_checksums(const struct payload *payload);
/* Records that the file, if there is one, belongs to `holder`, such as "job 17". */
int payload_register(struct db *db, const struct payload *payload, const char *holder,
                     struct error *err);
void payload_keep(struct payload *payload);
/* Whether that many more bytes would leave enough of the disk for the database to go on. */
bool payloads_have_room(size_t bytes);
/* Frees the payload, and removes its file unless that was kept. */
void payload_release(struct payload *payload);
#define auto_payload __attribute__((cleanup(payload_release)))

/* Reading. These return -EBADMSG for bytes that are not the ones stored, and -ENOENT for a missing
 * file, which may only mean that its row was deleted after it was read. */

/* A payload as its row gives it. It outlives the row, so that a large file can be read without
 * keeping a connection from others. */
struct stored_payload {
    char *name; /* It is NULL if the bytes were in the column, and are now in `data`. */
    struct buffer data, checksums;
    bool has_checksums;
};

/* The payload is in `column`, and its checksums are in the next. */
struct stored_payload row_payload(const struct rows *rows, int column);
void stored_payload_free(struct stored_payload *payload);
#define auto_stored_payload __attribute__((cleanup(stored_payload_free)))

/* Fills `out`, which must be empty. The payload cannot be read a second time. */
int payload_read(struct stored_payload *payload, struct buffer *out, struct error *err);
/* Verifies `size` bytes from `offset`, and returns a descriptor of a file that has them at that
 * offset. */
int payload_open(const struct stored_payload *payload, size_t offset, size_t size,
                 struct error *err);

/* Removing */

/* Marks every file of `holder` for removal. */
int payloads_drop(struct db *db, const char *holder, struct error *err);
/* Removes the marked files, unless a backup is running, in which case a later call does. It writes,
 * so it must not be called inside a change. */
int payloads_collect(struct error *err);
