/* The PostgreSQL side of a backup. */
#pragma once

#include "store/database.h"

/* Connects to the shared database, which must have this version's schema. It changes nothing. */
int export_connect(struct db **ret, struct error *err);
/* Fills an empty SQLite database, and a directory of payloads, with all that `source` held at one
 * moment. Replicas may be running. */
int export_store(struct db *source, struct db *copy, int files_fd, struct error *err);
