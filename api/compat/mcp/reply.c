#include "api/compat/mcp/reply.h"

#include "api/compat/job_report.h"
#include "api/http/routes/job_calls.h"
#include "api/http/server/body.h"
#include "base/cleanup.h"
#include "base/codec.h"
#include "base/json.h"
#include "base/text.h"
#include <endian.h>
#include <stdarg.h>

enum { LINE_MAX_BYTES = 2000, IMAGE_MAX_PIXELS_A_SIDE = 8000 };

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

static const char *text_of(const json_t *object, const char *key)
{
    return json_bytes(json_member(object, key)).data;
}

static void add_output(struct reply *reply, const json_t *job)
{
    reply_add_excerpt(reply, json_bytes(json_member(job, "stdout")), STDOUT_MAX_BYTES);
    struct bytes errors = json_bytes(json_member(job, "stderr"));
    if (errors.size)
        reply_add_line(reply, "[stderr]");
    reply_add_excerpt(reply, errors, STDERR_MAX_BYTES);
}

static const json_t *first_form(const json_t *result, const char *const *types)
{
    for (; *types; types++)
        if (json_member(result, *types))
            return json_member(result, *types);
    return NULL;
}

static bool add_picture(struct reply *reply, const json_t *result)
{
    static const char *const types[] = {"image/png", "image/jpeg", "image/gif", "image/webp", NULL};
    const json_t *encoded = first_form(result, types);
    auto_buffer struct buffer image = {0};
    if (!encoded || !base64_parse(&image, json_bytes(encoded)))
        return false;
    reply_add_image(reply, buffer_bytes(&image));
    return true;
}

/* Prefers the plain form, unless it is only Python's "<Thing object at 0x…>". */
static struct bytes best_text(const json_t *result)
{
    static const char *const richer[] = {"text/markdown", "application/json", "text/latex",
                                         "text/html", NULL};
    struct bytes plain = json_bytes(json_member(result, "text/plain"));
    const json_t *rich = first_form(result, richer);
    return rich && (!plain.size || bytes_start_with(plain, "<")) ? json_bytes(rich) : plain;
}

/* Returns whether any of them was a picture. */
static bool add_results(struct reply *reply, const json_t *results)
{
    size_t count = json_array_size(results), start = reply->text.size, left_out = 0;
    bool has_picture = false;
    for (size_t i = 0; i < count; i++) {
        const json_t *result = json_array_get(results, i);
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
static void add_files(struct reply *reply, struct job *job, const json_t *view, bool shows_pictures)
{
    const json_t *files = json_member(view, "files");
    size_t count = json_array_size(files);
    if (count && json_member(view, "session_id"))
        reply_add_line(reply, "[files written]");
    else if (count)
        reply_add_line(reply,
                       "[files written; a later run will not have them, but read_file does, "
                       "with job_id %s]",
                       job_id(job));
    for (size_t i = 0; i < count && i < MAX_LISTED_FILES; i++) {
        const json_t *file = json_array_get(files, i);
        reply_add_line(reply, "%.200s (%" JSON_INTEGER_FORMAT " bytes)", text_of(file, "path"),
                       json_integer_value(json_member(file, "size")));
        if (shows_pictures && json_array_size(reply->images) < REPLY_MAX_IMAGES)
            add_saved_picture(reply, job, text_of(file, "path"));
    }
    if (count > MAX_LISTED_FILES)
        reply_add_line(reply, "and %zu more", count - MAX_LISTED_FILES);
}

static void add_findings(struct reply *reply, const json_t *verdict)
{
    const json_t *findings = json_member(verdict, "findings");
    for (size_t i = 0; i < json_array_size(findings) && i < MAX_REMARKS; i++) {
        const json_t *finding = json_array_get(findings, i);
        json_int_t line = json_integer_value(json_member(finding, "line"));
        if (line)
            reply_add_line(reply, "line %" JSON_INTEGER_FORMAT ": %.300s", line,
                           text_of(finding, "message"));
        else
            reply_add_line(reply, "%.300s", text_of(finding, "message"));
    }
    reply_add_line(reply, "Nothing ran, and the same code will be blocked again. Do the task "
                          "without what was found, or tell the user why it cannot be done.");
}

static void add_failure(struct reply *reply, const json_t *job)
{
    const json_t *error = json_member(job, "error");
    const char *status = text_of(job, "status"), *type = text_of(error, "type");
    json_int_t line = json_integer_value(json_member(error, "line"));
    auto_buffer struct buffer exception = {0};
    if (strcmp(type, status) != 0) {
        buffer_add_text(&exception, type);
        if (line)
            buffer_format(&exception, " at line %" JSON_INTEGER_FORMAT, line);
        buffer_add_text(&exception, ": ");
    }
    reply_add_line(reply, "[%s] %s%s", status, buffer_bytes(&exception).data,
                   text_of(error, "message"));
    reply_add_line(reply, "%s", text_of(error, "hint"));
    if (report_status(job) == STATUS_BLOCKED)
        add_findings(reply, json_member(job, "analysis"));
}

static void add_remarks(struct reply *reply, const json_t *job)
{
    const json_t *denials = json_member(job, "denials"), *warnings = json_member(job, "warnings");
    const char *last_hint = "";
    for (size_t i = 0; i < json_array_size(denials) && i < MAX_REMARKS; i++) {
        const json_t *denial = json_array_get(denials, i);
        const char *hint = text_of(denial, "hint");
        reply_add_line(reply, "[denied: %s] %.200s", text_of(denial, "kind"),
                       text_of(denial, "target"));
        if (strcmp(hint, last_hint) != 0)
            reply_add_line(reply, "%s", hint);
        last_hint = hint;
    }
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const json_t *warning = json_array_get(warnings, i);
        reply_add_line(reply, "[warning: %s] %s", text_of(warning, "code"),
                       text_of(warning, "message"));
    }
}

static void add_view(struct reply *reply, struct job *job, const json_t *view)
{
    add_output(reply, view);
    bool has_picture = add_results(reply, json_member(view, "results"));
    add_files(reply, job, view, !has_picture);
    reply->is_error = report_status(view) != STATUS_SUCCEEDED;
    if (reply->is_error)
        add_failure(reply, view);
    add_remarks(reply, view);
    if (!reply->text.size && !reply->images)
        reply_add_line(reply, "[succeeded, with no output%s]",
                       json_member(view, "session_id") ? "" : "; print what you want to see");
}

int reply_add_job(struct reply *reply, struct request *request, struct job *job, struct error *err)
{
    json_t *view = NULL;
    int r = view_job(request, job, &view, err);
    if (r >= 0)
        add_view(reply, job, view);
    json_decref(view);
    /* The reply holds only excerpts, so the room is given back for the next call of a batch. */
    answer_count(request, 0);
    return r;
}
