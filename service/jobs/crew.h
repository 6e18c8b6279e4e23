/* Threads for whatever no caller's thread can do. There are as many as there are tasks, so whoever
 * assigns tasks bounds them; all but one end when they have been idle for a while. */
#pragma once

#include "base/error.h"

int crew_start(struct error *err);
/* Waits for every task, also for those that tasks assign. */
void crew_stop(void);

/* Never blocks. If the host refuses another thread, the task waits for one of those that exist. */
void crew_assign(void (*run)(void *), void *argument);
