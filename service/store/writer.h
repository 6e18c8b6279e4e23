/* The one writing connection. Writes themselves go through db_write() in database.h. */
#pragma once

#include "store/connection.h"
#include "store/store.h"

/* Borrows `db` until writer_stop(). Only a server gets the thread that checkpoints. */
int writer_start(enum store_use use, struct db *db, int directory_fd, struct error *err);
/* Commits what is pending. Later writes are refused. */
void writer_stop(void);

/* Returns once every commit so far would survive a power cut. */
void writer_sync_log(void);

/* Makes store_is_writable() false, until a trial write succeeds. */
void writer_note_disk_failure(const struct error *err);

/* Rewrites the whole database and empties its log, so that neither file holds anything that was
 * deleted or overwritten. It holds up all writes meanwhile. */
int writer_erase_deleted_data(struct error *err);
