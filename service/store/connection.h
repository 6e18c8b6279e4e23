/* What the store's core knows of a connection. */
#pragma once

#include <sqlite3.h>

#include "store/database.h"

enum { CACHED_STATEMENTS_MOST = 128, BUSY_TIMEOUT_MS = 5000 };

struct statement {
    sqlite3_stmt *handle;
    char *sql; /* NULL if it is not in the cache */
    bool in_use;
};

struct db {
    sqlite3 *handle;
    struct statement cache[CACHED_STATEMENTS_MOST];
    size_t cached;
};

/* Opens a file that exists. */
int db_connect(const char *path, struct db **ret, struct error *err);
/* NULL is fine. */
void db_disconnect(struct db **db);
#define auto_disconnect __attribute__((cleanup(db_disconnect)))

/* Any number of statements, without parameters or caching. */
int db_script(struct db *db, const char *sql, struct error *err);
/* Runs `body` in a write transaction, which commits unless the result is negative. */
int db_transact(struct db *db, db_change *body, void *argument, struct error *err);
/* Describes a result code of SQLite. */
int db_failure(const struct db *db, int status, struct error *err);

int readers_start(const char *path, struct error *err);
void readers_stop(void);
