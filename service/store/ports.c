#include "store/ports.h"

#include <stdio.h>

#include "store/images_shared.h"

#define COLUMNS "session, port, digest, salt, key_serial, keeps_host"

static int save_row(struct db *db, void *argument, struct error *err)
{
    const struct port_record *record = argument;
    int r = session_fence(db, record->session_id, record->lease, err);
    if (r < 0)
        return r;
    return db_run(db, err,
                  "INSERT INTO ports (" COLUMNS ") VALUES (?1, ?2, ?3, ?4, ?5, ?6)"
                  " ON CONFLICT (session, port)"
                  " DO UPDATE SET digest = ?3, salt = ?4, key_serial = ?5, keeps_host = ?6",
                  sql_text(record->session_id), sql_int(record->port), sql_text(record->digest),
                  sql_text(record->salt), sql_int(record->key_serial), sql_int(record->keeps_host));
}

int store_ports_save(const struct port_record *record, struct error *err)
{
    return db_write(save_row, (void *)record, err);
}

static int remove_row(struct db *db, void *argument, struct error *err)
{
    const struct port_record *record = argument;
    int r = session_fence(db, record->session_id, record->lease, err);
    if (r < 0)
        return r;
    return db_run(db, err, "DELETE FROM ports WHERE session = ? AND port = ?",
                  sql_text(record->session_id), sql_int(record->port));
}

int store_ports_remove(const char *session_id, int port, int64_t lease, struct error *err)
{
    struct port_record record = {.port = port, .lease = lease};
    (void)snprintf(record.session_id, sizeof record.session_id, "%s", session_id);
    return db_write(remove_row, &record, err);
}

static struct port_record record_of(const struct rows *rows)
{
    struct port_record record = {
        .port = (int)row_int(rows, 1),
        .key_serial = row_int(rows, 4),
        .keeps_host = row_int(rows, 5),
    };
    (void)snprintf(record.session_id, sizeof record.session_id, "%s", row_text(rows, 0));
    (void)snprintf(record.digest, sizeof record.digest, "%s", row_text(rows, 2));
    (void)snprintf(record.salt, sizeof record.salt, "%s", row_text(rows, 3));
    return record;
}

int store_ports_find(const char *digest, struct port_record *ret, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db, "SELECT " COLUMNS " FROM ports WHERE digest = ?", sql_text(digest));
    if (!rows_next(&rows))
        return rows_check(&rows, err);
    *ret = record_of(&rows);
    return 1;
}

int store_ports_list(const char *session_id, struct buffer *out, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows = db_query(
        db, "SELECT " COLUMNS " FROM ports WHERE session = ? ORDER BY port", sql_text(session_id));
    while (rows_next(&rows)) {
        struct port_record record = record_of(&rows);
        buffer_add(out, &record, sizeof record);
    }
    return rows_check(&rows, err);
}
