/* The type of a request's `files`, and the checks that they can all be written. */
#include <inttypes.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "sandbox/layout.h"
#include "schema/field_types.h"

enum { MAX_FILES = 10000, ENTRIES_PER_MIB = 256 };

static struct field_name path_field(size_t position)
{
    return field_key(field_element("files", position).text, "path");
}

static struct input_file *add_file(struct program *program, const char *path, struct bytes content)
{
    program->files = xrealloc(program->files, program->file_count + 1, sizeof *program->files);
    struct input_file *file = &program->files[program->file_count++];
    *file = (struct input_file){xstrdup(path), content};
    return file;
}

struct input_file *job_request_add_file(struct job_request *request, const char *path,
                                        struct bytes content)
{
    return add_file(&request->program, path, content);
}

static int read_file(struct field_value value, struct fields from, struct error *err)
{
    static const char *const known[] = {"path", "content", "encoding", "executable", NULL};
    const char *path = "";
    struct bytes content = {0};
    bool is_executable = false;
    int r = fields_check(from, known, err);
    if (r >= 0)
        r = field_require(from, "path", err);
    if (r >= 0)
        r = field_text(from, "path", &path, err);
    if (r >= 0)
        r = field_require(from, "content", err);
    if (r >= 0)
        r = field_encoded(from, "content", "encoding", value.storage, &content, err);
    if (r >= 0)
        r = field_boolean(from, "executable", &is_executable, err);
    if (r >= 0)
        add_file(value.member, path, content)->is_executable = is_executable;
    return r;
}

static int read_files(struct field_value value, struct fields from, struct error *err)
{
    json_t *array = NULL;
    int r = field_array(from, "files", &array, err);
    if (r >= 0)
        r = expect_count(json_array_size(array), MAX_FILES, "files", "files", err);
    for (size_t i = 0; r >= 0 && i < json_array_size(array); i++) {
        struct field_name path = field_element("files", i);
        r = read_file(value, (struct fields){json_array_get(array, i), path.text}, err);
    }
    return r;
}

/* This also puts each path in its normal form. */
static int check_files(struct field_value value, struct error *err)
{
    struct program *program = value.member;
    int r = expect_count(program->file_count, MAX_FILES, "files", "files", err);
    for (size_t i = 0; r >= 0 && i < program->file_count; i++) {
        char *normal = NULL;
        r = workspace_path(program->files[i].path, path_field(i).text, &normal, err);
        if (r >= 0) {
            free((char *)program->files[i].path);
            program->files[i].path = normal;
        }
    }
    return r;
}

static void show_files(struct field_value value, json_t *body)
{
    struct program *program = value.member;
    json_t *array = json_array();
    for (size_t i = 0; i < program->file_count; i++) {
        json_t *file = json_pack("{s:s}", "path", program->files[i].path);
        put_encoded(file, "content", "encoding", value.storage, &program->files[i].content);
        if (program->files[i].is_executable)
            (void)json_object_set_new(file, "executable", json_true());
        (void)json_array_append_new(array, file);
    }
    (void)json_object_set_new(body, "files", array);
}

static void free_files(void *member)
{
    struct program *program = member;
    for (size_t i = 0; i < program->file_count; i++)
        free((char *)program->files[i].path);
    free(program->files);
}

/* Returns NULL for a path that will be refused later. */
static char *normal_path_of(const json_t *file)
{
    const char *path = json_text_member(file, "path");
    char *normal = NULL;
    struct error ignored;
    return path && workspace_path(path, "path", &normal, &ignored) >= 0 ? normal : NULL;
}

static json_t *merge_files(json_t *defaults, json_t *own)
{
    if (!json_is_array(own))
        return json_incref(own);
    json_auto_t *own_paths = json_object();
    for (size_t i = 0; i < json_array_size(own); i++) {
        auto_free char *path = normal_path_of(json_array_get(own, i));
        if (path)
            (void)json_object_set_new(own_paths, path, json_true());
    }
    json_t *merged = json_copy(own);
    for (size_t i = 0; i < json_array_size(defaults); i++) {
        auto_free char *path = normal_path_of(json_array_get(defaults, i));
        if (!path || !json_object_get(own_paths, path))
            (void)json_array_append(merged, json_array_get(defaults, i));
    }
    return merged;
}

static void decode_files(const struct field *field, json_t *body)
{
    const json_t *files = json_object_get(body, field->name);
    if (!json_is_array(files))
        return;
    json_t *decoded = json_array();
    for (size_t i = 0; i < json_array_size(files); i++) {
        json_t *file = json_copy(json_array_get(files, i));
        decode_member(file, "content", "encoding");
        (void)json_array_append_new(decoded, file);
    }
    (void)json_object_set_new(body, field->name, decoded);
}

const struct field_type files_type = {.read = read_files,
                                      .check = check_files,
                                      .show = show_files,
                                      .free = free_files,
                                      .merge = merge_files,
                                      .decode = decode_files};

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
        if (path_is_within(path, earlier))
            return refuse_field(err, path_field(order[i]).text, "%s files[%zu], \"%s\"",
                                strcmp(path, earlier) ? "is under a file:" : "is the same path as",
                                order[i - 1], earlier);
    }
    return 0;
}

static int check_main_file(const struct program *program, const char *main_file, struct error *err)
{
    for (size_t i = 0; i < program->file_count; i++)
        if (path_is_within(program->files[i].path, main_file))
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

/* Counts the directories of `path` that are not also those of `earlier`. */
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

int check_files_fit(const struct program *program, const char *main_file, struct error *err)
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
