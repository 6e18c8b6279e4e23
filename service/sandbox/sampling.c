/* Each kind of memory that a program can hold is either counted here or refused by the filter.
 *
 *   private pages, swap, page tables    counted from each process's status and smaps_rollup
 *   files, deleted or not; POSIX        counted from the usage of the sandbox's tmpfs, with the
 *     shared memory and semaphores        inodes
 *   shared anonymous mappings           counted as files of a second tmpfs: see SHARED_MAPPINGS
 *   pipes, sockets, descriptors         counted by sandbox/kernel_buffers.c
 *     in flight
 *   POSIX message queues                bounded by RLIMIT_MSGQUEUE
 *   memfd, System V IPC, huge pages     refused
 */
#include "sandbox/sampling.h"

#include <fcntl.h>
#include <sys/param.h>
#include <time.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "sandbox/kernel_buffers.h"
#include "sandbox/layout.h"

enum {
    INODE_BYTES = 1024,
    /* Reading thousands of descriptors is slow, so it is followed by a rest this many times longer.
     */
    REST_FACTOR = 10,
    /* Sockets are not listed while they cannot hold this fraction of the limit. */
    NEGLIGIBLE_FRACTION = 16,
};

struct sampler {
    int root_fd, diag_fd;
    int init_sockets;
    _Atomic int64_t last_memory;

    pthread_mutex_t lock; /* It guards `diag_fd` and the figures below. */
    int64_t buffer_bytes, buffers_due_at;
};

struct sampler *sampler_new(int root_fd, int diag_fd)
{
    struct sampler *sampler = NEW(struct sampler);
    *sampler = (struct sampler){root_fd, diag_fd, socket_count(root_fd)};
    (void)pthread_mutex_init(&sampler->lock, NULL);
    return sampler;
}

void sampler_free(struct sampler *sampler)
{
    if (sampler)
        (void)pthread_mutex_destroy(&sampler->lock);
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

static bool read_usage(int root_fd, const char *directory, struct statfs *ret)
{
    auto_close int fd = openat(root_fd, directory + 1, O_PATH | O_CLOEXEC);
    return fd >= 0 && fstatfs(fd, ret) == 0;
}

bool read_disk_usage(int root_fd, struct statfs *ret)
{
    return read_usage(root_fd, OUTER_DISK, ret);
}

static int64_t content_bytes(const struct statfs *usage)
{
    return (int64_t)(usage->f_blocks - usage->f_bfree) * usage->f_bsize;
}

int64_t disk_used_bytes(int root_fd)
{
    struct statfs disk;
    return read_disk_usage(root_fd, &disk) ? content_bytes(&disk) : 0;
}

static int64_t tmpfs_bytes(int root_fd, const char *directory)
{
    struct statfs usage;
    if (!read_usage(root_fd, directory, &usage))
        return 0;
    return content_bytes(&usage) + (int64_t)(usage.f_files - usage.f_ffree) * INODE_BYTES;
}

struct pages {
    int64_t private_bytes, shared_bytes;
};

/* The estimate counts whole the pages that a process shares with the template, its libraries and
 * its other processes. The exact figure counts its share of those that no file on disk backs. */
static void add_pages(int root_fd, const struct process_stat *process, bool exactly,
                      struct pages *pages)
{
    auto_buffer struct buffer text = {0};
    if (process->pid == INIT_PID || process->is_killed ||
        !proc_read(root_fd, &text, "%d/status", process->live_thread))
        return;
    int64_t kilobytes = proc_field(&text, "\nVmPTE:");
    if (!exactly) {
        kilobytes += proc_field(&text, "\nVmRSS:") + proc_field(&text, "\nVmSwap:");
    } else if (proc_read(root_fd, &text, "%d/smaps_rollup", process->live_thread)) {
        kilobytes += proc_field(&text, "\nPss_Anon:") + proc_field(&text, "\nSwapPss:");
        pages->shared_bytes += proc_field(&text, "\nPss_Shmem:") * 1024;
    }
    pages->private_bytes += kilobytes * 1024;
}

static struct pages count_pages(int root_fd, const struct process_table *table, bool exactly)
{
    struct pages pages = {0};
    for (size_t i = 0; i < table->count; i++)
        add_pages(root_fd, &table->items[i], exactly, &pages);
    return pages;
}

/* Shared pages are those of mapped files, which must not count twice. */
static int64_t exact_bytes(int root_fd, const struct process_table *table, int64_t files)
{
    struct pages pages = count_pages(root_fd, table, true);
    return pages.private_bytes + MAX(pages.shared_bytes, files);
}

int64_t sample_job_memory(int root_fd, const struct process_table *table, int job)
{
    struct pages pages = {0};
    for (size_t i = 0; i < table->count; i++)
        if (table->items[i].job == job)
            add_pages(root_fd, &table->items[i], true, &pages);
    return pages.private_bytes + pages.shared_bytes;
}

/* An old figure will do, unless it is more than `room`: a program is ended only on a fresh one. */
static int64_t count_buffers(struct sampler *sampler, const struct process_table *table,
                             int64_t limit, int64_t room)
{
    LOCK(&sampler->lock);
    if (now_us() < sampler->buffers_due_at && sampler->buffer_bytes <= room)
        return sampler->buffer_bytes;
    /* Load must not lengthen the rest, so it is set from CPU time. */
    int64_t began = clock_us(CLOCK_THREAD_CPUTIME_ID);
    sampler->buffer_bytes = descriptor_bytes(sampler->root_fd, table);
    if (sampler->diag_fd >= 0)
        sampler->buffer_bytes += socket_bytes(sampler->root_fd, sampler->diag_fd,
                                              sampler->init_sockets, limit / NEGLIGIBLE_FRACTION);
    sampler->buffers_due_at = now_us() + (clock_us(CLOCK_THREAD_CPUTIME_ID) - began) * REST_FACTOR;
    return sampler->buffer_bytes;
}

int64_t sample_memory(struct sampler *sampler, const struct process_table *table, int64_t limit)
{
    int root_fd = sampler->root_fd;
    int64_t files = tmpfs_bytes(root_fd, OUTER_DISK) + tmpfs_bytes(root_fd, SHARED_MAPPINGS);
    int64_t total = count_pages(root_fd, table, false).private_bytes + files;
    bool is_estimate = total <= limit / 2;
    if (!is_estimate)
        total = exact_bytes(root_fd, table, files);
    int64_t buffers = table->count > 1 ? count_buffers(sampler, table, limit, limit - total) : 0;
    /* A program is never ended on an estimate. */
    if (is_estimate && total + buffers > limit)
        total = exact_bytes(root_fd, table, files);
    sampler->last_memory = total + buffers;
    return total + buffers;
}
