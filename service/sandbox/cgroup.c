#include "sandbox/cgroup.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/codec.h"
#include "base/host.h"
#include "base/io.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/strings.h"

#define HOME_PREFIX "cordon-"
#define SERVER_LEAF "server"

enum { HOME_DIGITS = 16, REMOVE_PATIENCE_MS = 3000, LOCK_PATIENCE_MS = 5000 };
enum { MEMBERS_MAX_BYTES = 1 << 20 };

const char *const cgroup_version_names[] = {"none", "v1", "v2"};
static const char *const controller_names[] = {"memory", "pids", "cpu", "cpuacct"};

struct cgroup_home cgroup_home;

/* A server holds a lock on its home for as long as it lives. A home that can be locked therefore
 * belongs to a dead server, whichever PID namespace that ran in. */
static char home_name[sizeof HOME_PREFIX + HOME_DIGITS];
static int parents[CONTROLLER_COUNT]; /* These are the service's own cgroup in each hierarchy. */
static bool moved_to_leaf;
/* The service enabled these v2 controllers in the parent, and must disable them again. */
static bool switched_on[CONTROLLER_CPUACCT];

/* Processes that were killed need a moment to leave their cgroup. */
static int cgroup_remove_at(int dir_fd, const char *name)
{
    int64_t deadline = deadline_in_ms(REMOVE_PATIENCE_MS);
    while (unlinkat(dir_fd, name, AT_REMOVEDIR) < 0 && errno != ENOENT) {
        if (errno != EBUSY || now_us() > deadline)
            return -errno;
        sleep_us(1000);
    }
    return 0;
}

static void for_each_child(int dir_fd, void (*visit)(int dir_fd, const char *name))
{
    int fd = openat(dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory) {
        close_fd(&fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (entry->d_type == DT_DIR && entry->d_name[0] != '.')
            visit(dir_fd, entry->d_name);
    (void)closedir(directory);
}

static void remove_child(int dir_fd, const char *name)
{
    (void)cgroup_remove_at(dir_fd, name);
}

static void remove_if_abandoned(int parent, const char *name)
{
    size_t prefix = strlen(HOME_PREFIX);
    if (strlen(name) != prefix + HOME_DIGITS || strncmp(name, HOME_PREFIX, prefix) != 0 ||
        strspn(name + prefix, "0123456789abcdef") != HOME_DIGITS)
        return;
    auto_close int home = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (home < 0 || fstat(home, &status) < 0 || status.st_uid != geteuid() ||
        flock(home, LOCK_EX | LOCK_NB) < 0)
        return;
    for_each_child(home, remove_child);
    remove_child(parent, name);
}

/* This lock keeps another server from removing a home that is made but not yet locked. Any user
 * can hold it, so the wait is bounded. */
static void lock_parent(int parent)
{
    int64_t deadline = deadline_in_ms(LOCK_PATIENCE_MS);
    while (flock(parent, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK && now_us() < deadline)
        sleep_us(1000);
}

static int add_hierarchy(const char *own_path, struct error *err)
{
    auto_close int parent = open(own_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (parent < 0)
        return fail(err, errno, "cannot open %s: %m", own_path);
    lock_parent(parent);
    for_each_child(parent, remove_if_abandoned);
    if (mkdirat(parent, home_name, 0755) < 0)
        return fail(err, errno, "cannot create a cgroup in %s: %m", own_path);
    auto_close int home = openat(parent, home_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (home < 0 || flock(home, LOCK_EX | LOCK_NB) < 0) {
        int r = fail(err, errno, "cannot lock the new cgroup in %s: %m", own_path);
        remove_child(parent, home_name);
        return r;
    }
    (void)flock(parent, LOCK_UN);
    parents[cgroup_home.directory_count] = take_fd(&parent);
    cgroup_home.directories[cgroup_home.directory_count++] = take_fd(&home);
    return 0;
}

static int open_v1(struct error *err)
{
    auto_strings struct strings paths = {0};
    for (int controller = 0; controller < CONTROLLER_COUNT; controller++) {
        auto_free char *path = own_cgroup_path(controller_names[controller]);
        if (!path)
            return fail(err, ENOENT, "the %s controller is not mounted",
                        controller_names[controller]);
        size_t position = 0; /* Several controllers may share a hierarchy. */
        while (position < paths.count && strcmp(paths.items[position], path) != 0)
            position++;
        cgroup_home.hierarchy_of[controller] = (int)position;
        if (position < paths.count)
            continue;
        int r = add_hierarchy(path, err);
        if (r < 0)
            return r;
        strings_add(&paths, path);
    }
    int cpu = cgroup_home.directories[cgroup_home.hierarchy_of[CONTROLLER_CPU]];
    cgroup_home.limits_cpu = faccessat(cpu, "cpu.cfs_quota_us", W_OK, 0) == 0;
    cgroup_home.version = CGROUP_V1;
    return 0;
}

static bool file_lists(int dir_fd, const char *file, const char *word)
{
    auto_buffer struct buffer text = {0};
    if (read_file_at(dir_fd, file, 4096, &text) < 0)
        return false;
    for (char *rest = text.data, *listed; (listed = strsep(&rest, " \n"));)
        if (!strcmp(listed, word))
            return true;
    return false;
}

static int switch_controller(int dir_fd, char sign, int controller)
{
    auto_free char *change = xformat("%c%s", sign, controller_names[controller]);
    return write_setting_at(dir_fd, "cgroup.subtree_control", change);
}

static pid_t parent_of(pid_t pid)
{
    auto_free char *path = xformat("/proc/%d/stat", pid);
    auto_buffer struct buffer text = {0};
    if (read_file_at(AT_FDCWD, path, 4096, &text) < 0)
        return 0;
    const char *name_end = strrchr(text.data, ')');
    return name_end ? (pid_t)strtol(name_end + strlen(") S "), NULL, 10) : 0;
}

/* Says whether this is the service or one of its descendants, such as a template. */
static bool is_ours(pid_t pid)
{
    while (pid > 0 && pid != getpid())
        pid = parent_of(pid);
    return pid > 0;
}

static int list_members(int dir_fd, const char *file, struct strings *members)
{
    auto_buffer struct buffer text = {0};
    int r = read_file_at(dir_fd, file, MEMBERS_MAX_BYTES, &text);
    for (char *rest = text.data, *pid; r >= 0 && (pid = strsep(&rest, "\n")) && *pid;)
        strings_add(members, pid);
    return r;
}

static int move_members(const struct strings *members, int dir_fd, const char *file)
{
    for (size_t i = 0; i < members->count; i++) {
        int r = write_setting_at(dir_fd, file, members->items[i]);
        if (r < 0 && r != -ESRCH)
            return r;
    }
    return 0;
}

/* A v2 cgroup that holds a process cannot give controllers to its children. */
static int move_to_leaf(const char *own_path, struct error *err)
{
    auto_strings struct strings members = {0};
    int r = list_members(parents[0], "cgroup.procs", &members);
    if (r < 0)
        return fail(err, -r, "cannot list the processes of %s: %m", own_path);
    for (size_t i = 0; i < members.count; i++)
        if (!is_ours((pid_t)strtol(members.items[i], NULL, 10)))
            return fail(err, EBUSY, "other processes share the cgroup %s", own_path);
    if (mkdirat(cgroup_home.directories[0], SERVER_LEAF, 0755) < 0)
        return fail(err, errno, "cannot create a cgroup beneath %s: %m", own_path);
    moved_to_leaf = true; /* If only some of them move, those must still be moved back. */
    r = move_members(&members, cgroup_home.directories[0], SERVER_LEAF "/cgroup.procs");
    return r < 0 ? fail(err, -r, "cannot move into a cgroup beneath %s: %m", own_path) : 0;
}

static int enable_controller(int controller, const char *own_path, struct error *err)
{
    const char *name = controller_names[controller];
    if (!file_lists(parents[0], "cgroup.controllers", name))
        return fail(err, ENOENT, "the %s controller is not delegated to %s", name, own_path);
    if (!file_lists(parents[0], "cgroup.subtree_control", name)) {
        /* The root cgroup is exempt from the rule against holding processes. */
        bool is_top = faccessat(parents[0], "cgroup.type", F_OK, 0) < 0;
        int r = moved_to_leaf || is_top ? 0 : move_to_leaf(own_path, err);
        if (r < 0)
            return r;
        if (switch_controller(parents[0], '+', controller) < 0)
            return fail(err, errno, "cannot enable the %s controller in %s: %m", name, own_path);
        switched_on[controller] = moved_to_leaf;
    }
    if (switch_controller(cgroup_home.directories[0], '+', controller) < 0)
        return fail(err, errno, "cannot enable the %s controller beneath %s: %m", name, own_path);
    return 0;
}

static int open_v2(struct error *err)
{
    auto_free char *own_path = own_cgroup_path(NULL);
    if (!own_path)
        return fail(err, ENOENT, "no cgroup file system is mounted");
    int r = add_hierarchy(own_path, err);
    if (r >= 0)
        r = enable_controller(CONTROLLER_MEMORY, own_path, err);
    if (r >= 0)
        r = enable_controller(CONTROLLER_PIDS, own_path, err);
    if (r < 0)
        return r;
    /* Before version 252, systemd does not delegate the cpu controller to users. */
    struct error no_cpu;
    cgroup_home.limits_cpu = enable_controller(CONTROLLER_CPU, own_path, &no_cpu) >= 0 &&
                             faccessat(cgroup_home.directories[0], "cpu.max", F_OK, 0) == 0;
    cgroup_home.version = CGROUP_V2;
    return 0;
}

int cgroup_home_open(struct error *err)
{
    memcpy(home_name, HOME_PREFIX, sizeof HOME_PREFIX);
    random_hex(home_name + strlen(HOME_PREFIX), HOME_DIGITS);
    /* A hybrid host mounts both versions, with the controllers on v1. */
    auto_free char *v1_memory = own_cgroup_path("memory");
    int r = v1_memory ? open_v1(err) : open_v2(err);
    if (r < 0)
        cgroup_home_close();
    return r;
}

static void leave_leaf(void)
{
    for (int controller = 0; controller < CONTROLLER_CPUACCT; controller++) {
        (void)switch_controller(cgroup_home.directories[0], '-', controller);
        if (switched_on[controller])
            (void)switch_controller(parents[0], '-', controller);
        switched_on[controller] = false;
    }
    auto_strings struct strings members = {0};
    (void)list_members(cgroup_home.directories[0], SERVER_LEAF "/cgroup.procs", &members);
    (void)move_members(&members, parents[0], "cgroup.procs");
    moved_to_leaf = false;
}

void cgroup_home_close(void)
{
    cgroups_drop_recycled();
    if (moved_to_leaf)
        leave_leaf();
    for (int i = 0; i < cgroup_home.directory_count; i++) {
        for_each_child(cgroup_home.directories[i], remove_child);
        remove_child(parents[i], home_name);
        close_fd(&cgroup_home.directories[i]);
        close_fd(&parents[i]);
    }
    cgroup_home = (struct cgroup_home){0};
}

static const char *const origin_names[] = {"new", "reused", NULL};
METRIC(cgroups, .name = "cordon_cgroups_total", .help = "Cgroups that sandboxes got, by origin.",
       .type = METRIC_COUNTER, .label = "origin", .values = origin_names);

struct cgroup {
    char name[17];
    int made; /* It exists in this many hierarchies. */
    int counters[COUNTER_COUNT];
    struct fds joins;
    struct limits limits;    /* These are set in the kernel, but for those that are 0. */
    bool is_recyclable;      /* It holds DESCRIPTORS_OF_RECYCLABLE of the budget. */
    _Atomic bool is_spoiled; /* Its settings are no longer those of `limits`. */
    STAILQ_ENTRY(cgroup) link;
};

enum { DESCRIPTORS_OF_RECYCLABLE = CONTROLLER_COUNT + COUNTER_COUNT };

static const struct counter_file {
    enum controller controller;
    const char *name;
    const char *key; /* In a file of several numbers, this text precedes the one that is wanted. */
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

static int make_in_hierarchies(struct cgroup *cgroup, struct error *err)
{
    /* On v1, a single thread that writes to `tasks` skips a global lock that can take 10 ms. */
    const char *members = cgroup_home.version == CGROUP_V1 ? "tasks" : "cgroup.procs";
    while (cgroup->made < cgroup_home.directory_count) {
        if (mkdirat(cgroup_home.directories[cgroup->made], cgroup->name, 0755) < 0)
            return fail(err, errno, "cannot create a cgroup: %m");
        int join = open_in_hierarchy(cgroup, cgroup->made++, members, O_WRONLY);
        if (join < 0)
            return fail(err, errno, "cannot open the cgroup's %s: %m", members);
        cgroup->joins.of[cgroup->joins.count++] = join;
    }
    return 0;
}

static bool is_reset_by_writing(enum counter counter)
{
    return counter == COUNTER_CPU_US || counter == COUNTER_PEAK_MEMORY_BYTES;
}

/* The counters are opened ahead, so that the end of a run pays only for reading them. */
static int open_counters(struct cgroup *cgroup, struct error *err)
{
    for (int counter = 0; counter < COUNTER_COUNT; counter++) {
        const struct counter_file *file = &counter_files[cgroup_home.version][counter];
        int hierarchy = cgroup_home.hierarchy_of[file->controller];
        int flags = cgroup->is_recyclable && is_reset_by_writing(counter) ? O_RDWR : O_RDONLY;
        cgroup->counters[counter] = open_in_hierarchy(cgroup, hierarchy, file->name, flags);
        /* Kernels before 5.19 have no memory.peak. */
        bool optional = counter == COUNTER_PEAK_MEMORY_BYTES && errno == ENOENT;
        if (cgroup->counters[counter] < 0 && !optional)
            return fail(err, errno, "cannot open the cgroup's %s: %m", file->name);
    }
    return 0;
}

static struct cgroup *take_recycled(void);

int cgroup_create(bool may_recycle, struct cgroup **ret, struct error *err)
{
    /* v2 cannot reset a cgroup's CPU time, nor before Linux 6.12 its peak. It also makes one
     * directory where v1 makes four. */
    may_recycle &= cgroup_home.version == CGROUP_V1;
    struct cgroup *cgroup = may_recycle ? take_recycled() : NULL;
    metric_add(&cgroups, cgroup != NULL, 1);
    if (cgroup) {
        *ret = cgroup;
        return 0;
    }
    cgroup = NEW(struct cgroup);
    cgroup->is_recyclable = may_recycle && descriptors_try_take_spare(DESCRIPTORS_OF_RECYCLABLE);
    for (int counter = 0; counter < COUNTER_COUNT; counter++)
        cgroup->counters[counter] = -1;
    random_hex(cgroup->name, sizeof cgroup->name - 1);
    int r = make_in_hierarchies(cgroup, err);
    if (r >= 0)
        r = open_counters(cgroup, err);
    if (r < 0) {
        cgroup_destroy(cgroup);
        return r;
    }
    *ret = cgroup;
    return 0;
}

void cgroup_add_joins(const struct cgroup *cgroup, struct fds *joins)
{
    for (size_t i = 0; i < cgroup->joins.count; i++)
        joins->of[joins->count++] = cgroup->joins.of[i];
}

void cgroup_release_joins(struct cgroup *cgroup)
{
    if (!cgroup->is_recyclable)
        fds_close(&cgroup->joins);
}

struct setting {
    enum controller controller;
    const char *file;
    int64_t value;
    bool optional; /* Kernels built without that kind of accounting lack the file. */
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
    /* On v1 the swap limit is memory plus swap, and may never be less than the memory limit. */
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

int cgroup_limit(struct cgroup *cgroup, const struct limits *limits, struct error *err)
{
    const int64_t *old = cgroup->limits.of, *new = limits->of;
    int r = 0;
    if (new[LIMIT_MEMORY_MB] != old[LIMIT_MEMORY_MB])
        r = limit_memory(cgroup, old[LIMIT_MEMORY_MB] * MIB, new[LIMIT_MEMORY_MB] * MIB, err);
    if (r >= 0 && new[LIMIT_PROCESSES] != old[LIMIT_PROCESSES])
        r = apply(cgroup, (struct setting){CONTROLLER_PIDS, "pids.max", new[LIMIT_PROCESSES]}, err);
    if (r >= 0 && cgroup_home.limits_cpu && new[LIMIT_CPU_PERCENT] != old[LIMIT_CPU_PERCENT])
        r = limit_cpu(cgroup, new[LIMIT_CPU_PERCENT], err);
    cgroup->limits = *limits;
    cgroup->is_spoiled |= r < 0;
    return r;
}

void cgroup_hasten_exit(struct cgroup *cgroup)
{
    static const struct setting max_weights[] = {
        [CGROUP_V1] = {CONTROLLER_CPU, "cpu.shares", 262144},
        [CGROUP_V2] = {CONTROLLER_CPU, "cpu.weight", 10000},
    };
    cgroup->is_spoiled = true;
    struct error ignored;
    (void)apply(cgroup, max_weights[cgroup_home.version], &ignored);
    if (cgroup_home.limits_cpu)
        (void)limit_cpu(cgroup, 100 * (int64_t)core_count(), &ignored);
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
    fds_close(&cgroup->joins);
    if (cgroup->is_recyclable)
        budget_give(&descriptor_budget, DESCRIPTORS_OF_RECYCLABLE);
    for (int i = 0; i < cgroup->made; i++) {
        int r = cgroup_remove_at(cgroup_home.directories[i], cgroup->name);
        if (r < 0)
            log_warning("cannot remove the cgroup %s: %s", cgroup->name, strerror(-r));
    }
    free(cgroup);
}

/* Recycling. A cgroup is used again only if the kernel charges it with no process and not one page.
 * That takes a while after its processes end, since each core keeps pages charged ahead for the
 * last seven cgroups that ran there. So a cgroup waits in a queue, behind enough others. */

enum { WAITING_PER_CORE = 10 };

static pthread_mutex_t recycled_lock = PTHREAD_MUTEX_INITIALIZER;
static STAILQ_HEAD(, cgroup) recycled = STAILQ_HEAD_INITIALIZER(recycled);
static int recycled_count;

/* Returns the oldest if more than `kept` are waiting, and otherwise NULL. */
static struct cgroup *dequeue(int kept)
{
    LOCK(&recycled_lock);
    if (recycled_count <= kept)
        return NULL;
    struct cgroup *oldest = STAILQ_FIRST(&recycled);
    STAILQ_REMOVE_HEAD(&recycled, link);
    recycled_count--;
    return oldest;
}

static void enqueue(struct cgroup *cgroup)
{
    LOCK(&recycled_lock);
    STAILQ_INSERT_TAIL(&recycled, cgroup, link);
    recycled_count++;
}

static bool reads_as_zero(int fd)
{
    char text[4] = "";
    return pread(fd, text, sizeof text - 1, 0) > 0 && !strcmp(text, "0\n");
}

/* Returns false if anything is left in it. */
static bool make_as_new(struct cgroup *cgroup)
{
    auto_close int processes = open_in_hierarchy(cgroup, cgroup_home.hierarchy_of[CONTROLLER_PIDS],
                                                 "pids.current", O_RDONLY);
    if (!reads_as_zero(processes) || !reads_as_zero(cgroup->counters[COUNTER_MEMORY_BYTES]) ||
        cgroup_read(cgroup, COUNTER_MEMORY_KILLS) || cgroup_read(cgroup, COUNTER_REFUSED_FORKS))
        return false;
    for (int counter = 0; counter < COUNTER_COUNT; counter++)
        if (is_reset_by_writing(counter) && pwrite(cgroup->counters[counter], "0", 1, 0) != 1)
            return false;
    /* The quota is then set anew, which gives back what was used of it in this period. */
    cgroup->limits.of[LIMIT_CPU_PERCENT] = 0;
    return true;
}

static struct cgroup *take_recycled(void)
{
    struct cgroup *cgroup = dequeue(WAITING_PER_CORE * core_count());
    if (cgroup && !make_as_new(cgroup))
        cgroup_destroy(TAKE(cgroup));
    return cgroup;
}

void cgroup_recycle(struct cgroup *cgroup)
{
    if (cgroup && cgroup->is_recyclable && !cgroup->is_spoiled) {
        enqueue(cgroup);
        cgroup = dequeue(2 * WAITING_PER_CORE * core_count());
    }
    cgroup_destroy(cgroup);
}

void cgroups_drop_recycled(void)
{
    for (struct cgroup *cgroup; (cgroup = dequeue(0));)
        cgroup_destroy(cgroup);
}
