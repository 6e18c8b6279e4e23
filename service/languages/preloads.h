/* Chooses the warm Python template that can serve a program exactly as a cold start would. */
#pragma once

#include "languages/program.h"

/* Each imports all that the one before it does: see inside/python/_cordon/preload.py. */
enum preload { PRELOAD_BARE, PRELOAD_STANDARD, PRELOAD_NUMPY, PRELOAD_DATA, PRELOAD_COUNT };
enum { PRELOAD_NONE = -1 };

extern const char *const preload_names[PRELOAD_COUNT];

/* Returns the smallest template that covers the program's imports. If the program sets a variable
 * that a library or the interpreter reads as it starts, returns a smaller one or PRELOAD_NONE. */
int preload_for(const struct program *program);
/* Returns the largest template that has not already read any of these variables. */
int preload_allowed_by(const struct strings *env);
