#include "api/compat/job_report.h"

#include "base/json.h"
#include "base/text.h"

enum status report_status(const json_t *job)
{
    return (enum status)name_index(status_names, json_text_member(job, "status"));
}

bool report_is_truncated(const json_t *job)
{
    return json_is_true(json_object_get(job, "stdout_truncated")) ||
           json_is_true(json_object_get(job, "stderr_truncated"));
}

int report_exit_code(const json_t *job)
{
    int own = (int)json_integer_value(json_object_get(job, "exit_code"));
    return own || report_status(job) == STATUS_SUCCEEDED ? own : 1;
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

void report_add_ending(struct buffer *out, const json_t *job, const struct limit_advice *advice)
{
    struct bytes message = json_bytes(json_object_get(json_member(job, "error"), "message"));
    enum status status = report_status(job);
    if (status != STATUS_TIMEOUT && status != STATUS_MEMORY_LIMIT) {
        report_add_line(out, message);
        return;
    }
    end_line(out);
    buffer_format(out, "%.*s %s\n", first_sentence_size(message.data), message.data,
                  status == STATUS_TIMEOUT ? advice->time : advice->memory);
}

void report_add_truncation(struct buffer *out, const json_t *job)
{
    if (!report_is_truncated(job))
        return;
    end_line(out);
    const json_t *limit = json_object_get(json_object_get(job, "limits"), "output_bytes");
    buffer_format(out,
                  "The program printed more than %" JSON_INTEGER_FORMAT
                  " bytes, so the middle of its output is missing.\n",
                  json_integer_value(limit));
}

void report_add_denials(struct buffer *out, const json_t *job)
{
    const json_t *denials = json_object_get(job, "denials");
    for (size_t i = 0; i < json_array_size(denials); i++) {
        const json_t *denial = json_array_get(denials, i);
        const char *hint = json_text_member(denial, "hint");
        end_line(out);
        buffer_format(out, "Denied (%s): %s. %.*s\n", json_text_member(denial, "kind"),
                      json_text_member(denial, "target"), first_sentence_size(hint), hint);
    }
}

struct bytes report_without_line_end(struct bytes line)
{
    line.size -= bytes_end_with(line, "\n");
    return line;
}
