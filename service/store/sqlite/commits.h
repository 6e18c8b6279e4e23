/* SQLite's one writing connection. */
#pragma once

#include "store/sqlite/connection.h"

/* Borrows `db` and `directory_fd` until the writer has stopped. */
void sqlite_commits_start(enum store_use use, struct db *db, int directory_fd);

/* These are members of the back end. */
int sqlite_commit(db_change *body, void *argument, struct error *err);
int64_t sqlite_tidy(bool has_committed);
bool sqlite_is_writable(void);

/* Returns once every commit so far would survive a power cut. */
void sqlite_sync_log(void);

/* Makes store_is_writable() false, until a trial write succeeds. */
void sqlite_note_disk_failure(const struct error *err);

/* Rewrites the whole database and empties its log, so that neither file holds anything that was
 * deleted or overwritten. It holds up all writes meanwhile. */
int sqlite_erase_deleted_data(struct error *err);
