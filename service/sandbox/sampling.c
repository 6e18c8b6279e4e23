#include "sandbox/sampling.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "sandbox/layout.h"

/* Positions in /proc/PID/stat, counted from 1. */
enum { STAT_STATE = 3, STAT_USER = 14, STAT_CHILD_USER = 16, STAT_CHILD_SYSTEM = 17 };
enum { STAT_RESIDENT = 24 };

static bool read_process_file(int proc, const char *pid, const char *file, struct buffer *out)
{
    char path[300];
    (void)snprintf(path, sizeof path, "%s/%s", pid, file);
    return read_file_at(proc, path, 65536, out) >= 0;
}

static void add_process(int proc, const char *pid, struct sample *sample)
{
    auto_buffer struct buffer text = {0};
    char *rest = read_process_file(proc, pid, "stat", &text) ? strrchr(text.data, ')') : NULL;
    if (!rest)
        return;
    rest += strlen(") ");
    /* Of init, only the orphans that it reaped are the program's. */
    bool is_init = !strcmp(pid, "1");
    for (int field = STAT_STATE; rest && field <= STAT_RESIDENT; field++) {
        int64_t value = strtoll(strsep(&rest, " "), NULL, 10);
        if (field >= (is_init ? STAT_CHILD_USER : STAT_USER) && field <= STAT_CHILD_SYSTEM)
            sample->cpu_us += value * 1000000 / sysconf(_SC_CLK_TCK);
        else if (field == STAT_RESIDENT && !is_init)
            sample->memory_bytes += value * sysconf(_SC_PAGESIZE);
    }
}

static int64_t kilobytes_after(const char *text, const char *key)
{
    const char *found = strstr(text, key);
    return found ? strtoll(found + strlen(key), NULL, 10) * 1024 : 0;
}

/* Its share of memory that no file on disk backs: pages of the template count only in part. */
static void add_exact_memory(int proc, const char *pid, struct sample *sample)
{
    auto_buffer struct buffer text = {0};
    if (strcmp(pid, "1") != 0 && read_process_file(proc, pid, "smaps_rollup", &text))
        sample->memory_bytes += kilobytes_after(text.data, "\nPss_Anon:") +
                                kilobytes_after(text.data, "\nPss_Shmem:") +
                                kilobytes_after(text.data, "\nSwapPss:");
}

static struct sample sum_processes(int root_fd, void (*add)(int, const char *, struct sample *))
{
    struct sample sample = {0};
    int proc = openat(root_fd, "proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = proc < 0 ? NULL : fdopendir(proc);
    if (!directory) {
        close_fd(&proc);
        return sample;
    }
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (isdigit((unsigned char)entry->d_name[0]))
            add(proc, entry->d_name, &sample);
    (void)closedir(directory);
    return sample;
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
    struct sample sample = sum_processes(root_fd, add_process);
    int64_t files = disk_used_bytes(root_fd);
    if (sample.memory_bytes + files > exact_above)
        sample.memory_bytes = sum_processes(root_fd, add_exact_memory).memory_bytes;
    sample.memory_bytes += files;
    return sample;
}
