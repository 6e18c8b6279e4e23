/* This part of the shim makes the affinity calls, /proc/cpuinfo and /proc/stat agree with the CPUs
 * that /sys shows: see sandbox/cpus.h. Allocators ask for these as they start, so nothing here
 * calls malloc(). */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "sandbox/cpus.h"
#include "sandbox/programs/shim.h"

/* Init never narrows its own affinity, so that is all the CPUs on which the sandbox runs. */
enum { INIT_PID = 1 };

static bool get_shown(cpu_set_t *ret)
{
    return cpus_first(INIT_PID, get_nprocs(), ret) == 0;
}

/* The share is the CPUs that are shown, less the last one if that is isolated. */
static bool get_share(cpu_set_t *ret)
{
    char first = '\n';
    auto_close int fd =
        (int)syscall(SYS_openat, AT_FDCWD, CPU_DIRECTORY "/isolated", O_RDONLY | O_CLOEXEC);
    bool has_isolated = fd >= 0 && read(fd, &first, 1) == 1 && first != '\n';
    return cpus_first(INIT_PID, get_nprocs() - has_isolated, ret) == 0;
}

static void narrow_affinity(size_t size, cpu_set_t *set)
{
    cpu_set_t share;
    if (!get_share(&share))
        return;
    bool overlaps = false;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        overlaps |= CPU_ISSET(cpu, &share) && CPU_ISSET_S(cpu, size, set);
    for (size_t cpu = 0; overlaps && cpu < size * 8; cpu++)
        if (!CPU_ISSET(cpu, &share))
            CPU_CLR_S(cpu, size, set);
}

/* A program that asks for all the CPUs of its share means to run anywhere. Taken at their word,
 * all such programs would crowd onto the host's first CPU. */
static bool means_anywhere(size_t size, const cpu_set_t *set, cpu_set_t *ret_all)
{
    cpu_set_t share;
    if (!set || !get_share(&share))
        return false;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &share) && !CPU_ISSET_S(cpu, size, set))
            return false;
    return cpus_first(INIT_PID, CPU_SETSIZE, ret_all) == 0;
}

/* clang-format off */
#define WRAP_AFFINITY(get, set, type)                                          \
    EXPORTED int wrap_##get(type who, size_t size, cpu_set_t *cpus) __asm__(#get); \
    int wrap_##get(type who, size_t size, cpu_set_t *cpus)                     \
    {                                                                          \
        NEXT(get, int, (type, size_t, cpu_set_t *));                           \
        int result = next(who, size, cpus);                                    \
        if (result == 0)                                                       \
            narrow_affinity(size, cpus);                                       \
        return result;                                                         \
    }                                                                          \
    EXPORTED int wrap_##set(type who, size_t size, const cpu_set_t *cpus) __asm__(#set); \
    int wrap_##set(type who, size_t size, const cpu_set_t *cpus)               \
    {                                                                          \
        NEXT(set, int, (type, size_t, const cpu_set_t *));                     \
        cpu_set_t all;                                                         \
        return means_anywhere(size, cpus, &all) ? next(who, sizeof all, &all)  \
                                                : next(who, size, cpus);       \
    }

WRAP_AFFINITY(sched_getaffinity, sched_setaffinity, pid_t)
WRAP_AFFINITY(pthread_getaffinity_np, pthread_setaffinity_np, pthread_t)
/* clang-format on */

/* Returns the number that follows `prefix` at the start of a line, or -1. */
static int number_after(struct bytes line, const char *prefix)
{
    if (!bytes_start_with(line, prefix))
        return -1;
    const char *digits = line.data + strlen(prefix);
    return *digits >= '0' && *digits <= '9' ? (int)strtol(digits, NULL, 10) : -1;
}

/* /proc/stat has a line for each CPU, and /proc/cpuinfo a paragraph. */
static int write_shown(int fd, const char *text, const cpu_set_t *shown)
{
    int r = 0, paragraph_cpu = -1;
    for (struct bytes line = {text}; r >= 0 && *line.data; line.data += line.size) {
        line.size = strcspn(line.data, "\n");
        line.size += line.data[line.size] == '\n';
        if (paragraph_cpu < 0)
            paragraph_cpu = number_after(line, "processor\t: ");
        int cpu = paragraph_cpu >= 0 ? paragraph_cpu : number_after(line, "cpu");
        if (*line.data == '\n')
            paragraph_cpu = -1;
        if (cpu >= 0 && !CPU_ISSET(cpu, shown))
            continue;
        char count[32];
        bool is_count = bytes_start_with(line, "siblings") || bytes_start_with(line, "cpu cores");
        if (is_count)
            (void)snprintf(count, sizeof count, "%.*s\t: %d\n", (int)strcspn(line.data, "\t"),
                           line.data, CPU_COUNT(shown));
        r = write_all(fd, is_count ? bytes_of(count) : line);
    }
    return r;
}

static void replace_with_shown(int fd, const char *text)
{
    cpu_set_t shown;
    auto_close int copy = open_mapping_file();
    if (copy < 0)
        copy = memfd_create("cpus", MFD_CLOEXEC);
    if (copy >= 0 && get_shown(&shown) && write_shown(copy, text, &shown) >= 0 &&
        lseek(copy, 0, SEEK_SET) == 0)
        (void)dup3(copy, fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0);
}

void narrow_cpu_list(const char *path, int fd)
{
    enum { MAX_BYTES = 4 << 20 };
    if (strcmp(path, "/proc/cpuinfo") != 0 && strcmp(path, "/proc/stat") != 0)
        return;
    int saved = errno;
    char *text = mmap(NULL, MAX_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (text != MAP_FAILED) {
        ssize_t size = 0, got = 0;
        while ((got = pread(fd, text + size, (size_t)(MAX_BYTES - 1 - size), size)) > 0)
            size += got;
        if (got == 0)
            replace_with_shown(fd, text);
        (void)munmap(text, MAX_BYTES);
    }
    errno = saved;
}
