#pragma once

#include "network/gateway/connection.h"

/* Carries an admitted connection to its end. If `upstream` is not open yet, it connects first. */
void connection_serve(struct connection *connection);
