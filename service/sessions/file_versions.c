#include "sessions/file_versions.h"

#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "sandbox/layout.h"

/* A program can set a file's time of modification, but not its time of change. */
struct file_version {
    char *path;
    int64_t changed_ns, inode;
};

int64_t nanoseconds(struct timespec time)
{
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(((const struct file_version *)left)->path,
                  ((const struct file_version *)right)->path);
}

static int add_version(void *context, const struct walked_file *file)
{
    struct file_versions *versions = context;
    versions->items = xrealloc(versions->items, versions->count + 1, sizeof *versions->items);
    versions->items[versions->count++] = (struct file_version){
        xstrdup(file->path), nanoseconds(file->status.st_ctim), (int64_t)file->status.st_ino};
    return 0;
}

bool await_tick_after(int64_t changed_ns)
{
    enum { STEP_US = 500, MAX_STEPS = 30 };
    struct timespec now;
    for (int step = 0; step < MAX_STEPS && clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0;
         step++) {
        if (nanoseconds(now) > changed_ns)
            return true;
        sleep_us(STEP_US);
    }
    return false;
}

struct file_versions file_versions_read(const struct sandbox *sandbox)
{
    struct file_versions versions = {0};
    (void)sandbox_walk(sandbox, SANDBOX_WORKSPACE, add_version, &versions);
    int64_t latest = 0;
    for (size_t i = 0; i < versions.count; i++)
        latest = MAX(latest, versions.items[i].changed_ns);
    if (versions.count)
        qsort(versions.items, versions.count, sizeof *versions.items, compare_paths);
    (void)await_tick_after(latest);
    return versions;
}

bool file_versions_have(void *versions, const struct walked_file *file)
{
    const struct file_versions *before = versions;
    if (!before->count)
        return false;
    const struct file_version *was =
        bsearch(&(struct file_version){(char *)file->path}, before->items, before->count,
                sizeof *was, compare_paths);
    return was && was->changed_ns == nanoseconds(file->status.st_ctim) &&
           was->inode == (int64_t)file->status.st_ino;
}

void file_versions_free(struct file_versions *versions)
{
    for (size_t i = 0; i < versions->count; i++)
        free(versions->items[i].path);
    free(versions->items);
}
