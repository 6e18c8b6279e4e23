/* An outcome says how a run ended, and holds all that it left. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/limits.h"
#include "exec/comparison.h"
#include "network/gateway.h"

/* Every status after STATUS_RUNNING is final. */
enum status {
    STATUS_QUEUED,
    STATUS_RUNNING,
    STATUS_SUCCEEDED,
    STATUS_FAILED,
    STATUS_TIMEOUT,
    STATUS_MEMORY_LIMIT,
    STATUS_COMPILE_ERROR,
    STATUS_BLOCKED, /* Nothing ran. */
    STATUS_STOPPED, /* It began an act that the rules block, and was ended there. */
    STATUS_CANCELLED,
    STATUS_INTERRUPTED,
    STATUS_COUNT,
};
extern const char *const status_names[STATUS_COUNT + 1]; /* It ends with NULL. */

enum stream { STREAM_STDOUT, STREAM_STDERR, STREAM_COUNT };
extern const char *const stream_names[STREAM_COUNT + 1]; /* It ends with NULL. */

/* A point in a run's output, as a number of bytes of each stream. */
struct output_offsets {
    size_t of[STREAM_COUNT];
};

/* Output that is kept only on request. The first two are a stream's bytes, if they are not UTF-8.
 * The third is what a compiler that succeeded has printed. The last is JSON: see
 * jobs/tool_history.h. */
enum extra { EXTRA_STDOUT, EXTRA_STDERR, EXTRA_COMPILER, EXTRA_TOOL_HISTORY, EXTRA_COUNT };
extern const char *const extra_names[EXTRA_COUNT];

enum { NO_EXIT_CODE = -1 };

struct usage {
    int64_t wall_us, cpu_us;
    int64_t cpu_wait_us;  /* This part of wall_us went on waiting for cores that others held. */
    int64_t tool_wait_us; /* This part went on waiting for the results of tool calls. */
    int64_t memory_bytes; /* This is the current figure, and 0 once it has ended. */
    int64_t peak_memory_bytes;
};

struct output_file {
    char *path; /* It is UTF-8, and relative to /workspace. */
    struct buffer content;
};

/* This says why a run did not succeed. */
struct run_error {
    char *exception;       /* This is the uncaught exception's type, or NULL for any other cause. */
    struct buffer message; /* It may hold NUL. */
    int line;              /* It is 0 if it is unknown. */
    char *hint;            /* It may be NULL. */
};
void run_error_free(struct run_error *error);

/* A denial is something that the sandbox refused. These are a run's, without repeats. */
struct denials {
    struct counted_denial {
        const char *kind;
        char *hint, *target;
        int64_t count;
    } * items;
    size_t count;
};
/* Copies the hint and the target, and borrows the kind. */
void denials_append(struct denials *denials, struct counted_denial denial);
void denials_free(struct denials *denials);

struct warnings {
    struct warning {
        const char *code;
        char *message;
    } * items;
    size_t count;
};

struct outcome {
    enum status status;
    int exit_code;
    int signal;                         /* It is 0 unless a signal ended the program. */
    struct buffer output[STREAM_COUNT]; /* Each is valid UTF-8. */
    bool truncated[STREAM_COUNT];
    struct buffer extras[EXTRA_COUNT];
    bool output_matches; /* All of stdout was compared, and is as expected. */
    struct mismatch mismatch;
    struct run_error error; /* It is zero if the run has succeeded. */
    struct denials denials;
    struct warnings warnings;
    json_t *results;              /* Each element of this array maps media types to contents. */
    struct buffer result_offsets; /* The first results each have a `struct output_offsets` here. */
    struct output_file *files;    /* They are sorted by path. */
    size_t file_count;
    struct destination *connections;
    size_t connection_count;
    struct usage usage;
    int64_t compile_us; /* It is 0 unless a compiler ran for it. */
};

/* Makes it queued, with no exit code and empty lists. */
void outcome_init(struct outcome *outcome);
void outcome_free(struct outcome *outcome);

/* Sets the status, and an error that has only this message. */
void outcome_fail(struct outcome *outcome, enum status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Sets STATUS_INTERRUPTED, which is for a fault of the service or the host. */
void outcome_interrupt(struct outcome *outcome, const struct error *cause);
/* `code` is borrowed. */
void outcome_warn(struct outcome *outcome, const char *code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Returns a name such as "SIGSEGV", to free(). */
char *signal_name(int signal);

/* This says why the service stopped a process, if it did. */
enum stop_reason {
    STOP_NONE,
    STOP_WALL_TIME,
    STOP_CPU_TIME,
    STOP_TOOL_TIME,
    STOP_MEMORY,
    STOP_CANCELLED,
    STOP_ACT,
};

struct exit_status {
    enum stop_reason reason;
    int exit_code, signal;      /* One of the two is 0. */
    char *act_reason;           /* This is for STOP_ACT. */
    struct run_error *reported; /* It is what the program has said, and may be taken over. */
};

/* Sets the status, exit code and error from what happened to the process. */
void outcome_set_exit_status(const struct exit_status *exit_status, const struct limits *limits,
                             struct outcome *outcome);
