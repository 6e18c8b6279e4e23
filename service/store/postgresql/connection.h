/* A connection to PostgreSQL. It is made when its first statement runs, and again after it broke.
 *
 * A statement fails with -ENOTCONN if the connection broke or the server is away, and with -EDEADLK
 * if its transaction would succeed on another try. */
#pragma once

#include <libpq-fe.h>

#include "store/backend.h"

/* A monitor tries the server even while that is marked as away. */
enum pg_role { PG_WORKER, PG_MONITOR };

struct db *pg_new_connection(enum pg_role role);
/* Connects, unless it is connected. */
int pg_connect(struct db *db, struct error *err);
void pg_hang_up(struct db *db);
/* Returns NULL while it is not connected. */
PGconn *pg_handle(const struct db *db);
/* Returns the count of the last answered statement that has one, even if it was only sent. */
int pg_last_row_count(const struct db *db);
/* Sets how long the server may stay silent before the connection counts as broken. */
void pg_set_patience(struct db *db, int64_t ms);

/* From now on, no connection is used before `admit` has succeeded on it. NULL ends that. */
typedef int pg_admission(struct db *db, struct error *err);
void pg_set_admission(pg_admission *admit);

/* Runs any number of statements, without parameters. */
int pg_script(struct db *db, const char *sql, struct error *err);
/* Runs `body` in a transaction, which commits unless the result is negative. It runs it again after
 * a deadlock, and once more on a new connection if the old one broke before the commit. It returns
 * COMMIT_IN_DOUBT if no answer to the commit came. */
int pg_transact(struct db *db, db_change *body, void *argument, struct error *err);
