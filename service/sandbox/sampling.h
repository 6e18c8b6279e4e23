/* Usage read from a sandbox's /proc, for hosts that give the service no cgroup. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/statfs.h>

struct sample {
    int64_t cpu_us, memory_bytes;
};

/* `root_fd` is the sandbox's root. Memory is cheap to overestimate and dear to measure, so it is
 * exact only when the estimate passes `exact_above`. */
struct sample sample_sandbox(int root_fd, int64_t exact_above);

/* Of the tmpfs behind its writable places. */
bool read_disk_usage(int root_fd, struct statfs *ret);
int64_t disk_used_bytes(int root_fd);
