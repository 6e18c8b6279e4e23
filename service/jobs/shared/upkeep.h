/* Keeps the shared queue true to what the replicas really run. No thread runs with SQLite. */
#pragma once

#include "jobs/job.h"
#include "store/queue.h"

/* What it asks of the life cycle, which lies above it. lifecycle.h describes these. */
struct upkeep_hooks {
    void (*cancel)(struct job *job);
    int (*end_unheld)(struct job *const *jobs, size_t count, struct error *err);
    void (*lose_lease)(void), (*resume)(void);
};

/* Borrows the hooks. */
int upkeep_start(const struct upkeep_hooks *hooks, struct error *err);
void upkeep_stop(void);
/* Says that jobs may have been marked to be ended. */
void upkeep_wake(void);

/* Gives up jobs that are not in the registry. If the database is away, that is made up for later.
 */
void upkeep_release(const struct queue_release *jobs, size_t count);

/* An intake lasts from before a write that puts jobs under this replica's lease until they are in
 * the registry. A write that has failed may still have been committed. So after one, the replica
 * waits for all intakes, and gives up whatever it holds but does not know. */
struct intake {
    bool is_open, has_failed;
};
struct intake upkeep_begin_intake(void);
void upkeep_end_intake(struct intake *intake);
#define auto_intake __attribute__((cleanup(upkeep_end_intake)))
