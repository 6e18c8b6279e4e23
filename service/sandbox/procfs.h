/* Reads a sandbox's own /proc from the server. `root_fd` is the sandbox's root throughout. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

enum { INIT_PID = 1 };

struct process_stat {
    int pid, parent, session; /* These are numbered as the sandbox sees them. */
    int threads;
    int live_thread;      /* This is `pid`, unless the main thread has ended before the others. */
    int runnable_threads; /* They are running, or waiting for a core. */
    bool is_killed;       /* A fatal signal has reached it, though it may not be gone yet. */
    int64_t cpu_us, reaped_cpu_us; /* The second is that of the children that it waited for. */
    int64_t resident_bytes;
    int job; /* This is left at 0, for the caller to group processes by. */
};

struct process_table {
    struct process_stat *items; /* They are in order of pid. */
    size_t count;
};

struct process_table process_table_read(int root_fd);
/* Returns NULL if no such process was listed. */
struct process_stat *process_table_find(const struct process_table *table, int pid);
void process_table_free(struct process_table *table);
#define auto_process_table __attribute__((cleanup(process_table_free)))

/* Replaces `out` with a file of /proc, whose path is given from there. Returns false if it is
 * empty or gone, as a process's files are once it has ended. */
bool proc_read(int root_fd, struct buffer *out, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

struct numbers {
    int *items; /* The caller frees them. */
    size_t count;
};
/* Lists the entries of a directory of /proc that are numbers: threads, or descriptors. */
struct numbers proc_list(int root_fd, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Returns the number that follows `key` in the text of such a file, or 0 if the key is absent. */
int64_t proc_field(const struct buffer *text, const char *key);

/* Counts the runnable threads of the whole host, the caller included. */
int host_runnable_threads(int root_fd);
