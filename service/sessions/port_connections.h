/* Connections from the service to servers on a session's loopback. They are bounded for each
 * session, for each key and in all, so that the API always keeps most of --max-connections. */
#pragma once

#include "sessions/sessions.h"

/* Returns a connected, non-blocking socket. It is ERROR_BUSY past a bound, and ERROR_CONFLICT if
 * nothing listens or the session is paused. It resumes nothing, and holds up no pause. */
int port_connection_open(struct session *session, int port, struct error *err);
void port_connection_close(struct session *session, int socket);

/* Fails once the session has ended or is losing its sandbox. Traffic puts off its idle timeout. */
int port_connection_check(struct session *session, bool has_traffic, struct error *err);
