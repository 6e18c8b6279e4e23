#include "store/connection.h"

#include "base/alloc.h"
#include "base/cleanup.h"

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
