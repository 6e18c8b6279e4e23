/* A connection's inside, for the files that open databases. The others use database.h. */
#pragma once

#include <sqlite3.h>

#include "store/database.h"

enum { MAX_CACHED_STATEMENTS = 128, BUSY_TIMEOUT_MS = 5000 };

struct statement {
    sqlite3_stmt *handle;
    char *sql; /* It is NULL if the cache had no room for the statement. */
    bool in_use;
};

struct db {
    sqlite3 *handle;
    struct statement cache[MAX_CACHED_STATEMENTS];
    size_t cached;
};

/* Opens a file that exists. */
int db_connect(const char *path, struct db **ret, struct error *err);
/* Accepts a pointer to NULL. */
void db_disconnect(struct db **db);
#define auto_disconnect __attribute__((cleanup(db_disconnect)))

/* Runs any number of statements, without parameters or caching. */
int db_script(struct db *db, const char *sql, struct error *err);
/* Runs `body` in a write transaction, which commits unless the result is negative. */
int db_transact(struct db *db, db_change *body, void *argument, struct error *err);
/* Turns a result code of SQLite into an error. */
int db_failure(const struct db *db, int status, struct error *err);

/* These open and close the pool behind db_reader(). */
int readers_start(const char *path, struct error *err);
void readers_stop(void);
