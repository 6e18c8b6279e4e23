#include "sandbox/sampling.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "sandbox/layout.h"

/* Positions in /proc/PID/stat, counted from 1. */
enum { STAT_STATE = 3, STAT_USER = 14, STAT_CHILD_USER = 16, STAT_CHILD_SYSTEM = 17 };
enum { STAT_RESIDENT = 24 };

struct totals {
    int64_t cpu_us;
    int64_t resident_bytes; /* with pages of libraries and of the template, in each process */
    bool lacks_main_thread; /* of some process, whose resident size then reads as 0 */
    int64_t private_bytes, shared_bytes;
};

/* Returns false to stop. */
typedef bool entry_reader(int dir_fd, const char *number, struct totals *totals);

static void for_each_number(int dir_fd, const char *path, entry_reader *add, struct totals *totals)
{
    int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory) {
        close_fd(&fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (isdigit((unsigned char)entry->d_name[0]) && !add(fd, entry->d_name, totals))
            break;
    (void)closedir(directory);
}

static bool read_file_of(int dir_fd, const char *number, const char *file, struct buffer *out)
{
    char path[300];
    (void)snprintf(path, sizeof path, "%s/%s", number, file);
    return read_file_at(dir_fd, path, 65536, out) >= 0 && out->size;
}

static bool add_estimate(int proc, const char *pid, struct totals *totals)
{
    auto_buffer struct buffer text = {0};
    char *rest = read_file_of(proc, pid, "stat", &text) ? strrchr(text.data, ')') : NULL;
    if (!rest)
        return true;
    rest += strlen(") ");
    totals->lacks_main_thread |= *rest == 'Z';
    /* Of init, only the orphans that it reaped are the program's. */
    bool is_init = !strcmp(pid, "1");
    for (int field = STAT_STATE; rest && field <= STAT_RESIDENT; field++) {
        int64_t value = strtoll(strsep(&rest, " "), NULL, 10);
        if (field >= (is_init ? STAT_CHILD_USER : STAT_USER) && field <= STAT_CHILD_SYSTEM)
            totals->cpu_us += value * 1000000 / sysconf(_SC_CLK_TCK);
        else if (field == STAT_RESIDENT && !is_init)
            totals->resident_bytes += value * sysconf(_SC_PAGESIZE);
    }
    return true;
}

static int64_t kilobytes_after(const char *text, const char *key)
{
    const char *found = strstr(text, key);
    return found ? strtoll(found + strlen(key), NULL, 10) * 1024 : 0;
}

/* A process's share of memory that no file on disk backs, from its first thread that still lives.
 */
static bool add_share(int tasks, const char *thread, struct totals *totals)
{
    auto_buffer struct buffer text = {0};
    if (!read_file_of(tasks, thread, "smaps_rollup", &text))
        return true;
    totals->private_bytes +=
        kilobytes_after(text.data, "\nPss_Anon:") + kilobytes_after(text.data, "\nSwapPss:");
    totals->shared_bytes += kilobytes_after(text.data, "\nPss_Shmem:");
    return false;
}

static bool add_exact(int proc, const char *pid, struct totals *totals)
{
    char path[300];
    (void)snprintf(path, sizeof path, "%s/task", pid);
    if (strcmp(pid, "1") != 0)
        for_each_number(proc, path, add_share, totals);
    return true;
}

bool read_disk_usage(int root_fd, struct statfs *ret)
{
    auto_close int workspace = openat(root_fd, &SANDBOX_WORKSPACE[1], O_PATH | O_CLOEXEC);
    return workspace >= 0 && fstatfs(workspace, ret) == 0;
}

int64_t disk_used_bytes(int root_fd)
{
    struct statfs disk;
    if (!read_disk_usage(root_fd, &disk))
        return 0;
    return (int64_t)(disk.f_blocks - disk.f_bfree) * disk.f_bsize;
}

struct sample sample_sandbox(int root_fd, int64_t exact_above)
{
    struct totals totals = {0};
    for_each_number(root_fd, "proc", add_estimate, &totals);
    int64_t files = disk_used_bytes(root_fd);
    if (totals.resident_bytes + files <= exact_above && !totals.lacks_main_thread)
        return (struct sample){totals.cpu_us, totals.resident_bytes + files};
    for_each_number(root_fd, "proc", add_exact, &totals);
    /* Shared memory is mostly mapped files, which must not count twice. */
    return (struct sample){totals.cpu_us, totals.private_bytes + MAX(totals.shared_bytes, files)};
}
