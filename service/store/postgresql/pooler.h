/* Connection poolers, such as PgBouncer. */
#pragma once

#include "store/postgresql/connection.h"

/* Fails if a pooler lends this connection's session to others between transactions. That would lose
 * notifications, settings and locks. Call it before any statement is prepared. */
int pg_check_pooler(struct db *db, struct error *err);
