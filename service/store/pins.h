/* What each replica's callers have yet to read, which no other replica's sweep may remove. Only a
 * shared store has this, and only one thread uses it. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

/* It keeps a batch, and the jobs from number `unread` up to `end`. */
struct pinned_range {
    int64_t batch, unread, end;
};

/* Replaces this replica's ranges, which lapse unless that is done again within 30 seconds. */
int store_pins_publish(const struct pinned_range *ranges, size_t count, struct error *err);
/* Appends the other replicas' ranges. */
int store_pins_of_others(struct buffer *ranges, struct error *err);
