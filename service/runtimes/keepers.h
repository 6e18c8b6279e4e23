/* Background threads that make sandboxes ahead and clear used ones away, off a request's path. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

int keepers_start(struct error *err);
/* Finishes the errands that are waiting. */
void keepers_stop(void);

/* False if they are stopped or behind; the errand is then the caller's, to do or to drop. */
bool keepers_add(void (*errand)(void *argument), void *argument);
