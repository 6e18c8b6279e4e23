/* Connections to SQLite: opening them, their cached statements, and the pool of readers. */
#include "store/connection.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"

/* Connections */

int db_failure(const struct db *db, int status, struct error *err)
{
    bool is_latest = sqlite3_extended_errcode(db->handle) == status;
    const char *reason = is_latest ? sqlite3_errmsg(db->handle) : sqlite3_errstr(status);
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

int db_connect(const char *path, struct db **ret, struct error *err)
{
    /* Debian's SQLite would read a relative path that starts with "file:" as a URI. */
    auto_free char *plain_path = xformat("%s%s", path[0] == '/' ? "" : "./", path);
    auto_disconnect struct db *db = NEW(struct db);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_EXRESCODE;
    if (sqlite3_open_v2(plain_path, &db->handle, flags, NULL) != SQLITE_OK)
        return fail(err, sqlite3_system_errno(db->handle), "cannot open %s: %m", path);
    (void)sqlite3_busy_timeout(db->handle, BUSY_TIMEOUT_MS);
    *ret = TAKE(db);
    return 0;
}

void db_disconnect(struct db **db)
{
    if (!*db)
        return;
    for (size_t i = 0; i < (*db)->cached; i++) {
        (void)sqlite3_finalize((*db)->cache[i].handle);
        free((*db)->cache[i].sql);
    }
    (void)sqlite3_close((*db)->handle);
    free(TAKE(*db));
}

int db_script(struct db *db, const char *sql, struct error *err)
{
    int status = sqlite3_exec(db->handle, sql, NULL, NULL, NULL);
    return status == SQLITE_OK ? 0 : db_failure(db, status, err);
}

int db_transact(struct db *db, db_change *body, void *argument, struct error *err)
{
    /* A deferred transaction that reads first can fail at once, whatever the busy timeout. */
    int r = db_run(db, err, "BEGIN IMMEDIATE");
    if (r < 0)
        return r;
    int result = body(db, argument, err);
    r = result < 0 ? result : db_run(db, err, "COMMIT");
    /* After some failures SQLite has rolled back by itself. */
    if (r < 0 && !sqlite3_get_autocommit(db->handle))
        (void)sqlite3_exec(db->handle, "ROLLBACK", NULL, NULL, NULL);
    return r < 0 ? r : result;
}

/* Statements, their parameters and their columns */

struct sql_value sql_null(void)
{
    return (struct sql_value){.type = SQL_NULL};
}

struct sql_value sql_int(int64_t number)
{
    return (struct sql_value){.type = SQL_INTEGER, .integer = number};
}

struct sql_value sql_text(const char *text)
{
    return text ? (struct sql_value){.type = SQL_TEXT, .bytes = bytes_of(text)} : sql_null();
}

struct sql_value sql_blob(struct bytes data)
{
    /* SQLite takes a NULL pointer for NULL, not for an empty blob. */
    return (struct sql_value){.type = SQL_BLOB, .bytes = data.size ? data : bytes_of("")};
}

struct sql_value sql_json(const json_t *value)
{
    return value ? (struct sql_value){.type = SQL_JSON, .json = value} : sql_null();
}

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
        return sqlite3_bind_text64(handle, position, value->bytes.data, value->bytes.size,
                                   SQLITE_STATIC, SQLITE_UTF8);
    case SQL_BLOB:
        return sqlite3_bind_blob64(handle, position, value->bytes.data, value->bytes.size,
                                   SQLITE_STATIC);
    case SQL_JSON:
        return bind_json(handle, position, value->json);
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

static int find_or_prepare(struct db *db, const char *sql, struct statement **ret)
{
    for (size_t i = 0; i < db->cached; i++) {
        if (!db->cache[i].in_use && !strcmp(db->cache[i].sql, sql)) {
            *ret = &db->cache[i];
            return SQLITE_OK;
        }
    }

    sqlite3_stmt *handle = NULL;
    int status = sqlite3_prepare_v3(db->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, &handle, NULL);
    if (status != SQLITE_OK)
        return status;
    bool has_room = db->cached < MAX_CACHED_STATEMENTS;
    *ret = has_room ? &db->cache[db->cached++] : NEW(struct statement);
    **ret = (struct statement){.handle = handle, .sql = has_room ? xstrdup(sql) : NULL};
    return SQLITE_OK;
}

struct rows db_query_values(struct db *db, const char *sql, struct sql_values values)
{
    struct rows rows = {.db = db};
    rows.status = find_or_prepare(db, sql, &rows.statement);
    if (rows.status == SQLITE_OK) {
        rows.statement->in_use = true;
        rows.status = bind_values(rows.statement->handle, values);
    }
    return rows;
}

static bool may_have_more(const struct rows *rows)
{
    return rows->status == SQLITE_OK || rows->status == SQLITE_ROW;
}

bool rows_next(struct rows *rows)
{
    if (!rows->statement || !may_have_more(rows))
        return false;
    rows->status = sqlite3_step(rows->statement->handle);
    return rows->status == SQLITE_ROW;
}

int rows_check(const struct rows *rows, struct error *err)
{
    if (may_have_more(rows) || rows->status == SQLITE_DONE)
        return 0;
    return db_failure(rows->db, rows->status, err);
}

void rows_close(struct rows *rows)
{
    struct statement *statement = TAKE(rows->statement);
    if (!statement)
        return;
    if (statement->sql) {
        (void)sqlite3_reset(statement->handle);
        (void)sqlite3_clear_bindings(statement->handle);
        statement->in_use = false;
    } else {
        (void)sqlite3_finalize(statement->handle);
        free(statement);
    }
}

int db_run_values(struct db *db, struct error *err, const char *sql, struct sql_values values)
{
    /* sqlite3_changes() alone would repeat an earlier statement's count. */
    int64_t before = sqlite3_total_changes64(db->handle);
    auto_rows struct rows rows = db_query_values(db, sql, values);
    while (rows_next(&rows)) {
    }
    int r = rows_check(&rows, err);
    if (r < 0)
        return r;
    return sqlite3_total_changes64(db->handle) == before ? 0 : sqlite3_changes(db->handle);
}

int db_integer_values(struct db *db, int64_t *ret, struct error *err, const char *sql,
                      struct sql_values values)
{
    auto_rows struct rows rows = db_query_values(db, sql, values);
    int64_t number = rows_next(&rows) ? row_int(&rows, 0) : 0;
    int r = rows_check(&rows, err);
    if (r >= 0)
        *ret = number;
    return r;
}

bool row_is_null(const struct rows *rows, int column)
{
    return sqlite3_column_type(rows->statement->handle, column) == SQLITE_NULL;
}

bool row_is_text(const struct rows *rows, int column)
{
    return sqlite3_column_type(rows->statement->handle, column) == SQLITE_TEXT;
}

int64_t row_int(const struct rows *rows, int column)
{
    return sqlite3_column_int64(rows->statement->handle, column);
}

const char *row_text(const struct rows *rows, int column)
{
    return (const char *)sqlite3_column_text(rows->statement->handle, column);
}

struct bytes row_bytes(const struct rows *rows, int column)
{
    const char *data = sqlite3_column_blob(rows->statement->handle, column);
    size_t size = (size_t)sqlite3_column_bytes(rows->statement->handle, column);
    return data ? (struct bytes){data, size} : bytes_of("");
}

json_t *row_json(const struct rows *rows, int column)
{
    struct bytes text = row_bytes(rows, column);
    return json_loadb(text.data, text.size, JSON_ALLOW_NUL | JSON_DECODE_ANY, NULL);
}

/* The pool of reading connections */

enum { READERS = 4 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t returned = PTHREAD_COND_INITIALIZER;
/* This is a stack, so that a quiet service keeps using the connection whose cache is warm. */
static struct db *idle[READERS];
static size_t idle_count;

/* A thread that asks again gets the connection that it has. If each waited for a second one, they
 * could deadlock. */
static _Thread_local struct db *borrowed;
static _Thread_local int borrow_count;

int readers_start(const char *path, struct error *err)
{
    while (idle_count < READERS) {
        int r = db_connect(path, &idle[idle_count], err);
        if (r >= 0)
            r = db_script(idle[idle_count++], "PRAGMA query_only = ON; PRAGMA temp_store = MEMORY",
                          err);
        if (r < 0)
            return r;
    }
    return 0;
}

void readers_stop(void)
{
    LOCK(&mutex);
    while (idle_count)
        db_disconnect(&idle[--idle_count]);
}

struct db *db_reader(void)
{
    if (borrow_count++)
        return borrowed;
    LOCK(&mutex);
    while (!idle_count)
        (void)pthread_cond_wait(&returned, &mutex);
    borrowed = idle[--idle_count];
    return borrowed;
}

void db_release(struct db **db)
{
    if (!TAKE(*db) || --borrow_count)
        return;
    LOCK(&mutex);
    idle[idle_count++] = borrowed;
    (void)pthread_cond_signal(&returned);
}
