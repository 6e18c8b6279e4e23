#include "runtimes/outcome.h"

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
