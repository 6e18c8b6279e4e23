/* Parameters, and the way from database.h to a connection's back end. */
#include "base/cleanup.h"
#include "store/backend.h"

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
    return (struct sql_value){.type = SQL_TEXT, .bytes = {text, text ? strlen(text) : 0}};
}

struct sql_value sql_blob(struct bytes data)
{
    /* Both libraries take a NULL pointer for NULL, not for an empty blob. */
    return (struct sql_value){.type = SQL_BLOB, .bytes = data.size ? data : bytes_of("")};
}

struct sql_value sql_json(const json_t *value)
{
    return (struct sql_value){.type = SQL_JSON, .json = value};
}

int db_run_values(struct db *db, struct error *err, const char *sql, struct sql_values values)
{
    return db->operations->run(db, err, sql, values);
}

int db_send_values(struct db *db, struct error *err, const char *sql, struct sql_values values)
{
    return db->operations->send(db, err, sql, values);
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

struct rows db_query_values(struct db *db, const char *sql, struct sql_values values)
{
    return db->operations->query(db, sql, values);
}

struct rows db_query_page_values(struct db *db, const char *sql, struct sql_values values)
{
    return db->operations->query_page(db, sql, values);
}

bool rows_next(struct rows *rows)
{
    return rows->cursor && rows->db->operations->next(rows);
}

int rows_check(const struct rows *rows, struct error *err)
{
    return rows->db->operations->check(rows, err);
}

void rows_close(struct rows *rows)
{
    if (rows->cursor)
        rows->db->operations->close(rows);
    rows->cursor = NULL;
}

bool row_is_null(const struct rows *rows, int column)
{
    return rows->db->operations->is_null(rows, column);
}

int64_t row_int(const struct rows *rows, int column)
{
    return rows->db->operations->integer(rows, column);
}

const char *row_text(const struct rows *rows, int column)
{
    return rows->db->operations->text(rows, column);
}

struct bytes row_bytes(const struct rows *rows, int column)
{
    return rows->db->operations->bytes(rows, column);
}

json_t *row_json(const struct rows *rows, int column)
{
    struct bytes text = row_bytes(rows, column);
    return json_loadb(text.data, text.size, JSON_ALLOW_NUL | JSON_DECODE_ANY, NULL);
}

void db_hold_snapshot(struct db *db)
{
    if (db->operations->hold_snapshot)
        db->operations->hold_snapshot(db);
}

void db_disconnect(struct db **db)
{
    if (*db)
        (*db)->operations->disconnect(*db);
    *db = NULL;
}
