#include "store/environments.h"

#include "store/database.h"

static int save_row(struct db *db, void *argument, struct error *err)
{
    const struct environment_record *record = argument;
    const struct version_record *version = &record->version;
    return db_run(db, err,
                  "INSERT INTO environments (name, created_at, updated_at, status, packages, error,"
                  " log, directory, python, installed, modules)"
                  " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)"
                  " ON CONFLICT (name) DO UPDATE SET updated_at = ?3, status = ?4, packages = ?5,"
                  " error = ?6, log = ?7, directory = ?8, python = ?9, installed = ?10,"
                  " modules = ?11",
                  sql_text(record->name), sql_int(record->created_at), sql_int(record->updated_at),
                  sql_text(record->status), sql_json(record->packages), sql_text(record->error),
                  sql_text(record->log), sql_text(version->directory), sql_text(version->python),
                  sql_json(version->installed), sql_json(version->modules));
}

int environment_records_save(const struct environment_record *record, struct error *err)
{
    return db_write(save_row, (void *)record, err);
}

static int remove_row(struct db *db, void *name, struct error *err)
{
    return db_run(db, err, "DELETE FROM environments WHERE name = ?", sql_text(name));
}

int environment_records_remove(const char *name, struct error *err)
{
    return db_write(remove_row, (void *)name, err);
}

int environment_records_each(void (*visit)(const struct environment_record *record),
                             struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db, "SELECT name, created_at, updated_at, status, packages, error, log, directory,"
                     " python, installed, modules FROM environments ORDER BY id");
    while (rows_next(&rows)) {
        json_auto_t *packages = row_json(&rows, 4);
        json_auto_t *installed = row_json(&rows, 9);
        json_auto_t *modules = row_json(&rows, 10);
        visit(&(struct environment_record){
            .name = row_text(&rows, 0),
            .created_at = row_int(&rows, 1),
            .updated_at = row_int(&rows, 2),
            .status = row_text(&rows, 3),
            .packages = packages,
            .error = row_text(&rows, 5),
            .log = row_text(&rows, 6),
            .version = {row_text(&rows, 7), row_text(&rows, 8), installed, modules},
        });
    }
    return rows_check(&rows, err);
}
