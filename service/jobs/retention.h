/* Removes ended jobs, oldest first: those past --retain-days, and any past --retain-mb. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <sys/queue.h>

#include "base/error.h"

int retention_start(struct error *err);
void retention_stop(void);
/* After jobs were stored. Nearly free while they are within the size. */
void retention_note_growth(void);

/* Keeps a batch, and those of its jobs that its caller has yet to read. */
struct pin {
    int64_t batch, end;
    _Atomic int64_t unread; /* the jobs from this number up to `end` */
    LIST_ENTRY(pin) link;
};
void retention_pin(struct pin *pin);
void retention_unpin(struct pin *pin);
