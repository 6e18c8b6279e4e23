/* How a run ended, and all that it left. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

/* Every status after STATUS_RUNNING is final. */
enum status {
    STATUS_QUEUED,
    STATUS_RUNNING,
    STATUS_SUCCEEDED,
    STATUS_FAILED,
    STATUS_TIMEOUT,
    STATUS_MEMORY_LIMIT,
    STATUS_COMPILE_ERROR,
    STATUS_BLOCKED,
    STATUS_CANCELLED,
    STATUS_INTERRUPTED,
    STATUS_COUNT,
};
extern const char *const status_names[STATUS_COUNT + 1]; /* NULL-ended */

enum stream { STREAM_STDOUT, STREAM_STDERR, STREAM_COUNT };
extern const char *const stream_names[STREAM_COUNT + 1]; /* NULL-ended */

enum { NO_EXIT_CODE = -1 };

struct usage {
    int64_t wall_us, cpu_us;
    int64_t cpu_wait_us;  /* the part of wall_us spent waiting for cores that others held */
    int64_t memory_bytes; /* now; 0 once it has ended */
    int64_t peak_memory_bytes;
};

struct output_file {
    char *path; /* UTF-8, relative to /workspace */
    struct buffer content;
};

struct outcome {
    enum status status;
    int exit_code;
    int signal;                         /* or 0 */
    struct buffer output[STREAM_COUNT]; /* UTF-8 */
    bool truncated[STREAM_COUNT];
    json_t *error;                        /* {"type", "message", "line"}, or NULL */
    json_t *results, *denials, *warnings; /* arrays, as the API shows them */
    struct output_file *files;            /* sorted by path */
    size_t file_count;
    struct usage usage;
    int64_t compile_us; /* 0 unless a compiler ran for it */
};

/* Queued, with no exit code and empty lists. */
void outcome_init(struct outcome *outcome);
void outcome_free(struct outcome *outcome);

/* Sets the status, and `error` to {"type": STATUS, "message", "line": null}. */
void outcome_fail(struct outcome *outcome, enum status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* STATUS_INTERRUPTED, for a fault of the service or the host. */
void outcome_interrupt(struct outcome *outcome, const struct error *cause);
void outcome_warn(struct outcome *outcome, const char *code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* "SIGSEGV" and so on; null for 0. */
json_t *json_of_signal(int signal);
