#include "api/compat/mcp/reply.h"

#include "api/compat/job_report.h"
#include "api/http/routes/job_calls.h"
#include "api/http/server/body.h"
#include "base/cleanup.h"
#include "base/codec.h"
#include "base/json.h"
#include "base/text.h"
#include <endian.h>
#include <inttypes.h>
#include <stdarg.h>

enum { LINE_MAX_BYTES = 2000, IMAGE_MAX_PIXELS_A_SIDE = 8000 };

#define SHARED_TOPICS                                                                              \
    [ADVICE_NETWORK_OFF] = ADVICE_NATIVE, [ADVICE_INPUT] = ADVICE_NATIVE,                          \
    [ADVICE_OUTPUT] = "Use a relative path: read_file can read what is written under /workspace.", \
    [ADVICE_SESSIONS] = "End one with end_session."

static const struct advice run_advice = {
    .limits = {[LIMIT_TIMEOUT_MS] = ADVICE_NATIVE,
               [LIMIT_MEMORY_MB] = ADVICE_NATIVE,
               [LIMIT_DISK_MB] = ADVICE_NATIVE,
               [LIMIT_PROCESSES] = ADVICE_NATIVE},
    .topics = {[ADVICE_HOSTS] = ADVICE_NATIVE, SHARED_TOPICS},
    .environment = "call run_code with the environment",
};

/* A session's settings are fixed when it is created. */
static const struct advice session_advice = {
    .limits = {[LIMIT_TIMEOUT_MS] = ADVICE_NATIVE,
               [LIMIT_MEMORY_MB] = "For more, call create_session with a larger limits.memory_mb.",
               [LIMIT_DISK_MB] = "For more, call create_session with a larger limits.disk_mb.",
               [LIMIT_PROCESSES] = "For more, call create_session with a larger limits.processes."},
    .topics = {[ADVICE_HOSTS] =
                   ("A session gets its hosts when it starts, so call create_session with "
                    "this host in network.allow."),
               SHARED_TOPICS},
    .environment = "call create_session with the environment",
};

static const struct advice *advice_for(const struct job_result *job)
{
    return job->is_session_call ? &session_advice : &run_advice;
}

void reply_add_refusal(struct reply *reply, const struct error *err, bool is_about_session)
{
    reply->is_error = true;
    report_add_advice(&reply->text, err->message, is_about_session ? &session_advice : &run_advice);
}

void reply_add_line(struct reply *reply, const char *format, ...)
{
    char line[LINE_MAX_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    report_add_line(&reply->text, bytes_of(line));
}

void reply_add_excerpt(struct reply *reply, struct bytes text, size_t max)
{
    if (text.size <= max) {
        report_add_line(&reply->text, text);
        return;
    }
    struct bytes start = utf8_prefix(text, max / 2);
    struct bytes end = bytes_after(text, utf8_prefix(text, text.size - max / 2).size);
    report_add_line(&reply->text, start);
    reply_add_line(reply,
                   "[... %zu bytes are left out here. To see them, print a smaller part ...]",
                   text.size - start.size - end.size);
    report_add_line(&reply->text, end);
}

/* The type is told by content, since a model's API refuses the whole conversation over one
 * mislabelled image. */
const char *image_type_of(struct bytes start)
{
    static const struct {
        size_t offset;
        const char *signature, *type;
    } formats[] = {
        {0, "\x89PNG\r\n\x1a\n", "image/png"},
        {0, "\xff\xd8\xff", "image/jpeg"},
        {0, "GIF87a", "image/gif"},
        {0, "GIF89a", "image/gif"},
        {8, "WEBPVP8", "image/webp"},
    };
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (start.size > formats[i].offset &&
            bytes_start_with(bytes_after(start, formats[i].offset), formats[i].signature))
            return formats[i].type;
    return NULL;
}

/* A long, plain chart can be few bytes and still too many pixels. */
static bool is_oversized_png(const char *type, struct bytes image)
{
    enum { SIDES_OFFSET = 16 };
    uint32_t sides[2];
    if (strcmp(type, "image/png") != 0 || image.size < SIDES_OFFSET + sizeof sides)
        return false;
    memcpy(sides, image.data + SIDES_OFFSET, sizeof sides);
    return be32toh(sides[0]) > IMAGE_MAX_PIXELS_A_SIDE ||
           be32toh(sides[1]) > IMAGE_MAX_PIXELS_A_SIDE;
}

void reply_add_image(struct reply *reply, struct bytes image)
{
    const char *type = image_type_of(image);
    if (!type) {
        reply_add_line(reply, "[An image is left out: it is not a PNG, JPEG, GIF or WebP.]");
    } else if (json_array_size(reply->images) == REPLY_MAX_IMAGES) {
        reply_add_line(reply, "[An image is left out: a call shows at most %d.]", REPLY_MAX_IMAGES);
    } else if (reply->image_bytes + image.size > REPLY_MAX_IMAGE_BYTES ||
               is_oversized_png(type, image)) {
        reply_add_line(reply,
                       "[An image is left out: a call shows %d MiB in all, and %d pixels a side. "
                       "Make it smaller.]",
                       REPLY_MAX_IMAGE_BYTES >> 20, IMAGE_MAX_PIXELS_A_SIDE);
    } else {
        reply->image_bytes += image.size;
        reply->images = reply->images ? reply->images : json_array();
        (void)json_array_append_new(reply->images,
                                    json_pack("{s:s, s:o, s:s}", "type", "image", "data",
                                              json_of_base64(image), "mimeType", type));
    }
}

void reply_set_value(struct reply *reply, json_t *value)
{
    reply->value = value;
    json_add_to(&reply->text, value, 0);
}

json_t *reply_finish(struct reply *reply)
{
    json_t *content = json_array();
    if (reply->text.size)
        (void)json_array_append_new(content, json_pack("{s:s, s:o}", "type", "text", "text",
                                                       json_of_bytes(buffer_bytes(&reply->text))));
    if (reply->images)
        (void)json_array_extend(content, reply->images);
    json_t *result = json_pack("{s:o, s:b, s:o*}", "content", content, "isError", reply->is_error,
                               "structuredContent", reply->value);
    json_decref(reply->images);
    buffer_free(&reply->text);
    *reply = (struct reply){0};
    return result;
}

enum {
    STDOUT_MAX_BYTES = 16000,
    STDERR_MAX_BYTES = 6000,
    VALUE_MAX_BYTES = 6000,
    VALUES_MAX_BYTES = 8000, /* The last result, a call's value, is shown even past this. */
    MAX_LISTED_FILES = 20,
    MAX_REMARKS = 8, /* It bounds the denials, and the findings. */
};

static void add_output(struct reply *reply, const struct job_result *job)
{
    reply_add_excerpt(reply, job->output[STREAM_STDOUT], STDOUT_MAX_BYTES);
    struct bytes errors = job->output[STREAM_STDERR];
    if (errors.size)
        reply_add_line(reply, "[stderr]");
    reply_add_excerpt(reply, errors, STDERR_MAX_BYTES);
}

/* Its `data` is NULL if the result has none of these forms. */
static struct bytes first_form(const struct rich_result *result, const char *const *types)
{
    for (; *types; types++)
        for (size_t i = 0; i < result->form_count; i++)
            if (!strcmp(result->forms[i].media_type, *types))
                return result->forms[i].content;
    return (struct bytes){0};
}

static bool add_picture(struct reply *reply, const struct rich_result *result)
{
    static const char *const types[] = {"image/png", "image/jpeg", "image/gif", "image/webp", NULL};
    struct bytes encoded = first_form(result, types);
    auto_buffer struct buffer image = {0};
    if (!encoded.data || !base64_parse(&image, encoded))
        return false;
    reply_add_image(reply, buffer_bytes(&image));
    return true;
}

/* Prefers the plain form, unless it is only Python's "<Thing object at 0x…>". */
static struct bytes best_text(const struct rich_result *result)
{
    static const char *const richer[] = {"text/markdown", "application/json", "text/latex",
                                         "text/html", NULL};
    struct bytes plain = first_form(result, (const char *[]){"text/plain", NULL});
    struct bytes rich = first_form(result, richer);
    return rich.data && (!plain.size || bytes_start_with(plain, "<")) ? rich : plain;
}

/* Returns whether any of them was a picture. */
static bool add_results(struct reply *reply, const struct job_result *job)
{
    size_t count = job->result_count, start = reply->text.size, left_out = 0;
    bool has_picture = false;
    for (size_t i = 0; i < count; i++) {
        const struct rich_result *result = &job->results[i];
        if (reply->text.size - start > VALUES_MAX_BYTES && i + 1 < count) {
            left_out++;
        } else if (add_picture(reply, result)) {
            has_picture = true;
        } else {
            reply_add_line(reply, "[result]");
            reply_add_excerpt(reply, best_text(result), VALUE_MAX_BYTES);
        }
    }
    if (left_out)
        reply_add_line(reply, "[%zu results are left out. Display fewer at a time.]", left_out);
    return has_picture;
}

static void add_saved_picture(struct reply *reply, struct job *job, const char *path)
{
    struct job_file file;
    struct error gone;
    if (job_open_file(job, path, &file, &gone) < 0)
        return;
    auto_close int fd = file.fd;
    if (!bytes_start_with(bytes_of(file.media_type), "image/") || file.size > REPLY_MAX_IMAGE_BYTES)
        return;
    auto_buffer struct buffer image = {0};
    ssize_t got =
        pread(fd, buffer_reserve(&image, (size_t)file.size), (size_t)file.size, (off_t)file.offset);
    buffer_resize(&image, got > 0 ? (size_t)got : 0);
    if (image_type_of(buffer_bytes(&image)))
        reply_add_image(reply, buffer_bytes(&image));
}

/* Models often save a chart instead of showing it, and as often do both. */
static void add_files(struct reply *reply, const struct job_result *job, bool shows_pictures)
{
    size_t count = job->file_count;
    if (count && job->is_session_call)
        reply_add_line(reply, "[files written]");
    else if (count)
        reply_add_line(reply,
                       "[files written; a later run will not have them, but read_file does, "
                       "with job_id %s]",
                       job_id(job->job));
    for (size_t i = 0; i < count && i < MAX_LISTED_FILES; i++) {
        const struct result_file *file = &job->files[i];
        reply_add_line(reply, "%.200s (%" PRId64 " bytes)", file->path, file->size);
        if (shows_pictures && json_array_size(reply->images) < REPLY_MAX_IMAGES)
            add_saved_picture(reply, job->job, file->path);
    }
    if (count > MAX_LISTED_FILES)
        reply_add_line(reply, "and %zu more", count - MAX_LISTED_FILES);
}

static void add_findings(struct reply *reply, const struct job_result *job)
{
    for (size_t i = 0; i < job->finding_count && i < MAX_REMARKS; i++) {
        const struct result_finding *finding = &job->findings[i];
        if (finding->line)
            reply_add_line(reply, "line %d: %.300s", finding->line, finding->message);
        else
            reply_add_line(reply, "%.300s", finding->message);
    }
    reply_add_line(reply, "Nothing ran, and the same code will be blocked again. Do the task "
                          "without what was found, or tell the user why it cannot be done.");
}

static void add_failure(struct reply *reply, const struct job_result *job)
{
    const struct run_error *error = &job->error;
    auto_buffer struct buffer exception = {0};
    if (error->exception) {
        buffer_add_text(&exception, error->exception);
        if (error->line)
            buffer_format(&exception, " at line %d", error->line);
        buffer_add_text(&exception, ": ");
    }
    auto_buffer struct buffer message = {0};
    report_add_error(&message, job, advice_for(job));
    reply_add_line(reply, "[%s] %s%s", status_names[job->status], buffer_bytes(&exception).data,
                   buffer_bytes(&message).data);
    if (error->hint)
        report_add_advice(&reply->text, error->hint, advice_for(job));
    if (job->status == STATUS_BLOCKED)
        add_findings(reply, job);
}

static void add_remarks(struct reply *reply, const struct job_result *job)
{
    const char *last_hint = "";
    for (size_t i = 0; i < job->denials.count && i < MAX_REMARKS; i++) {
        const struct counted_denial *denial = &job->denials.items[i];
        reply_add_line(reply, "[denied: %s] %.200s", denial->kind, denial->target);
        if (strcmp(denial->hint, last_hint) != 0)
            report_add_advice(&reply->text, denial->hint, advice_for(job));
        last_hint = denial->hint;
    }
    for (size_t i = 0; i < job->warnings.count; i++) {
        auto_buffer struct buffer message = {0};
        advice_reword(&message, job->warnings.items[i].message, advice_for(job));
        reply_add_line(reply, "[warning: %s] %s", job->warnings.items[i].code,
                       buffer_bytes(&message).data);
    }
}

static void add_job(struct reply *reply, const struct job_result *job)
{
    add_output(reply, job);
    bool has_picture = add_results(reply, job);
    add_files(reply, job, !has_picture);
    reply->is_error = job->status != STATUS_SUCCEEDED;
    if (reply->is_error)
        add_failure(reply, job);
    add_remarks(reply, job);
    if (!reply->text.size && !reply->images)
        reply_add_line(reply, "[succeeded, with no output%s]",
                       job->is_session_call ? "" : "; print what you want to see");
}

int reply_add_job(struct reply *reply, struct request *request, struct job *job, struct error *err)
{
    auto_result struct job_result result = {0};
    int r = read_result(request, job, &result, err);
    if (r >= 0)
        add_job(reply, &result);
    /* The reply holds only excerpts, so the room is given back for the next call of a batch. */
    answer_count(request, 0);
    return r;
}
