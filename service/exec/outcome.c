#include "exec/outcome.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "sandbox/act.h"

enum { MESSAGE_MAX_BYTES = 2048 };

const char *const status_names[STATUS_COUNT + 1] = {
    [STATUS_QUEUED] = "queued",
    [STATUS_RUNNING] = "running",
    [STATUS_SUCCEEDED] = "succeeded",
    [STATUS_FAILED] = "failed",
    [STATUS_TIMEOUT] = "timeout",
    [STATUS_MEMORY_LIMIT] = "memory_limit",
    [STATUS_COMPILE_ERROR] = "compile_error",
    [STATUS_BLOCKED] = "blocked",
    [STATUS_STOPPED] = "stopped",
    [STATUS_CANCELLED] = "cancelled",
    [STATUS_INTERRUPTED] = "interrupted",
};

const char *const stream_names[STREAM_COUNT + 1] = {"stdout", "stderr", NULL};

const char *const extra_names[EXTRA_COUNT] = {"stdout_base64", "stderr_base64", "compile_output",
                                              "tool_history"};

void run_error_free(struct run_error *error)
{
    free(error->exception);
    buffer_free(&error->message);
    free(error->hint);
    *error = (struct run_error){0};
}

void denials_append(struct denials *denials, struct counted_denial denial)
{
    denial.hint = xstrdup(denial.hint);
    denial.target = xstrdup(denial.target);
    denials->items = xrealloc(denials->items, denials->count + 1, sizeof denial);
    denials->items[denials->count++] = denial;
}

void denials_free(struct denials *denials)
{
    while (denials->count) {
        free(denials->items[--denials->count].target);
        free(denials->items[denials->count].hint);
    }
    free(TAKE(denials->items));
}

void outcome_init(struct outcome *outcome)
{
    *outcome = (struct outcome){.exit_code = NO_EXIT_CODE, .results = json_array()};
}

void outcome_free(struct outcome *outcome)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        buffer_free(&outcome->output[stream]);
    for (int extra = 0; extra < EXTRA_COUNT; extra++)
        buffer_free(&outcome->extras[extra]);
    for (size_t i = 0; i < outcome->file_count; i++) {
        free(outcome->files[i].path);
        buffer_free(&outcome->files[i].content);
    }
    free(outcome->files);
    free(outcome->connections);
    for (size_t i = 0; i < outcome->warnings.count; i++)
        free(outcome->warnings.items[i].message);
    free(outcome->warnings.items);
    run_error_free(&outcome->error);
    mismatch_free(&outcome->mismatch);
    denials_free(&outcome->denials);
    json_decref(outcome->results);
    buffer_free(&outcome->result_offsets);
    *outcome = (struct outcome){0};
}

void outcome_fail(struct outcome *outcome, enum status status, const char *format, ...)
{
    char message[MESSAGE_MAX_BYTES];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(message, sizeof message, format, args);
    va_end(args);
    outcome->status = status;
    run_error_free(&outcome->error);
    buffer_add_text(&outcome->error.message, message);
}

void outcome_interrupt(struct outcome *outcome, const struct error *cause)
{
    outcome->exit_code = NO_EXIT_CODE;
    outcome->signal = 0;
    outcome_fail(outcome, STATUS_INTERRUPTED, "The service could not finish this run: %s.",
                 cause->message);
}

void outcome_warn(struct outcome *outcome, const char *code, const char *format, ...)
{
    char message[MESSAGE_MAX_BYTES];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(message, sizeof message, format, args);
    va_end(args);
    struct warnings *warnings = &outcome->warnings;
    warnings->items = xrealloc(warnings->items, warnings->count + 1, sizeof *warnings->items);
    warnings->items[warnings->count++] = (struct warning){code, xstrdup(message)};
}

char *signal_name(int signal)
{
    const char *name = sigabbrev_np(signal);
    return name ? xformat("SIG%s", name) : xformat("SIGRTMIN%+d", signal - SIGRTMIN);
}

enum { SIGNAL_EXIT_BASE = 128, MEMORY_HIGH_PERCENT = 80 };

static void describe_own_exit(const struct exit_status *exit_status, struct outcome *outcome)
{
    if (!outcome->exit_code) {
        outcome->status = STATUS_SUCCEEDED;
    } else if (exit_status->reported->exception &&
               (!exit_status->signal || exit_status->signal == SIGINT)) {
        outcome->status = STATUS_FAILED;
        outcome->error = *exit_status->reported;
        *exit_status->reported = (struct run_error){0};
    } else if (exit_status->signal) {
        auto_free char *name = signal_name(exit_status->signal);
        const char *meaning = sigdescr_np(exit_status->signal);
        outcome_fail(outcome, STATUS_FAILED, "The program was ended by %s (%s).", name,
                     meaning ? meaning : "Real-time signal");
    } else {
        outcome_fail(outcome, STATUS_FAILED, "The program exited with code %d.",
                     exit_status->exit_code);
    }
}

static void describe_timeout(const char *what, enum limit limit, const struct limits *limits,
                             struct outcome *outcome)
{
    if (!outcome->exit_code)
        outcome->exit_code = SIGNAL_EXIT_BASE + SIGTERM;
    outcome_fail(outcome, STATUS_TIMEOUT,
                 "The program was stopped after %" PRId64 " ms%s. Raise limits.%s to give it more.",
                 limits->of[limit], what, limit_names[limit]);
}

static void warn_of_memory(int64_t memory_mb, struct outcome *outcome)
{
    int64_t peak = outcome->usage.peak_memory_bytes;
    if (peak * 100 > memory_mb * MIB * MEMORY_HIGH_PERCENT)
        outcome_warn(outcome, "memory_high",
                     "Memory peaked at %" PRId64 " MB of the %" PRId64
                     " MB that limits.memory_mb allows.",
                     peak / MIB, memory_mb);
}

void outcome_set_exit_status(const struct exit_status *exit_status, const struct limits *limits,
                             struct outcome *outcome)
{
    outcome->signal = exit_status->signal;
    outcome->exit_code =
        exit_status->signal ? SIGNAL_EXIT_BASE + exit_status->signal : exit_status->exit_code;
    switch (exit_status->reason) {
    case STOP_NONE:
        describe_own_exit(exit_status, outcome);
        break;
    case STOP_WALL_TIME:
        describe_timeout("", LIMIT_TIMEOUT_MS, limits, outcome);
        break;
    case STOP_CPU_TIME:
        describe_timeout(" of CPU time", LIMIT_CPU_MS, limits, outcome);
        break;
    case STOP_TOOL_TIME:
        describe_timeout(" of waiting for the result of a tool call", LIMIT_TOOL_TIMEOUT_MS, limits,
                         outcome);
        break;
    case STOP_MEMORY:
        outcome->signal = SIGKILL;
        outcome->exit_code = SIGNAL_EXIT_BASE + SIGKILL;
        outcome_fail(outcome, STATUS_MEMORY_LIMIT,
                     "The program was killed for using more than %" PRId64
                     " MB, files that it wrote included. Raise limits.memory_mb to give it more.",
                     limits->of[LIMIT_MEMORY_MB]);
        return;
    case STOP_ACT:
        outcome->signal = 0;
        outcome->exit_code = STOPPED_EXIT_CODE;
        outcome_fail(outcome, STATUS_STOPPED, "The program was stopped as it began this: %s",
                     exit_status->act_reason);
        break;
    case STOP_CANCELLED:
        outcome->signal = 0;
        outcome->exit_code = NO_EXIT_CODE;
        outcome_fail(outcome, STATUS_CANCELLED, "The job was cancelled.");
        break;
    }
    warn_of_memory(limits->of[LIMIT_MEMORY_MB], outcome);
}
