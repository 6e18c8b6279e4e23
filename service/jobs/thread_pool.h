/* Threads for the work that no caller's thread is waiting to do, such as asynchronous jobs. The
 * pool grows to one thread for each task, so its users must bound their tasks. All threads but one
 * end when they have been idle for a while. */
#pragma once

#include "base/error.h"

int thread_pool_start(struct error *err);
/* Waits for every task, also for those that other tasks add. */
void thread_pool_stop(void);

/* Never blocks. If the host refuses another thread, the task waits for one of those that exist. */
void thread_pool_run(void (*run)(void *), void *argument);
/* Says that the calling task is about to return, and will not block before that. The next task
 * that it adds is then run by its own thread, which saves waking another. */
void thread_pool_expect_return(void);
