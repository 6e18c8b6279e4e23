/* What jobs, batches and sessions count for against --retain-mb, and the removal of ended ones.
 * The layer above chooses which to remove. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Each row counts this much for its small columns and its index entries, which are not measured. */
enum { ROW_OVERHEAD_BYTES = 256 };

/* Returns the size of all records. It is right once store_measure() has run, but for what other
 * replicas have changed since. With SQLite, measuring reads every row. */
int64_t store_retained_size(void);
int store_measure(struct error *err);

/* Has `on_change` called whenever the size grows or a session ends. It must not use the store. */
void store_watch_size(void (*on_change)(void));
/* The store's own files call this after a commit. It also tells the watcher when `bytes` is 0. */
void store_add_size(int64_t bytes);

/* An ended job or session. */
struct ended_record {
    bool is_session;
    int64_t number, size, ended_at;
    int64_t age; /* This time orders records: a job's creation, or a session's end. */
};

/* Fills `found` with the oldest `max` records, leaving out the jobs up to number `after_job`.
 * Returns their count. */
int store_oldest_records(int64_t after_job, struct ended_record *found, size_t max,
                         struct error *err);
int store_remove_records(const struct ended_record *records, size_t count, struct error *err);
/* Removes the batches below number `before` that have no job left. */
int store_remove_empty_batches(int64_t before, struct error *err);
