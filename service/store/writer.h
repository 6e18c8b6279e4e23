/* The queue of writes. Writes themselves go through db_write() in database.h. */
#pragma once

#include "store/store.h"

/* Only a server gets the thread that commits what nobody awaits. */
int writer_start(enum store_use use, struct error *err);
/* Commits what is pending. Later writes are refused. */
void writer_stop(void);

/* Waits for the commit in progress, and holds up every write until writer_resume(). Returns false
 * once the writer has stopped. */
bool writer_pause(void);
void writer_resume(void);
