/* PostgreSQL's one writing connection. */
#pragma once

#include "store/postgresql/connection.h"

/* Borrows `db` until the writer has stopped. */
void pg_commits_start(struct db *db);

/* These are members of the back end. */
int pg_commit_change(db_change *body, void *argument, struct error *err);
int pg_settle(struct error *err);

/* Removes what processes that are long gone left in the table `writers`. */
int pg_forget_old_writers(struct error *err);
