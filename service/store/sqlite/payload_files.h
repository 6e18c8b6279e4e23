/* SQLite's large payloads, which are files in the data directory. */
#pragma once

#include "store/backend.h"
#include "store/payloads.h"

extern const struct payload_storage payload_files;

/* It also removes the files that a crash left without a row. */
int payload_files_start(int directory_fd, struct error *err);
void payload_files_stop(void);
/* Makes the names of the files survive a power cut, as their contents do already. */
void payload_files_sync(void);

/* Verifies all of a payload. Its file is in the directory `files_fd`. */
int payload_verify(const struct stored_payload *payload, int files_fd, struct error *err);
/* Computes the checksums of a payload that was stored without any. If its file is missing or has
 * the wrong size, it is left without. */
int payload_add_checksums(struct db *db, struct stored_payload *payload, struct error *err);
