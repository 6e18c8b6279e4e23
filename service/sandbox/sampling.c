#include "sandbox/sampling.h"

#include <fcntl.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "sandbox/layout.h"

struct sampler {
    int root_fd;
    _Atomic int64_t last_memory;
};

struct sampler *sampler_new(int root_fd)
{
    struct sampler *sampler = NEW(struct sampler);
    sampler->root_fd = root_fd;
    return sampler;
}

void sampler_free(struct sampler *sampler)
{
    free(sampler);
}

int64_t sampler_last_memory(const struct sampler *sampler)
{
    return sampler->last_memory;
}

int64_t sample_cpu_us(const struct process_table *table)
{
    int64_t total = 0;
    /* Of init's time, only that of the orphans which it reaped is the program's. */
    for (size_t i = 0; i < table->count; i++)
        total += table->items[i].reaped_cpu_us +
                 (table->items[i].pid == INIT_PID ? 0 : table->items[i].cpu_us);
    return total;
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

static int64_t private_bytes(int root_fd, int pid)
{
    struct numbers threads = proc_list(root_fd, "%d/task", pid);
    auto_buffer struct buffer text = {0};
    for (size_t i = 0; i < threads.count; i++)
        if (proc_read(root_fd, &text, "%d/task/%d/smaps_rollup", pid, threads.items[i]))
            break;
    free(threads.items);
    return (proc_field(&text, "\nPss_Anon:") + proc_field(&text, "\nSwapPss:") +
            proc_field(&text, "\nPss_Shmem:")) *
           1024;
}

int64_t sample_job_memory(int root_fd, const struct process_table *table, int job)
{
    int64_t total = 0;
    for (size_t i = 0; i < table->count; i++)
        if (table->items[i].job == job && table->items[i].pid != INIT_PID)
            total += private_bytes(root_fd, table->items[i].pid);
    return total;
}

int64_t sample_memory(struct sampler *sampler, const struct process_table *table, int64_t limit)
{
    int root_fd = sampler->root_fd;
    int64_t files = disk_used_bytes(root_fd), resident = files;
    bool is_unsure = false;
    for (size_t i = 1; i < table->count; i++) {
        resident += table->items[i].resident_bytes;
        is_unsure |= !table->items[i].resident_bytes;
    }
    return sampler->last_memory = resident <= limit / 2 && !is_unsure
                                      ? resident
                                      : files + sample_job_memory(root_fd, table, 0);
}
