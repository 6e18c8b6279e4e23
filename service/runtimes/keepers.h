/* Background threads that make sandboxes ahead and clear used ones away, off a request's path. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

int keepers_start(struct error *err);
/* Finishes the chores that are waiting. */
void keepers_stop(void);

/* False if they are stopped or behind; the chore is then the caller's, to do or to drop. */
bool keepers_add(void (*chore)(void *argument), void *argument);
