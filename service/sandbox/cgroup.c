#include "sandbox/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/codec.h"
#include "base/io.h"
#include "base/log.h"
#include "sandbox/cgroup_home.h"

struct cgroup {
    char name[17];
    int made; /* in how many hierarchies it exists */
    int counters[COUNTER_COUNT];
};

static const struct counter_file {
    enum controller controller;
    const char *name;
    const char *key; /* what precedes the number, in a file of several */
    int64_t divisor;
} counter_files[][COUNTER_COUNT] = {
    [CGROUP_V1] =
        {
            [COUNTER_CPU_US] = {CONTROLLER_CPUACCT, "cpuacct.usage", "", 1000},
            [COUNTER_MEMORY_BYTES] = {CONTROLLER_MEMORY, "memory.usage_in_bytes", "", 1},
            [COUNTER_PEAK_MEMORY_BYTES] = {CONTROLLER_MEMORY, "memory.max_usage_in_bytes", "", 1},
            [COUNTER_MEMORY_KILLS] = {CONTROLLER_MEMORY, "memory.oom_control", "\noom_kill ", 1},
            [COUNTER_REFUSED_FORKS] = {CONTROLLER_PIDS, "pids.events", "max ", 1},
        },
    [CGROUP_V2] =
        {
            [COUNTER_CPU_US] = {CONTROLLER_CPU, "cpu.stat", "usage_usec ", 1},
            [COUNTER_MEMORY_BYTES] = {CONTROLLER_MEMORY, "memory.current", "", 1},
            [COUNTER_PEAK_MEMORY_BYTES] = {CONTROLLER_MEMORY, "memory.peak", "", 1},
            [COUNTER_MEMORY_KILLS] = {CONTROLLER_MEMORY, "memory.events", "\noom_kill ", 1},
            [COUNTER_REFUSED_FORKS] = {CONTROLLER_PIDS, "pids.events", "max ", 1},
        },
};

static int open_in_hierarchy(const struct cgroup *cgroup, int hierarchy, const char *file,
                             int flags)
{
    char path[96];
    (void)snprintf(path, sizeof path, "%s/%s", cgroup->name, file);
    return openat(cgroup_home.directories[hierarchy], path, flags | O_CLOEXEC);
}

static int make_in_hierarchies(struct cgroup *cgroup, struct fds *joins, struct error *err)
{
    /* On v1, a single thread that writes to `tasks` skips a global lock that can take 10 ms. */
    const char *members = cgroup_home.version == CGROUP_V1 ? "tasks" : "cgroup.procs";
    while (cgroup->made < cgroup_home.directory_count) {
        if (mkdirat(cgroup_home.directories[cgroup->made], cgroup->name, 0755) < 0)
            return fail(err, errno, "cannot create a cgroup: %m");
        int join = open_in_hierarchy(cgroup, cgroup->made++, members, O_WRONLY);
        if (join < 0)
            return fail(err, errno, "cannot open the cgroup's %s: %m", members);
        joins->of[joins->count++] = join;
    }
    return 0;
}

/* Opened ahead, so that the end of a run pays only for reading them. */
static int open_counters(struct cgroup *cgroup, struct error *err)
{
    for (int counter = 0; counter < COUNTER_COUNT; counter++) {
        const struct counter_file *file = &counter_files[cgroup_home.version][counter];
        int hierarchy = cgroup_home.hierarchy_of[file->controller];
        cgroup->counters[counter] = open_in_hierarchy(cgroup, hierarchy, file->name, O_RDONLY);
        bool optional = counter == COUNTER_PEAK_MEMORY_BYTES && errno == ENOENT; /* before 5.19 */
        if (cgroup->counters[counter] < 0 && !optional)
            return fail(err, errno, "cannot open the cgroup's %s: %m", file->name);
    }
    return 0;
}

int cgroup_create(struct cgroup **ret, struct fds *joins, struct error *err)
{
    struct cgroup *cgroup = NEW(struct cgroup);
    for (int counter = 0; counter < COUNTER_COUNT; counter++)
        cgroup->counters[counter] = -1;
    random_hex(cgroup->name, sizeof cgroup->name - 1);
    int r = make_in_hierarchies(cgroup, joins, err);
    if (r >= 0)
        r = open_counters(cgroup, err);
    if (r < 0) {
        cgroup_destroy(cgroup);
        return r;
    }
    *ret = cgroup;
    return 0;
}

struct setting {
    enum controller controller;
    const char *file;
    int64_t value;
    bool optional; /* absent from kernels built without that kind of accounting */
};

static int apply(const struct cgroup *cgroup, struct setting setting, struct error *err)
{
    auto_close int fd = open_in_hierarchy(cgroup, cgroup_home.hierarchy_of[setting.controller],
                                          setting.file, O_WRONLY);
    if (fd < 0 && errno == ENOENT && setting.optional)
        return 0;
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRId64, setting.value);
    if (fd < 0 || write_all(fd, bytes_of(text)) < 0)
        return fail(err, errno, "cannot set the cgroup's %s to %s: %m", setting.file, text);
    return 0;
}

static int limit_memory(const struct cgroup *cgroup, int64_t before, int64_t bytes,
                        struct error *err)
{
    struct setting memory = {CONTROLLER_MEMORY, "memory.max", bytes};
    struct setting swap = {CONTROLLER_MEMORY, "memory.swap.max", 0, true};
    if (cgroup_home.version == CGROUP_V1) {
        memory.file = "memory.limit_in_bytes";
        swap = (struct setting){CONTROLLER_MEMORY, "memory.memsw.limit_in_bytes", bytes, true};
    }
    /* On v1 the second is memory plus swap, and may never be less than the first. */
    bool raising = before && bytes > before;
    int r = apply(cgroup, raising ? swap : memory, err);
    return r < 0 ? r : apply(cgroup, raising ? memory : swap, err);
}

static int limit_cpu(const struct cgroup *cgroup, int64_t percent, struct error *err)
{
    /* Both versions start with a period of 100 ms. */
    bool v1 = cgroup_home.version == CGROUP_V1;
    struct setting quota = {CONTROLLER_CPU, v1 ? "cpu.cfs_quota_us" : "cpu.max",
                            percent * CPU_PERIOD_US / 100};
    int r = apply(cgroup, quota, err);
    if (v1 && r == -EINVAL) {
        /* v1 refuses a quota above an ancestor's, which then binds the sandbox more tightly. */
        quota.value = -1;
        r = apply(cgroup, quota, err);
    }
    return r;
}

int cgroup_limit(struct cgroup *cgroup, const struct limits *before, const struct limits *limits,
                 struct error *err)
{
    const int64_t *old = before->of, *new = limits->of;
    int r = 0;
    if (new[LIMIT_MEMORY_MB] != old[LIMIT_MEMORY_MB])
        r = limit_memory(cgroup, old[LIMIT_MEMORY_MB] * MIB, new[LIMIT_MEMORY_MB] * MIB, err);
    if (r >= 0 && new[LIMIT_PROCESSES] != old[LIMIT_PROCESSES])
        r = apply(cgroup, (struct setting){CONTROLLER_PIDS, "pids.max", new[LIMIT_PROCESSES]}, err);
    if (r >= 0 && cgroup_home.limits_cpu && new[LIMIT_CPU_PERCENT] != old[LIMIT_CPU_PERCENT])
        r = limit_cpu(cgroup, new[LIMIT_CPU_PERCENT], err);
    return r;
}

void cgroup_unthrottle(const struct cgroup *cgroup)
{
    struct error ignored;
    if (cgroup_home.limits_cpu)
        (void)limit_cpu(cgroup, 100, &ignored);
}

int64_t cgroup_read(const struct cgroup *cgroup, enum counter counter)
{
    const struct counter_file *file = &counter_files[cgroup_home.version][counter];
    char text[512];
    ssize_t size = pread(cgroup->counters[counter], text, sizeof text - 1, 0);
    if (size <= 0)
        return 0;
    text[size] = '\0';
    const char *key = strstr(text, file->key);
    return key ? strtoll(key + strlen(file->key), NULL, 10) / file->divisor : 0;
}

void cgroup_destroy(struct cgroup *cgroup)
{
    if (!cgroup)
        return;
    for (int counter = 0; counter < COUNTER_COUNT; counter++)
        close_fd(&cgroup->counters[counter]);
    for (int i = 0; i < cgroup->made; i++) {
        int r = cgroup_remove_at(cgroup_home.directories[i], cgroup->name);
        if (r < 0)
            log_warning("cannot remove the cgroup %s: %s", cgroup->name, strerror(-r));
    }
    free(cgroup);
}
