/* Which warm Python can serve a program exactly as a cold one would. */
#pragma once

#include "runtimes/program.h"

/* Each holds the ones before it. What they import is in inside/python/_cordon/preload.py. */
enum preload { PRELOAD_BARE, PRELOAD_STANDARD, PRELOAD_NUMPY, PRELOAD_DATA, PRELOAD_COUNT };
enum { PRELOAD_NONE = -1 };

extern const char *const preload_names[PRELOAD_COUNT];

/* The smallest that covers its imports; a smaller one, or PRELOAD_NONE, if it sets a variable that
 * is read when a library or the interpreter starts. */
int preload_for(const struct program *program);
/* The largest that is faithful under these variables alone. */
int preload_allowed_by(const struct strings *env);
