/* The PostgreSQL server that CORDON_DATABASE_URL names: reaching it, and whether it is there. */
#pragma once

#include <libpq-fe.h>
#include <stdbool.h>

#include "base/error.h"

/* Refuses a malformed URL, without repeating any of it. */
int pg_check_url(struct error *err);
/* Returns a new connection, or -ENOTCONN within a few seconds for each of the URL's hosts. */
int pg_dial(PGconn **ret, struct error *err);
/* Whether a server that pg_dial() did not reach may yet come: it is down, starting, or a standby.
 */
bool pg_may_come(void);
/* Refuses a server whose version or encoding will not do. */
int pg_check_server(const PGconn *handle, struct error *err);

/* Fails with ERROR_UNAVAILABLE and -ENOTCONN. `cause` may be a message of libpq, in many lines. */
int pg_fail_as_away(const char *cause, struct error *err);

/* Why a connection cannot be made names the database's host and user, which is not for the
 * service's callers. While causes are withheld, the second function moves one to the log. */
void pg_withhold_causes(bool withholds);
void pg_withhold_cause(struct error *err);

/* While the server is marked as away, statements fail at once, and those in progress give up. */
void pg_mark_away(const struct error *cause);
void pg_mark_present(void);
bool pg_is_away(void);
