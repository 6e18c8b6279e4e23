#include "environments/build_log.h"

#include "environments/secrets.h"

static void keep(struct build_log *log, struct bytes lines)
{
    auto_buffer struct buffer redacted = {0};
    secrets_redact(&log->secrets, lines, &redacted);
    for (size_t i = 0; i < redacted.size; i++)
        if (!redacted.data[i])
            redacted.data[i] = ' ';
    (void)capture_add(&log->kept, buffer_bytes(&redacted));
}

void build_log_add(struct build_log *log, struct bytes output)
{
    const char *last_end = memrchr(output.data, '\n', output.size);
    if (last_end) {
        size_t whole_size = (size_t)(last_end + 1 - output.data);
        buffer_add(&log->unfinished_line, output.data, whole_size);
        keep(log, buffer_bytes(&log->unfinished_line));
        buffer_free(&log->unfinished_line);
        output = bytes_after(output, whole_size);
    }
    buffer_add(&log->unfinished_line, output.data, output.size);
}

struct bytes build_log_so_far(const struct build_log *log)
{
    return buffer_bytes(&log->kept.text);
}

char *build_log_end(struct build_log *log)
{
    (void)capture_end(&log->kept);
    strings_free(&log->secrets);
    buffer_free(&log->unfinished_line);
    return buffer_take(&log->kept.text);
}
