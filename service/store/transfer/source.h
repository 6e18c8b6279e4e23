/* A private copy of a data directory, brought up to this version, for an import to read and alter.
 */
#pragma once

#include "store/database.h"

struct import_source {
    char *path; /* The copy's. */
    int lock_fd, files_fd;
    struct db *db;
};

#define IMPORT_SOURCE_INIT            \
    {                                 \
        .lock_fd = -1, .files_fd = -1 \
    }

/* The copy is as a server would leave it on starting after a crash, with all that is sealed under
 * CORDON_SEAL_KEY. No server can use `directory` until the source is closed. The store must not be
 * open, because this opens it on the copy for a while. */
int import_source_open(const char *directory, struct import_source *source, struct error *err);
/* Removes the copy. */
void import_source_close(struct import_source *source);
#define auto_import_source __attribute__((cleanup(import_source_close)))
