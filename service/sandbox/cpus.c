#include "sandbox/cpus.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"

int cpus_of(const struct limits *limits)
{
    return (int)howmany(limits->of[LIMIT_CPU_PERCENT], 100);
}

int cpus_first(pid_t pid, int count, cpu_set_t *ret)
{
    CPU_ZERO(ret);
    /* The shim replaces the C library's function. */
    if (syscall(SYS_sched_getaffinity, pid, sizeof *ret, ret) < 0)
        return -1;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, ret) && count-- <= 0)
            CPU_CLR(cpu, ret);
    return 0;
}

void cpus_add_variables(struct strings *env, int count)
{
    /* Go and Intel's libraries ask the kernel directly, and so learn the host's count. */
    static const char *const names[] = {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS",
                                        "MKL_NUM_THREADS", "GOMAXPROCS"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!variables_get(env, names[i]))
            strings_add_owned(env, xformat("%s=%d", names[i], count));
}

/* The files in /sys. Each function returns 0 or a negative errno. */

static int write_file(const char *directory, const char *name, struct bytes content)
{
    auto_free char *path = xformat("%s/%s", directory, name);
    auto_close int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    return fd < 0 ? -errno : write_all(fd, content);
}

static int write_number(const char *directory, const char *name, int number)
{
    auto_free char *text = xformat("%d\n", number);
    return write_file(directory, name, bytes_of(text));
}

/* Writes a set as in "0-2,5". */
static int write_list(const char *directory, const char *name, const cpu_set_t *set)
{
    auto_buffer struct buffer text = {0};
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, set))
            continue;
        if (!cpu || !CPU_ISSET(cpu - 1, set))
            buffer_format(&text, "%s%d", text.size ? "," : "", cpu);
        else if (!CPU_ISSET(cpu + 1, set))
            buffer_format(&text, "-%d", cpu);
    }
    buffer_add_text(&text, "\n");
    return write_file(directory, name, buffer_bytes(&text));
}

/* Writes a set in words of 32 bits, the highest first, as in "1,00000027". */
static int write_mask(const char *directory, const char *name, const cpu_set_t *set)
{
    auto_buffer struct buffer text = {0};
    for (int base = CPU_SETSIZE - 32; base >= 0; base -= 32) {
        unsigned word = 0;
        for (int bit = 0; bit < 32; bit++)
            word |= (unsigned)!!CPU_ISSET(base + bit, set) << bit;
        if (text.size || word)
            buffer_format(&text, text.size ? ",%08x" : "%x", word);
    }
    buffer_add_text(&text, "\n");
    return write_file(directory, name, buffer_bytes(&text));
}

/* Each CPU is a core of its own, and all are in one package. */
static int write_topology(const char *cpu_directory, int cpu, const cpu_set_t *online)
{
    cpu_set_t alone = {0};
    CPU_SET(cpu, &alone);
    const struct {
        const char *name;
        const cpu_set_t *set;
    } groups[] = {{"thread_siblings", &alone},
                  {"core_cpus", &alone},
                  {"core_siblings", online},
                  {"package_cpus", online}};
    auto_free char *directory = xformat("%s/topology", cpu_directory);
    int r = mkdir(directory, 0755) < 0 ? -errno : write_number(directory, "core_id", cpu);
    if (r >= 0)
        r = write_number(directory, "physical_package_id", 0);
    for (size_t i = 0; r >= 0 && i < COUNT_OF(groups); i++) {
        auto_free char *list_name = xformat("%s_list", groups[i].name);
        r = write_mask(directory, groups[i].name, groups[i].set);
        if (r >= 0)
            r = write_list(directory, list_name, groups[i].set);
    }
    return r;
}

static int copy_cache(const char *source, const char *directory, const cpu_set_t *online)
{
    static const char *const names[] = {"level",
                                        "type",
                                        "size",
                                        "coherency_line_size",
                                        "number_of_sets",
                                        "ways_of_associativity",
                                        "physical_line_partition"};
    int r = make_directories(directory, 0755);
    for (size_t i = 0; r >= 0 && i < COUNT_OF(names); i++) {
        auto_free char *path = xformat("%s/%s", source, names[i]);
        auto_buffer struct buffer content = {0};
        if (read_file_at(AT_FDCWD, path, 4096, &content) >= 0)
            r = write_file(directory, names[i], buffer_bytes(&content));
    }
    if (r >= 0)
        r = write_mask(directory, "shared_cpu_map", online);
    return r < 0 ? r : write_list(directory, "shared_cpu_list", online);
}

/* Numerical libraries choose their block sizes by the caches, so these are the real ones. */
static int write_caches(const char *cpu_directory, int cpu, const cpu_set_t *online)
{
    int r = 0;
    for (int index = 0; r >= 0; index++) {
        auto_free char *source = xformat(CPU_DIRECTORY "/cpu%d/cache/index%d", cpu, index);
        auto_free char *directory = xformat("%s/cache/index%d", cpu_directory, index);
        if (access(source, F_OK) < 0)
            break;
        r = copy_cache(source, directory, online);
    }
    return r;
}

static int share_caches(const char *cpu_directory, int owner)
{
    auto_free char *path = xformat("%s/cache", cpu_directory);
    auto_free char *target = xformat("../cpu%d/cache", owner);
    return symlink(target, path) < 0 ? -errno : 0;
}

/* Every CPU of the host is listed as possible, since programs index arrays by sched_getcpu(). */
static int write_cpus(const char *directory, const cpu_set_t *online)
{
    cpu_set_t possible = {0};
    int r = 0, first = -1, unwritten = CPU_COUNT(online), known = get_nprocs_conf();
    for (int cpu = 0; r >= 0 && cpu < CPU_SETSIZE && (cpu < known || unwritten); cpu++) {
        CPU_SET(cpu, &possible);
        auto_free char *own = xformat("%s/cpu%d", directory, cpu);
        r = mkdir(own, 0755) < 0 ? -errno : 0;
        if (r < 0 || !CPU_ISSET(cpu, online))
            continue;
        unwritten--;
        first = first < 0 ? cpu : first;
        r = write_topology(own, cpu, online);
        if (r >= 0)
            r = cpu == first ? write_caches(own, cpu, online) : share_caches(own, first);
    }
    return r < 0 ? r : write_list(directory, "possible", &possible);
}

int cpus_describe(const char *directory, int count)
{
    enum { MIN_ONLINE = 2 };
    cpu_set_t share, online, isolated;
    if (cpus_first(0, count, &share) < 0 || cpus_first(0, MAX(count, MIN_ONLINE), &online) < 0)
        return -1;
    CPU_XOR(&isolated, &online, &share);
    int r = make_directories(directory, 0755);
    if (r >= 0)
        r = write_cpus(directory, &online);
    if (r >= 0)
        r = write_list(directory, "isolated", &isolated);
    if (r >= 0)
        r = write_list(directory, "online", &online);
    if (r >= 0)
        r = write_list(directory, "present", &online);
    if (r >= 0)
        r = write_number(directory, "kernel_max", CPU_SETSIZE - 1);
    errno = -r;
    return r < 0 ? -1 : 0;
}
