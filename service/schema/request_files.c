#include "schema/request_files.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "schema/fields.h"

enum { FILES_MOST = 10000, ENTRIES_PER_MIB = 256 };

enum encoding { ENCODING_UTF8, ENCODING_BASE64 };
static const char *const encoding_names[] = {"utf8", "base64", NULL};

struct bytes request_keep(struct job_request *request, struct buffer *buffer)
{
    request->decoded = xrealloc(request->decoded, request->decoded_count + 1, sizeof *buffer);
    struct buffer *kept = &request->decoded[request->decoded_count++];
    *kept = *buffer;
    *buffer = (struct buffer){0};
    return buffer_bytes(kept);
}

static int read_encoded(struct job_request *request, struct fields fields, const char *name,
                        const char *encoding_name, struct bytes *value, struct error *err)
{
    int encoding = ENCODING_UTF8;
    *value = bytes_of("");
    int r = field_bytes(fields, name, value, err);
    if (r >= 0)
        r = field_choice(fields, encoding_name, encoding_names, &encoding, err);
    if (r < 0 || encoding == ENCODING_UTF8)
        return r;

    auto_buffer struct buffer decoded = {0};
    if (!base64_parse(&decoded, *value))
        return refuse_value(err, field_name(fields, name).text,
                            "base64, in the standard alphabet and with its padding",
                            json_object_get(fields.object, name));
    *value = request_keep(request, &decoded);
    return 0;
}

int request_read_stdin(struct job_request *request, struct error *err)
{
    return read_encoded(request, (struct fields){request->body}, "stdin", "stdin_encoding",
                        &request->program.input, err);
}

static int read_file(struct job_request *request, struct fields fields, struct input_file *file,
                     struct error *err)
{
    static const char *const known[] = {"path", "content", "encoding", NULL};
    const char *path = "";
    char *normalised = NULL;
    int r = fields_check(fields, known, err);
    if (r >= 0)
        r = field_require(fields, "path", err);
    if (r >= 0)
        r = field_text(fields, "path", &path, err);
    if (r >= 0)
        r = workspace_path(path, field_name(fields, "path").text, &normalised, err);
    file->path = normalised;
    if (r >= 0)
        r = field_require(fields, "content", err);
    return r < 0 ? r : read_encoded(request, fields, "content", "encoding", &file->content, err);
}

static bool is_same_or_under(const char *path, const char *other)
{
    size_t size = strlen(other);
    return !strncmp(path, other, size) && (!path[size] || path[size] == '/');
}

static int rank(char c)
{
    return c == '\0' ? 0 : c == '/' ? 1 : (unsigned char)c + 1;
}

/* Orders positions in `files` so that whatever is under a path comes straight after it. */
static int compare_positions(const void *left, const void *right, void *files)
{
    size_t i = *(const size_t *)left, j = *(const size_t *)right;
    const char *a = ((struct input_file *)files)[i].path, *b = ((struct input_file *)files)[j].path;
    for (; *a && *a == *b; a++)
        b++;
    return *a == *b ? (i > j) - (i < j) : rank(*a) - rank(*b);
}

static struct field_name path_field(size_t position)
{
    return field_name((struct fields){.path = field_element("files", position).text}, "path");
}

static size_t *sort_positions(const struct program *program)
{
    size_t *order = xcalloc(program->file_count, sizeof *order);
    for (size_t i = 0; i < program->file_count; i++)
        order[i] = i;
    qsort_r(order, program->file_count, sizeof *order, compare_positions, program->files);
    return order;
}

static int check_overlaps(const struct program *program, const size_t *order, struct error *err)
{
    for (size_t i = 1; i < program->file_count; i++) {
        const char *path = program->files[order[i]].path;
        const char *earlier = program->files[order[i - 1]].path;
        if (is_same_or_under(path, earlier))
            return refuse_field(err, path_field(order[i]).text, "%s files[%zu], \"%s\"",
                                strcmp(path, earlier) ? "is under a file:" : "is the same path as",
                                order[i - 1], earlier);
    }
    return 0;
}

static int check_main_file(const struct program *program, const char *main_file, struct error *err)
{
    for (size_t i = 0; i < program->file_count; i++)
        if (is_same_or_under(program->files[i].path, main_file))
            return refuse_field(err, path_field(i).text,
                                "\"%s\" is where `code` is written; choose another name",
                                main_file);
    return 0;
}

/* A file in memory takes whole pages. */
static int64_t room_for(struct bytes content)
{
    return (int64_t)roundup(content.size, (size_t)getpagesize());
}

static int check_room(const struct program *program, int64_t used, struct error *err)
{
    for (size_t i = 0; i < program->file_count; i++)
        used += room_for(program->files[i].content);
    int64_t disk_mb = program->limits.of[LIMIT_DISK_MB];
    if (used > disk_mb * MIB)
        return refuse_field(err, "files", "need %" PRId64 " MiB, and limits.disk_mb is %" PRId64,
                            howmany(used, MIB), disk_mb);
    return 0;
}

/* How many directories of `path` are not also those of `earlier`. */
static int64_t count_new_directories(const char *path, const char *earlier)
{
    for (; *path && *path == *earlier; path++)
        earlier++;
    int64_t count = 0;
    for (; *path; path++)
        count += *path == '/';
    return count;
}

/* A sandbox's disk bounds the number of files and directories too, even of empty ones. */
static int check_entries(const struct program *program, const size_t *order, struct error *err)
{
    int64_t entries = 0;
    const char *earlier = "";
    for (size_t i = 0; i < program->file_count; i++) {
        const char *path = program->files[order[i]].path;
        entries += 1 + count_new_directories(path, earlier);
        earlier = path;
    }
    int64_t disk_mb = program->limits.of[LIMIT_DISK_MB];
    if (entries > disk_mb * ENTRIES_PER_MIB)
        return refuse_field(err, "files",
                            "make %" PRId64 " files and directories, which need %" PRId64
                            " MiB, and limits.disk_mb is %" PRId64,
                            entries, howmany(entries, ENTRIES_PER_MIB), disk_mb);
    return 0;
}

int request_check_files(const struct program *program, const char *main_file, struct error *err)
{
    if (!program->file_count)
        return 0;
    auto_free size_t *order = sort_positions(program);
    int r = main_file ? check_main_file(program, main_file, err) : 0;
    if (r >= 0)
        r = check_overlaps(program, order, err);
    if (r >= 0)
        r = check_room(program, main_file ? room_for(program->code) : 0, err);
    return r < 0 ? r : check_entries(program, order, err);
}

int request_read_files(struct job_request *request, struct error *err)
{
    json_t *array = NULL;
    int r = field_array((struct fields){request->body}, "files", &array, err);
    size_t count = json_array_size(array);
    if (r < 0 || !count)
        return r;
    if (count > FILES_MOST)
        return refuse_field(err, "files", "expected at most %d files, got %zu", FILES_MOST, count);

    struct program *program = &request->program;
    program->files = xcalloc(count, sizeof *program->files);
    program->file_count = count;
    for (size_t i = 0; i < count && r >= 0; i++) {
        struct field_name path = field_element("files", i);
        r = read_file(request, (struct fields){json_array_get(array, i), path.text},
                      &program->files[i], err);
    }
    return r;
}
