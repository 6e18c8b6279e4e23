/* The log is one JSON object per line on standard error: {"time", "level", "message", …}. Never log
 * a user's code, output or key. */
#pragma once

#include <jansson.h>

enum log_level { LOG_INFO, LOG_WARNING, LOG_ERROR };

/* Takes ownership of `fields`, which is an object or NULL. */
void log_fields(enum log_level level, const char *message, json_t *fields);
void log_message(enum log_level level, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#define log_info(...) log_message(LOG_INFO, __VA_ARGS__)
#define log_warning(...) log_message(LOG_WARNING, __VA_ARGS__)
#define log_error(...) log_message(LOG_ERROR, __VA_ARGS__)
