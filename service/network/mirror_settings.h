/* The service's side of the package mirror: its settings, its cache directory and its metrics. */
#pragma once

#include "network/protocol.h"

/* Has the gateways that start from now on keep their cache in the data directory, which this
 * process must have locked. */
int mirror_cache_create(struct error *err);

/* Fills in the mirror's members. The caller frees `indexes`. */
int mirror_settings_read(struct gateway_settings *settings, struct error *err);
/* This is the file for struct mirror_counts, once the settings have been read. */
int mirror_counts_fd(void);
