/* PostgreSQL's one writing connection. */
#pragma once

#include "store/postgresql/connection.h"

/* Borrows `db` until the writer has stopped. */
void pg_commits_start(struct db *db);

/* These are members of the back end. */
int pg_commit_change(db_change *body, void *argument, struct error *err);
int pg_settle(struct error *err);

/* Calls `on_loss` if the server lacks a commit that this process has seen succeed, as a standby
 * does that was promoted while it was behind. The loss is forgotten once that call has succeeded.
 * Check each new connection before it writes, since a later commit would hide the loss. */
int pg_check_last_commit(struct db *db, int (*on_loss)(struct db *db, struct error *err),
                         struct error *err);

/* Removes what processes that are long gone left in the table `writers`. */
int pg_forget_old_writers(struct error *err);
