#include "sessions/snapshot.h"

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

static int64_t nanoseconds(struct timespec time)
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
    struct snapshot *snapshot = context;
    snapshot->versions =
        xrealloc(snapshot->versions, snapshot->count + 1, sizeof *snapshot->versions);
    snapshot->versions[snapshot->count++] = (struct file_version){
        xstrdup(file->path), nanoseconds(file->status.st_ctim), (int64_t)file->status.st_ino};
    return 0;
}

/* File times advance in ticks of a few milliseconds, and a change within one would not show. */
static void await_tick_after(int64_t changed_ns)
{
    enum { STEP_US = 500, MAX_STEPS = 30 };
    struct timespec now;
    for (int step = 0; step < MAX_STEPS && clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0 &&
                       nanoseconds(now) <= changed_ns;
         step++)
        sleep_us(STEP_US);
}

struct snapshot snapshot_take(const struct sandbox *sandbox)
{
    struct snapshot snapshot = {0};
    (void)sandbox_walk(sandbox, SANDBOX_WORKSPACE, add_version, &snapshot);
    int64_t latest = 0;
    for (size_t i = 0; i < snapshot.count; i++)
        latest = MAX(latest, snapshot.versions[i].changed_ns);
    if (snapshot.count)
        qsort(snapshot.versions, snapshot.count, sizeof *snapshot.versions, compare_paths);
    await_tick_after(latest);
    return snapshot;
}

bool snapshot_has(void *snapshot, const struct walked_file *file)
{
    const struct snapshot *before = snapshot;
    if (!before->count)
        return false;
    const struct file_version *was =
        bsearch(&(struct file_version){(char *)file->path}, before->versions, before->count,
                sizeof *was, compare_paths);
    return was && was->changed_ns == nanoseconds(file->status.st_ctim) &&
           was->inode == (int64_t)file->status.st_ino;
}

void snapshot_free(struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->count; i++)
        free(snapshot->versions[i].path);
    free(snapshot->versions);
}
