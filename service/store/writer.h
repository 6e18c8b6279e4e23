/* The one writing connection, as the rest of the store's core sees it. */
#pragma once

#include "store/connection.h"

/* Borrows `db` until writer_stop(). */
void writer_start(struct db *db);
/* Commits what is pending. Later writes are refused. */
void writer_stop(void);

/* Waits for the connection, outside any transaction, and holds up every write until
 * writer_release(). NULL once the writer has stopped. */
struct db *writer_acquire(void);
void writer_release(void);
