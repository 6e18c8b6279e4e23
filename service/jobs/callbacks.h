/* Delivers the callbacks of ended jobs, and tries again until the receiver takes them. */
#pragma once

#include "base/error.h"

/* Takes up those that the last server left. The thread pool must be running. */
int callbacks_start(struct error *err);
/* Gives up the attempts in progress, which the next server repeats. */
void callbacks_stop(void);
/* Call it once the end of a job with a callback is stored. */
void callbacks_wake(void);
