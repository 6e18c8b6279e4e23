/* How the files of this directory reach the database. No other layer includes this.
 *
 *     static int insert_note(struct db *db, void *argument, struct error *err)
 *     {
 *         const struct note *note = argument;
 *         return db_run(db, err, "INSERT INTO notes VALUES (?, ?)", sql_text(note->id),
 *                       sql_blob(note->body));
 *     }
 *     r = db_write(insert_note, &note, err);
 *
 *     auto_reader struct db *db = db_reader();
 *     auto_rows struct rows rows = db_query(db, "SELECT body FROM notes");
 *     while (rows_next(&rows))
 *         use(row_bytes(&rows, 0));
 *     return rows_check(&rows, err);
 *
 * A full, failing or locked disk is ERROR_UNAVAILABLE, as is a database that is away. A broken
 * UNIQUE or PRIMARY KEY constraint is ERROR_CONFLICT with -EEXIST. A damaged database is -EBADMSG.
 */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "store/page.h"
#include "store/store.h"

/* A connection, used by one thread at a time. */
struct db;

/* Parameters */

/* Text and blobs are borrowed until the statement ends. */
struct sql_value {
    /* The last two are made by sql_payload(). Text and JSON are NULL if their pointer is. */
    enum {
        SQL_NULL,
        SQL_INTEGER,
        SQL_TEXT,
        SQL_BLOB,
        SQL_JSON,
        SQL_PAYLOAD,
        SQL_PAYLOAD_NAME
    } type;
    union {
        int64_t integer;
        struct bytes bytes;
        const json_t *json;
    };
};

struct sql_value sql_null(void);
struct sql_value sql_int(int64_t number);
/* NULL binds NULL. */
struct sql_value sql_text(const char *text);
struct sql_value sql_blob(struct bytes data);
/* Binds compact JSON text, or NULL for NULL. */
struct sql_value sql_json(const json_t *value);

struct sql_values {
    const struct sql_value *items;
    size_t count;
};

/* A leading dummy lets the list be empty. */
#define SQL_ARRAY(...) ((const struct sql_value[]){{0}, ##__VA_ARGS__})
#define SQL_VALUES(...)                              \
    ((struct sql_values){SQL_ARRAY(__VA_ARGS__) + 1, \
                         sizeof SQL_ARRAY(__VA_ARGS__) / sizeof(struct sql_value) - 1})

/* Statements: each is prepared once, and found again by its text. There must be exactly one value
 * for each parameter. */

/* Picks a statement's text, where one text cannot serve both back ends. */
#define SQL_FOR(sqlite, postgresql) (store_is_shared() ? (postgresql) : (sqlite))

/* PostgreSQL plans a statement that starts with this afresh for each set of values. */
#define SQL_PLAN_EACH_TIME "/* plan each time */ "

struct rows {
    struct db *db;
    /* These are the back end's own. */
    void *cursor;
    int status;
};

/* Runs a statement to its end. Returns how many rows it inserted, updated or deleted. */
int db_run_values(struct db *db, struct error *err, const char *sql, struct sql_values values);
#define db_run(db, err, sql, ...) db_run_values(db, err, sql, SQL_VALUES(__VA_ARGS__))

/* Does the same inside a change that needs no count, and saves PostgreSQL a round trip. A failure
 * may then show only in a later statement, or in the commit. */
int db_send_values(struct db *db, struct error *err, const char *sql, struct sql_values values);
#define db_send(db, err, sql, ...) db_send_values(db, err, sql, SQL_VALUES(__VA_ARGS__))

/* Gives the first column of the first row, or 0 if there is no row or the column is NULL. */
int db_integer_values(struct db *db, int64_t *ret, struct error *err, const char *sql,
                      struct sql_values values);
#define db_integer(db, ret, err, sql, ...) \
    db_integer_values(db, ret, err, sql, SQL_VALUES(__VA_ARGS__))

/* A failure shows as no more rows, and then in rows_check(). PostgreSQL sends all rows at once. */
struct rows db_query_values(struct db *db, const char *sql, struct sql_values values);
#define db_query(db, sql, ...) db_query_values(db, sql, SQL_VALUES(__VA_ARGS__))

bool rows_next(struct rows *rows);
int rows_check(const struct rows *rows, struct error *err);
void rows_close(struct rows *rows);
#define auto_rows __attribute__((cleanup(rows_close)))

/* Columns count from 0. Text and bytes last until the next row. */
bool row_is_null(const struct rows *rows, int column);
int64_t row_int(const struct rows *rows, int column);
/* Returns NULL if the column is NULL. */
const char *row_text(const struct rows *rows, int column);
/* Returns the bytes of text or a blob. They are empty if the column is NULL. */
struct bytes row_bytes(const struct rows *rows, int column);
/* Returns a new reference, or NULL if the column is NULL or is not JSON. */
json_t *row_json(const struct rows *rows, int column);

/* Reading */

/* Borrows one of a few connections, waiting for it if need be, so hold it briefly. A thread that
 * has one gets the same again. On PostgreSQL it can also run a write of one statement, which
 * commits by itself, waits for no other write, and may be repeated if its answer is lost. */
struct db *db_reader(void);
/* Makes the statements that are open together see one snapshot, as they always do on SQLite. */
void db_hold_snapshot(struct db *db);
void db_release(struct db **db);
#define auto_reader __attribute__((cleanup(db_release)))

/* Writing */

/* One atomic change; a negative result undoes it. It runs inside a transaction, on whichever thread
 * leads the commit, and AGAIN if another write of its group fails, or after a deadlock or a broken
 * connection. So it reads and writes through `db` alone, takes no lock, and sets its outputs afresh
 * each time. */
typedef int db_change(struct db *db, void *argument, struct error *err);

/* Returns the change's result once it is committed. Writes apply in the order of their calls. If
 * PostgreSQL is away it fails with -ENOTCONN, or with -EINPROGRESS if it went during the commit and
 * stayed away, so that the change may have been stored. */
int db_write(db_change *change, void *argument, struct error *err);
/* The same, and no other replica's change under that `lock` (or NULL) overlaps with it. A change
 * must not take an owner's lock by itself: its group may hold another's, and so deadlock. */
int db_write_locked(const char *lock, db_change *change, void *argument, struct error *err);
/* Returns at once. The change goes with the next commit, or within some tens of milliseconds, and
 * a failure is logged. While PostgreSQL is away, the change is kept for its return. In the end
 * `release` (or NULL) gets the argument; it must not write. */
void db_write_later(db_change *change, void *argument, void (*release)(void *argument));
/* Waits for every earlier db_write_later(), and costs almost nothing if there is none. Call it
 * before db_reader(). */
void db_flush(void);

/* Paging, by a positive integer key that grows with time:
 *
 *     SELECT key, … WHERE key < :before ORDER BY key DESC LIMIT :page.limit + 1 */

/* This is db_query() for a reader, but PostgreSQL sends the rows a few at a time, since a page of
 * large items ends early. One can be open at a time. */
struct rows db_query_page_values(struct db *db, const char *sql, struct sql_values values);
#define db_query_page(db, sql, ...) db_query_page_values(db, sql, SQL_VALUES(__VA_ARGS__))

/* Gives the key that the page's rows are below. */
int page_before(const struct page *page, int64_t *ret, struct error *err);
/* Makes {"items", "next"} from rows whose column 0 is the key. `item` returns a new reference. */
int page_collect(const struct page *page, struct rows *rows,
                 json_t *(*item)(const struct rows *rows, void *context), void *context,
                 json_t **ret, struct error *err);
/* Returns the "next" that follows the item with this key, for a list that is built by hand. */
json_t *page_cursor(int64_t key);
