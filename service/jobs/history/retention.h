/* Removes ended jobs and sessions, oldest first, once they pass --retain-days or --retain-mb. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <sys/queue.h>

#include "base/error.h"

int retention_start(struct error *err);
void retention_stop(void);

/* A pin keeps a batch from being removed, and those of its jobs that its caller has yet to read. */
struct pin {
    int64_t batch, end;
    _Atomic int64_t unread; /* The jobs from this number up to `end` are kept. */
    LIST_ENTRY(pin) link;
};
void retention_pin(struct pin *pin);
void retention_unpin(struct pin *pin);
