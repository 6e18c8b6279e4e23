#include "api/compat/job_report.h"

#include <inttypes.h>

#include "base/cleanup.h"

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

void report_add_advice(struct buffer *out, const char *message, const struct advice *advice)
{
    auto_buffer struct buffer line = {0};
    advice_reword(&line, message, advice);
    report_add_line(out, buffer_bytes(&line));
}

/* An exception's message is the program's own, and a verdict's may quote the program. */
void report_add_error(struct buffer *out, const struct job_result *job, const struct advice *advice)
{
    struct bytes message = buffer_bytes(&job->error.message);
    if (job->error.exception || job->status == STATUS_BLOCKED || job->status == STATUS_STOPPED)
        report_add_line(out, message);
    else
        report_add_advice(out, message.data, advice);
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

void report_add_denials(struct buffer *out, const struct job_result *job,
                        const struct advice *advice)
{
    if (job->error.hint)
        report_add_advice(out, job->error.hint, advice);
    for (size_t i = 0; i < job->denials.count; i++) {
        const struct counted_denial *denial = &job->denials.items[i];
        end_line(out);
        buffer_format(out, "Denied (%s): ", denial->kind);
        if (!strcmp(denial->kind,
                    "processes")) /* Its target is the limit, and not the program's. */
            advice_reword(out, denial->target, advice);
        else
            buffer_add_text(out, denial->target);
        buffer_add_text(out, ".");
        if (!i || strcmp(denial->hint, denial[-1].hint) != 0) {
            buffer_add_text(out, " ");
            advice_reword(out, denial->hint, advice);
        }
        end_line(out);
    }
}

struct bytes report_without_line_end(struct bytes line)
{
    line.size -= bytes_end_with(line, "\n");
    return line;
}
