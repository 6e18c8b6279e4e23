#include "exec/outcome.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"

const char *const status_names[STATUS_COUNT + 1] = {
    [STATUS_QUEUED] = "queued",
    [STATUS_RUNNING] = "running",
    [STATUS_SUCCEEDED] = "succeeded",
    [STATUS_FAILED] = "failed",
    [STATUS_TIMEOUT] = "timeout",
    [STATUS_MEMORY_LIMIT] = "memory_limit",
    [STATUS_COMPILE_ERROR] = "compile_error",
    [STATUS_BLOCKED] = "blocked",
    [STATUS_CANCELLED] = "cancelled",
    [STATUS_INTERRUPTED] = "interrupted",
};

const char *const stream_names[STREAM_COUNT + 1] = {"stdout", "stderr", NULL};

void outcome_init(struct outcome *outcome)
{
    *outcome = (struct outcome){
        .exit_code = NO_EXIT_CODE,
        .results = json_array(),
        .denials = json_array(),
        .warnings = json_array(),
    };
}

void outcome_free(struct outcome *outcome)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        buffer_free(&outcome->output[stream]);
    for (size_t i = 0; i < outcome->file_count; i++) {
        free(outcome->files[i].path);
        buffer_free(&outcome->files[i].content);
    }
    free(outcome->files);
    json_decref(outcome->error);
    json_decref(outcome->results);
    json_decref(outcome->denials);
    json_decref(outcome->warnings);
    *outcome = (struct outcome){0};
}

__attribute__((format(printf, 1, 0))) static json_t *sentence(const char *format, va_list args)
{
    char text[2048];
    (void)vsnprintf(text, sizeof text, format, args);
    return json_of_text(text);
}

void outcome_fail(struct outcome *outcome, enum status status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    json_t *message = sentence(format, args);
    va_end(args);
    outcome->status = status;
    json_decref(outcome->error);
    outcome->error =
        json_pack("{s:s, s:o, s:n}", "type", status_names[status], "message", message, "line");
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
    va_list args;
    va_start(args, format);
    json_t *warning = json_pack("{s:s, s:o}", "code", code, "message", sentence(format, args));
    va_end(args);
    (void)json_array_append_new(outcome->warnings, warning);
}

json_t *json_of_signal(int signal)
{
    if (!signal)
        return json_null();
    const char *name = sigabbrev_np(signal);
    return name ? json_sprintf("SIG%s", name) : json_sprintf("SIGRTMIN%+d", signal - SIGRTMIN);
}

enum { SIGNAL_EXIT_BASE = 128, MEMORY_HIGH_PERCENT = 80 };

static void describe_own_exit(const struct exit_status *exit_status, struct outcome *outcome)
{
    if (!outcome->exit_code) {
        outcome->status = STATUS_SUCCEEDED;
    } else if (exit_status->exception && (!exit_status->signal || exit_status->signal == SIGINT)) {
        outcome->status = STATUS_FAILED;
        outcome->error = json_incref(exit_status->exception);
    } else if (exit_status->signal) {
        json_auto_t *name = json_of_signal(exit_status->signal);
        const char *meaning = sigdescr_np(exit_status->signal);
        outcome_fail(outcome, STATUS_FAILED, "The program was ended by %s (%s).",
                     json_string_value(name), meaning ? meaning : "Real-time signal");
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
    case STOP_MEMORY:
        outcome->signal = SIGKILL;
        outcome->exit_code = SIGNAL_EXIT_BASE + SIGKILL;
        outcome_fail(outcome, STATUS_MEMORY_LIMIT,
                     "The program was killed for using more than %" PRId64
                     " MB, files that it wrote included. Raise limits.memory_mb to give it more.",
                     limits->of[LIMIT_MEMORY_MB]);
        return;
    case STOP_CANCELLED:
        outcome->signal = 0;
        outcome->exit_code = NO_EXIT_CODE;
        outcome_fail(outcome, STATUS_CANCELLED, "The job was cancelled.");
        break;
    }
    warn_of_memory(limits->of[LIMIT_MEMORY_MB], outcome);
}
