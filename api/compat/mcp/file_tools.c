/* write_file and read_file. */
#include <inttypes.h>
#include <sys/param.h>

#include "api/compat/mcp/tools.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"
#include "sandbox/layout.h"
#include "schema/fields.h"
#include "sessions/files.h"

enum { TEXT_PART_BYTES = 32000, BINARY_PART_BYTES = 12000, LISTING_MOST_BYTES = 16000 };
enum encoding { ENCODING_UTF8, ENCODING_BASE64 };

static const char *const encodings[] = {"utf8", "base64", NULL};

int tool_write_file(struct tool_call *call, struct error *err)
{
    struct fields arguments = {call->arguments};
    const char *given = NULL;
    struct bytes content = {0};
    int encoding = ENCODING_UTF8;
    int r = field_text(arguments, "path", &given, err);
    if (r >= 0)
        r = field_bytes(arguments, "content", &content, err);
    if (r >= 0)
        r = field_choice(arguments, "encoding", encodings, &encoding, err);
    if (r < 0)
        return r;
    auto_buffer struct buffer decoded = {0};
    if (encoding == ENCODING_BASE64) {
        if (!base64_parse(&decoded, content))
            return refuse_field(err, "content", "is not base64; for text, leave out encoding");
        content = buffer_bytes(&decoded);
    }

    auto_free char *path = session_path(SANDBOX_WORKSPACE, given);
    struct stat status;
    r = session_write_file(call->session, path, content, &status, err);
    if (r >= 0)
        reply_add_line(&call->reply, "Wrote %zu bytes to %s.", content.size, path);
    return r;
}

static struct buffer read_part(const struct job_file *file, int64_t offset, int64_t most)
{
    struct buffer part = {0};
    size_t size = (size_t)MIN(file->size - offset, most);
    ssize_t got =
        pread(file->fd, buffer_reserve(&part, size), size, (off_t)(file->offset + offset));
    buffer_resize(&part, got > 0 ? (size_t)got : 0);
    return part;
}

/* Returns how many bytes it has shown. */
static size_t add_part(struct reply *reply, struct bytes part, bool is_last)
{
    struct bytes text = {part.data, is_last ? part.size : utf8_whole_size(part)};
    if (utf8_is_valid(text) && !memchr(text.data, '\0', text.size)) {
        buffer_add(&reply->text, text.data, text.size);
        return text.size;
    }
    part.size = MIN(part.size, BINARY_PART_BYTES);
    reply_add_line(reply, "[not UTF-8 text, so in base64; run_code can decode or parse it]");
    base64_add(&reply->text, part);
    return part.size;
}

static int add_file(struct reply *reply, const struct job_file *file, int64_t offset,
                    struct error *err)
{
    if (offset > file->size)
        return refuse_field(err, "offset", "is past the file's %" PRId64 " bytes", file->size);
    auto_buffer struct buffer part = read_part(file, offset, TEXT_PART_BYTES);
    if (!offset && image_type_of(buffer_bytes(&part))) {
        /* One byte too many is enough for it to be left out, with the reason. */
        auto_buffer struct buffer image = read_part(file, 0, REPLY_MOST_IMAGE_BYTES + 1);
        reply_add_image(reply, buffer_bytes(&image));
        reply->is_error = !reply->images;
        return 0;
    }
    bool is_last = offset + (int64_t)part.size == file->size;
    int64_t next = offset + (int64_t)add_part(reply, buffer_bytes(&part), is_last);
    if (next < file->size)
        buffer_format(&reply->text,
                      "\n[The file has %" PRId64 " bytes. For more, use offset %" PRId64 ".]",
                      file->size, next);
    else if (!part.size)
        reply_add_line(reply, offset ? "[the end of the file]" : "[an empty file]");
    return 0;
}

static void list_entry(void *lines, const struct file_entry *entry)
{
    const char *name = strrchr(entry->path, '/') + 1;
    if (S_ISDIR(entry->status.st_mode))
        buffer_format(lines, "%s/\n", name);
    else if (entry->link_target)
        buffer_format(lines, "%s -> %s\n", name, entry->link_target);
    else
        buffer_format(lines, "%s (%jd bytes)\n", name, (intmax_t)entry->status.st_size);
}

static int add_directory(struct tool_call *call, const char *path, struct error *err)
{
    auto_buffer struct buffer lines = {0};
    int r = session_list_directory(call->session, path, 1, list_entry, &lines, err);
    if (r < 0)
        return r;
    reply_add_line(&call->reply, "[the directory %s%s]", path, lines.size ? "" : " is empty");
    reply_add_excerpt(&call->reply, buffer_bytes(&lines), LISTING_MOST_BYTES);
    return 0;
}

static int read_from_session(struct tool_call *call, const char *given, int64_t offset,
                             struct error *err)
{
    auto_free char *path = session_path(SANDBOX_WORKSPACE, given);
    int64_t size = 0;
    auto_close int fd = session_open_file(call->session, path, &size, err);
    if (fd == -EISDIR)
        return add_directory(call, path, err);
    return fd < 0 ? fd : add_file(&call->reply, &(struct job_file){fd, 0, size}, offset, err);
}

static int read_from_job(struct tool_call *call, const char *id, const char *given, int64_t offset,
                         struct error *err)
{
    auto_free char *path = NULL;
    auto_job struct job *job = NULL;
    struct job_file file;
    int r = workspace_path(given, "path", &path, err);
    if (r >= 0)
        r = jobs_find(&call->request->caller, id, &job, err);
    if (r >= 0)
        r = job_open_file(job, path, &file, err);
    if (r < 0)
        return r;
    r = add_file(&call->reply, &file, offset, err);
    close_fd(&file.fd);
    return r;
}

int tool_read_file(struct tool_call *call, struct error *err)
{
    struct fields arguments = {call->arguments};
    const char *path = NULL, *job = NULL;
    int64_t offset = 0;
    int r = field_text(arguments, "path", &path, err);
    if (r >= 0)
        r = field_text(arguments, "job_id", &job, err);
    if (r >= 0)
        r = field_integer(arguments, "offset", 0, INT64_C(1) << 40, &offset, err);
    if (r < 0)
        return r;
    if (!call->session == !job)
        return refuse(err, ERROR_INVALID_REQUEST,
                      "Give either session_id, or the job_id of a run that wrote the file.");
    return job ? read_from_job(call, job, path, offset, err)
               : read_from_session(call, path, offset, err);
}
