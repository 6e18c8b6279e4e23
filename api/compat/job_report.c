#include "api/compat/job_report.h"

#include <inttypes.h>

bool report_is_truncated(const struct job_result *job)
{
    return job->truncated[STREAM_STDOUT] || job->truncated[STREAM_STDERR];
}

int report_exit_code(const struct job_result *job)
{
    return job->status == STATUS_SUCCEEDED || job->exit_code > 0 ? job->exit_code : 1;
}

static void end_line(struct buffer *out)
{
    if (out->size && !bytes_end_with(buffer_bytes(out), "\n"))
        buffer_add_text(out, "\n");
}

void report_add_line(struct buffer *out, struct bytes line)
{
    if (!line.size)
        return;
    end_line(out);
    buffer_add(out, line.data, line.size);
    end_line(out);
}

/* Messages and hints state the fact first, and give advice afterwards. */
static int first_sentence_size(const char *text)
{
    const char *end = strstr(text, ". ");
    return (int)(end ? (size_t)(end - text) + 1 : strlen(text));
}

void report_add_error(struct buffer *out, const struct job_result *job,
                      const struct limit_advice *advice)
{
    struct bytes message = buffer_bytes(&job->error.message);
    enum status status = job->status;
    if (status != STATUS_TIMEOUT && status != STATUS_MEMORY_LIMIT) {
        report_add_line(out, message);
        return;
    }
    end_line(out);
    buffer_format(out, "%.*s %s\n", first_sentence_size(message.data), message.data,
                  status == STATUS_TIMEOUT ? advice->time : advice->memory);
}

void report_add_truncation(struct buffer *out, const struct job_result *job)
{
    if (!report_is_truncated(job))
        return;
    end_line(out);
    buffer_format(out,
                  "The program printed more than %" PRId64
                  " bytes, so the middle of its output is missing.\n",
                  job->limits->of[LIMIT_OUTPUT_BYTES]);
}

void report_add_denials(struct buffer *out, const struct job_result *job)
{
    for (size_t i = 0; i < job->denials.count; i++) {
        const struct counted_denial *denial = &job->denials.items[i];
        end_line(out);
        buffer_format(out, "Denied (%s): %s. %.*s\n", denial->kind, denial->target,
                      first_sentence_size(denial->hint), denial->hint);
    }
}

struct bytes report_without_line_end(struct bytes line)
{
    line.size -= bytes_end_with(line, "\n");
    return line;
}
