#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/json.h"

void log_fields(enum log_level level, const char *message, json_t *fields)
{
    static const char *const level_names[] = {"info", "warning", "error"};
    json_auto_t *entry = json_pack("{s:o, s:s, s:o}", "time", json_of_time(wall_us()), "level",
                                   level_names[level], "message", json_of_text(message));
    if (fields)
        (void)json_object_update_new(entry, fields);

    auto_buffer struct buffer line = {0};
    json_add_to(&line, entry, 0);
    buffer_add_text(&line, "\n");
    (void)fwrite(line.data, 1, line.size, stderr);
}

void log_message(enum log_level level, const char *format, ...)
{
    char message[2048];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(message, sizeof message, format, args);
    va_end(args);
    log_fields(level, message, NULL);
}
