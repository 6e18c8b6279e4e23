#pragma once

#include "sessions/session.h"

/* Turns a negative errno from sandbox/files.h into the refusal that files.h promises. */
int refuse_file(const struct session *session, const char *path, int result, struct error *err);
