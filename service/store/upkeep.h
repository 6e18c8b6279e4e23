/* What keeps the database healthy: checkpoints, late writes, free pages, and noticing a full disk.
 */
#pragma once

#include "store/connection.h"
#include "store/store.h"

/* `db` is the writing connection. Only a server gets the thread that checkpoints. */
int upkeep_start(enum store_use use, struct db *db, int directory_fd, struct error *err);
void upkeep_stop(void);

/* db_transact(), kept apart from checkpoints and watched for a failing disk. */
int upkeep_transact(struct db *db, db_change *body, void *argument, struct error *err);
/* Says that there is work. It costs no system call while writes are frequent. */
void upkeep_wake(void);
/* Makes store_is_writable() false, until a trial write succeeds. */
void upkeep_note_disk_failure(const struct error *err);
