/* Connections to SQLite: opening them, and their cached statements. */
#include "store/sqlite/connection.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"

enum { MAX_CACHED_STATEMENTS = 128 };

struct statement {
    sqlite3_stmt *handle;
    char *sql; /* It is NULL if the cache had no room for the statement. */
    bool in_use;
};

struct connection {
    struct db db;
    sqlite3 *handle;
    struct statement cache[MAX_CACHED_STATEMENTS];
    size_t cached;
};

static const struct db_operations operations;

/* Connections */

sqlite3 *sqlite_handle(const struct db *db)
{
    return ((const struct connection *)db)->handle;
}

int sqlite_failure(const struct db *db, int status, struct error *err)
{
    bool is_latest = sqlite3_extended_errcode(sqlite_handle(db)) == status;
    const char *reason = is_latest ? sqlite3_errmsg(sqlite_handle(db)) : sqlite3_errstr(status);
    if (status == SQLITE_CONSTRAINT_UNIQUE || status == SQLITE_CONSTRAINT_PRIMARYKEY)
        return as_failure(error_set(err, ERROR_CONFLICT, EEXIST, NULL, "%s", reason));

    switch (status & 0xFF) {
    case SQLITE_FULL:
        return as_failure(
            error_set(err, ERROR_UNAVAILABLE, ENOSPC, NULL, "the data directory's disk is full"));
    case SQLITE_IOERR:
    case SQLITE_READONLY:
    case SQLITE_CANTOPEN:
        return as_failure(error_set(err, ERROR_UNAVAILABLE, EIO, NULL,
                                    "the data directory's disk is full or failing: %s", reason));
    case SQLITE_BUSY:
        return as_failure(error_set(err, ERROR_UNAVAILABLE, EBUSY, NULL,
                                    "another process keeps the database locked"));
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        return fail(err, EBADMSG, "the database is damaged: %s", reason);
    default:
        return fail(err, EINVAL, "database: %s", reason);
    }
}

int sqlite_connect(const char *path, struct db **ret, struct error *err)
{
    /* Debian's SQLite would read a relative path that starts with "file:" as a URI. */
    auto_free char *plain_path = xformat("%s%s", path[0] == '/' ? "" : "./", path);
    struct connection *connection = NEW(struct connection);
    connection->db.operations = &operations;
    auto_disconnect struct db *db = &connection->db;
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_EXRESCODE;
    if (sqlite3_open_v2(plain_path, &connection->handle, flags, NULL) != SQLITE_OK)
        return fail(err, sqlite3_system_errno(sqlite_handle(db)), "cannot open %s: %m", path);
    (void)sqlite3_busy_timeout(sqlite_handle(db), BUSY_TIMEOUT_MS);
    *ret = TAKE(db);
    return 0;
}

static void disconnect(struct db *db)
{
    struct connection *connection = (struct connection *)db;
    for (size_t i = 0; i < connection->cached; i++) {
        (void)sqlite3_finalize(connection->cache[i].handle);
        free(connection->cache[i].sql);
    }
    (void)sqlite3_close(connection->handle);
    free(connection);
}

int sqlite_script(struct db *db, const char *sql, struct error *err)
{
    int status = sqlite3_exec(sqlite_handle(db), sql, NULL, NULL, NULL);
    return status == SQLITE_OK ? 0 : sqlite_failure(db, status, err);
}

int sqlite_transact(struct db *db, db_change *body, void *argument, struct error *err)
{
    /* A deferred transaction that reads first can fail at once, whatever the busy timeout. */
    int r = db_run(db, err, "BEGIN IMMEDIATE");
    if (r < 0)
        return r;
    int result = body(db, argument, err);
    r = result < 0 ? result : db_run(db, err, "COMMIT");
    /* After some failures SQLite has rolled back by itself. */
    if (r < 0 && !sqlite3_get_autocommit(sqlite_handle(db)))
        (void)sqlite3_exec(sqlite_handle(db), "ROLLBACK", NULL, NULL, NULL);
    return r < 0 ? r : result;
}

/* Statements, their parameters and their columns */

static int bind_json(sqlite3_stmt *handle, int position, const json_t *value)
{
    struct buffer text = {0};
    json_add_to(&text, value, 0);
    return sqlite3_bind_text64(handle, position, text.data, text.size, free, SQLITE_UTF8);
}

static int bind_value(sqlite3_stmt *handle, int position, const struct sql_value *value)
{
    switch (value->type) {
    case SQL_INTEGER:
        return sqlite3_bind_int64(handle, position, value->integer);
    case SQL_TEXT:
    case SQL_PAYLOAD_NAME:
        return sqlite3_bind_text64(handle, position, value->bytes.data, value->bytes.size,
                                   SQLITE_STATIC, SQLITE_UTF8);
    case SQL_BLOB:
    case SQL_PAYLOAD:
        return sqlite3_bind_blob64(handle, position, value->bytes.data, value->bytes.size,
                                   SQLITE_STATIC);
    case SQL_JSON:
        return value->json ? bind_json(handle, position, value->json)
                           : sqlite3_bind_null(handle, position);
    default:
        return sqlite3_bind_null(handle, position);
    }
}

static int bind_values(sqlite3_stmt *handle, struct sql_values values)
{
    if (values.count != (size_t)sqlite3_bind_parameter_count(handle))
        return SQLITE_RANGE;
    int status = SQLITE_OK;
    for (size_t i = 0; i < values.count && status == SQLITE_OK; i++)
        status = bind_value(handle, (int)i + 1, &values.items[i]);
    return status;
}

static int find_or_prepare(struct connection *connection, const char *sql, struct statement **ret)
{
    for (size_t i = 0; i < connection->cached; i++) {
        if (!connection->cache[i].in_use && !strcmp(connection->cache[i].sql, sql)) {
            *ret = &connection->cache[i];
            return SQLITE_OK;
        }
    }

    sqlite3_stmt *handle = NULL;
    int status =
        sqlite3_prepare_v3(connection->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, &handle, NULL);
    if (status != SQLITE_OK)
        return status;
    bool has_room = connection->cached < MAX_CACHED_STATEMENTS;
    *ret = has_room ? &connection->cache[connection->cached++] : NEW(struct statement);
    **ret = (struct statement){.handle = handle, .sql = has_room ? xstrdup(sql) : NULL};
    return SQLITE_OK;
}

/* The rows' cursor is their statement, and their status is SQLite's last result code. */
static struct rows query(struct db *db, const char *sql, struct sql_values values)
{
    struct statement *statement = NULL;
    int status = find_or_prepare((struct connection *)db, sql, &statement);
    if (status == SQLITE_OK) {
        statement->in_use = true;
        status = bind_values(statement->handle, values);
    }
    return (struct rows){db, statement, status};
}

static sqlite3_stmt *handle_of(const struct rows *rows)
{
    return ((const struct statement *)rows->cursor)->handle;
}

static bool may_have_more(const struct rows *rows)
{
    return rows->status == SQLITE_OK || rows->status == SQLITE_ROW;
}

static bool next_row(struct rows *rows)
{
    if (!may_have_more(rows))
        return false;
    rows->status = sqlite3_step(handle_of(rows));
    return rows->status == SQLITE_ROW;
}

static int check_rows(const struct rows *rows, struct error *err)
{
    if (may_have_more(rows) || rows->status == SQLITE_DONE)
        return 0;
    return sqlite_failure(rows->db, rows->status, err);
}

static void close_rows(struct rows *rows)
{
    struct statement *statement = rows->cursor;
    if (statement->sql) {
        (void)sqlite3_reset(statement->handle);
        (void)sqlite3_clear_bindings(statement->handle);
        statement->in_use = false;
    } else {
        (void)sqlite3_finalize(statement->handle);
        free(statement);
    }
}

static int run(struct db *db, struct error *err, const char *sql, struct sql_values values)
{
    /* sqlite3_changes() alone would repeat an earlier statement's count. */
    int64_t before = sqlite3_total_changes64(sqlite_handle(db));
    auto_rows struct rows rows = db_query_values(db, sql, values);
    while (rows_next(&rows)) {
    }
    int r = rows_check(&rows, err);
    if (r < 0)
        return r;
    return sqlite3_total_changes64(sqlite_handle(db)) == before
               ? 0
               : sqlite3_changes(sqlite_handle(db));
}

static bool column_is_null(const struct rows *rows, int column)
{
    return sqlite3_column_type(handle_of(rows), column) == SQLITE_NULL;
}

static int64_t column_integer(const struct rows *rows, int column)
{
    return sqlite3_column_int64(handle_of(rows), column);
}

static const char *column_text(const struct rows *rows, int column)
{
    return (const char *)sqlite3_column_text(handle_of(rows), column);
}

static struct bytes column_bytes(const struct rows *rows, int column)
{
    const char *data = sqlite3_column_blob(handle_of(rows), column);
    size_t size = (size_t)sqlite3_column_bytes(handle_of(rows), column);
    return data ? (struct bytes){data, size} : bytes_of("");
}

/* A payload's column has the type ANY, and holds a name as text. */
static struct sql_value column_payload(const struct rows *rows, int column)
{
    bool is_name = sqlite3_column_type(handle_of(rows), column) == SQLITE_TEXT;
    return (struct sql_value){is_name ? SQL_PAYLOAD_NAME : SQL_PAYLOAD,
                              .bytes = column_bytes(rows, column)};
}

static const struct db_operations operations = {
    .run = run,
    .send = run,
    .query = query,
    .query_page = query,
    .next = next_row,
    .check = check_rows,
    .close = close_rows,
    .is_null = column_is_null,
    .integer = column_integer,
    .text = column_text,
    .bytes = column_bytes,
    .payload = column_payload,
    .disconnect = disconnect,
};
