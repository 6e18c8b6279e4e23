/* Measures a sandbox through its /proc, for hosts that give the service no cgroup. `root_fd` is the
 * sandbox's root throughout. */
#pragma once

#include <sys/statfs.h>

#include "sandbox/procfs.h"

struct sampler;

/* `diag_fd` is a sock_diag socket in the sandbox's network namespace, or -1 if it has none of its
 * own. Both descriptors stay the caller's. */
struct sampler *sampler_new(int root_fd, int diag_fd);
void sampler_free(struct sampler *sampler);
/* Returns what sample_memory() last found. */
int64_t sampler_last_memory(const struct sampler *sampler);

int64_t sample_cpu_us(const struct process_table *table);
/* Memory is cheap to overestimate and slow to measure, so the figure is exact only near `limit`. */
int64_t sample_memory(struct sampler *sampler, const struct process_table *table, int64_t limit);
/* Counts only the processes whose `job` is this one. */
int64_t sample_job_memory(int root_fd, const struct process_table *table, int job);

/* These describe the tmpfs behind the sandbox's writable directories. */
bool read_disk_usage(int root_fd, struct statfs *ret);
int64_t disk_used_bytes(int root_fd);
