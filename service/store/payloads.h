/* Bytes of any size as one BLOB column. Up to 256 KiB they are in the column; past that it holds
 * the name of a file, since one large blob would hold up every commit.
 *
 *     auto_payload struct payload body = {0};
 *     r = payload_prepare(&body, bytes, err);      before the write, on the caller's thread
 *         payload_register(db, &body, id, err);    in the change, which binds sql_payload(&body)
 *     if (r >= 0)
 *         payload_keep(&body);                     after the commit; otherwise the file goes
 *
 * To delete: payloads_drop() in the change that deletes the rows, then payloads_collect().
 * In a STRICT table, the column's type is ANY. */
#pragma once

#include "base/ids.h"
#include "store/database.h"

enum { PAYLOAD_INLINE_MOST = 256 << 10 };

struct payload {
    struct bytes data;  /* borrowed; of a file, only the size is used after payload_prepare() */
    char name[ID_SIZE]; /* empty unless there is a file */
    bool is_kept;
};

int payload_prepare(struct payload *payload, struct bytes data, struct error *err);
struct sql_value sql_payload(const struct payload *payload);
/* Records that the file, if there is one, belongs to `holder`, such as a job's id. */
int payload_register(struct db *db, const struct payload *payload, const char *holder,
                     struct error *err);
void payload_keep(struct payload *payload);
/* Removes a file that was not kept. */
void payload_release(struct payload *payload);
#define auto_payload __attribute__((cleanup(payload_release)))

/* Appends the bytes. ERROR_NOT_FOUND if the row was deleted since it was read. */
int row_payload(const struct rows *rows, int column, struct buffer *out, struct error *err);
/* The same bytes as a descriptor to read; or a negative errno. */
int row_open_payload(const struct rows *rows, int column);

/* Marks every file of `holder` for removal. */
int payloads_drop(struct db *db, const char *holder, struct error *err);
/* Removes the marked files, unless a backup is running: then a later call does. It writes, so it is
 * not for use inside a change. */
int payloads_collect(struct error *err);

/* For store_open(): also removes the files that a crash left without a row. */
int payloads_start(int directory_fd, struct error *err);
void payloads_stop(void);
