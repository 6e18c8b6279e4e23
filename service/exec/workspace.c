#include "exec/workspace.h"

#include <fcntl.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "sandbox/layout.h"
#include "sandbox/sampling.h"

enum { MAX_FILES = 10000 };

static int compare_input_paths(const void *left, const void *right)
{
    return strcmp(((const struct input_file *)left)->path,
                  ((const struct input_file *)right)->path);
}

void input_files_sort(struct input_file *files, size_t count)
{
    qsort(files, count, sizeof *files, compare_input_paths);
}

const struct input_file *input_files_find(const struct input_file *files, size_t count,
                                          const char *path)
{
    return bsearch(&(struct input_file){path}, files, count, sizeof *files, compare_input_paths);
}

static int make_executable(const struct sandbox *sandbox, const char *path)
{
    auto_close int fd = sandbox_open(sandbox, path, O_RDONLY);
    return fd < 0 ? fd : fchmod(fd, 0755) < 0 ? -errno : 0;
}

int workspace_write(const struct sandbox *sandbox, const struct input_file *files, size_t count,
                    struct error *err)
{
    AS_SANDBOX_USER;
    for (size_t i = 0; i < count; i++) {
        auto_free char *path =
            xformat("%s%s", *files[i].path == '/' ? "" : SANDBOX_WORKSPACE "/", files[i].path);
        int r = sandbox_write_file(sandbox, path, files[i].content);
        if (r >= 0 && files[i].is_executable)
            r = make_executable(sandbox, path);
        if (r == -ENOSPC)
            return fail(err, ENOSPC, "%s does not fit; raise limits.disk_mb", files[i].path);
        if (r < 0)
            return fail(err, -r, "cannot write %s: %m", files[i].path);
    }
    return 0;
}

struct collection {
    const struct unchanged_test *unchanged;
    struct outcome *outcome;
    size_t room, left_out;
};

static int collect_file(void *context, const struct walked_file *file)
{
    struct collection *collection = context;
    const struct unchanged_test *unchanged = collection->unchanged;
    struct outcome *outcome = collection->outcome;
    if (unchanged->by_status && unchanged->by_status(unchanged->context, file))
        return 0;

    auto_buffer struct buffer content = {0};
    if (outcome->file_count == MAX_FILES || !utf8_is_valid(bytes_of(file->path)) ||
        walked_file_read(file, collection->room, &content) < 0) {
        collection->left_out++;
        return 0;
    }
    collection->room -= content.size;
    if (unchanged->by_content &&
        unchanged->by_content(unchanged->context, file, buffer_bytes(&content)))
        return 0;
    outcome->files = xrealloc(outcome->files, outcome->file_count + 1, sizeof *outcome->files);
    outcome->files[outcome->file_count++] = (struct output_file){xstrdup(file->path), content};
    content = (struct buffer){0};
    return 0;
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(((const struct output_file *)left)->path,
                  ((const struct output_file *)right)->path);
}

/* Sparse files and hard links can be far larger than what they take up. The service holds
 * them at their full size, so that must stay within memory that a budget has counted. */
static size_t room_for_files(const struct sandbox *sandbox)
{
    const int64_t *limits = sandbox_limits(sandbox)->of;
    if (limits[LIMIT_DISK_MB] <= limits[LIMIT_MEMORY_MB])
        return (size_t)(limits[LIMIT_DISK_MB] * MIB);
    int64_t used = disk_used_bytes(sandbox_root_fd(sandbox));
    return (size_t)MAX(used, limits[LIMIT_MEMORY_MB] * MIB);
}

void workspace_collect(const struct sandbox *sandbox, const struct unchanged_test *unchanged,
                       struct outcome *outcome)
{
    struct collection collection = {unchanged, outcome, room_for_files(sandbox)};
    int r = sandbox_walk(sandbox, SANDBOX_WORKSPACE, collect_file, &collection);
    /* The workspace is unmounted as soon as its session ends, which may be during a call. */
    if ((r && r != -ENOENT) || collection.left_out)
        outcome_warn(outcome, "files_omitted",
                     "Some files are left out. At most %d are returned, with UTF-8 names and at "
                     "most 64 directories deep. Sparse ones count in full toward limits.disk_mb "
                     "and limits.memory_mb.",
                     MAX_FILES);
    if (outcome->file_count)
        qsort(outcome->files, outcome->file_count, sizeof *outcome->files, compare_paths);
}
