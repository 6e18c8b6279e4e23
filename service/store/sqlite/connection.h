/* A connection to SQLite, for the files that open databases. The others use database.h. */
#pragma once

#include <sqlite3.h>

#include "store/backend.h"

/* This puts "Crdn" in the database's header. Writing it again is the smallest possible commit. */
#define STAMP_APPLICATION_ID "PRAGMA application_id = 0x4372646E"

enum { BUSY_TIMEOUT_MS = 5000 };

/* Opens a file that exists. */
int sqlite_connect(const char *path, struct db **ret, struct error *err);
sqlite3 *sqlite_handle(const struct db *db);

/* Runs any number of statements, without parameters or caching. */
int sqlite_script(struct db *db, const char *sql, struct error *err);
/* Runs `body` in a write transaction, which commits unless the result is negative. */
int sqlite_transact(struct db *db, db_change *body, void *argument, struct error *err);
/* Turns a result code of SQLite into an error. */
int sqlite_failure(const struct db *db, int status, struct error *err);
