/* What `cordon doctor` asks of the shared database. It needs no store_open(), and writes nothing.
 */
#pragma once

#include "base/buffer.h"
#include "store/nodes.h"

struct examination {
    char version[64];
    bool may_create, syncs_commits;
    int64_t connections, max_connections;
    int64_t clock_lead_us; /* How far this host's clock is ahead of the server's, at least. */

    /* These two are negative errnos if the error beside them is set. */
    int migrations; /* How many the database has. It is -EBUSY if this version has more. */
    struct error schema_fault;
    int seal; /* 1 if CORDON_SEAL_KEY is the database's key, and 0 if that has none yet. */
    struct error seal_fault;

    struct buffer peers; /* A struct peer for each live replica. */
};

/* It fails if the server cannot be reached or used. Otherwise, unless `seal` is negative, the seal
 * key stays loaded until examination_free(). */
int pg_examine(struct examination *examination, struct error *err);
void examination_free(struct examination *examination);
#define auto_examination __attribute__((cleanup(examination_free)))
