#include "sandbox/procfs.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/limits.h"

/* These are positions in /proc/PID/stat, counted from 1 as proc(5) does. */
enum {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_SESSION = 6,
    STAT_FLAGS = 9,
    STAT_USER_TIME = 14,
    STAT_SYSTEM_TIME = 15,
    STAT_REAPED_USER_TIME = 16,
    STAT_REAPED_SYSTEM_TIME = 17,
    STAT_THREADS = 20,
    STAT_RESIDENT_PAGES = 24,
    STAT_PENDING_SIGNALS = 31,
    STAT_FIELD_COUNT,
};
enum { PF_SIGNALED = 0x400 }; /* The kernel sets this flag on a thread that a signal is killing. */
enum { PATH_SIZE = 96 };

__attribute__((format(printf, 2, 0))) static void format_path(char path[PATH_SIZE],
                                                              const char *format, va_list args)
{
    size_t prefix = (size_t)(stpcpy(path, "proc/") - path);
    (void)vsnprintf(path + prefix, PATH_SIZE - prefix, format, args);
}

bool proc_read(int root_fd, struct buffer *out, const char *format, ...)
{
    char path[PATH_SIZE];
    va_list args;
    va_start(args, format);
    format_path(path, format, args);
    va_end(args);
    buffer_resize(out, 0);
    return read_file_at(root_fd, path, 16 * MIB, out) >= 0 && out->size;
}

struct numbers proc_list(int root_fd, const char *format, ...)
{
    char path[PATH_SIZE];
    va_list args;
    va_start(args, format);
    format_path(path, format, args);
    va_end(args);

    struct numbers numbers = {0};
    int fd = openat(root_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory) {
        close_fd(&fd);
        return numbers;
    }
    size_t capacity = 0;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (!isdigit((unsigned char)entry->d_name[0]))
            continue;
        if (numbers.count == capacity) {
            capacity = 2 * capacity + 16;
            numbers.items = xrealloc(numbers.items, capacity, sizeof *numbers.items);
        }
        numbers.items[numbers.count++] = (int)strtol(entry->d_name, NULL, 10);
    }
    (void)closedir(directory);
    return numbers;
}

int64_t proc_field(const struct buffer *text, const char *key)
{
    const char *found = strstr(buffer_bytes(text).data, key);
    return found ? strtoll(found + strlen(key), NULL, 10) : 0;
}

int host_runnable_threads(int root_fd)
{
    /* The fourth field is RUNNABLE/ALL. */
    auto_buffer struct buffer text = {0};
    char runnable[16];
    if (!proc_read(root_fd, &text, "loadavg") ||
        sscanf(text.data, "%*s %*s %*s %15[0-9]", runnable) != 1)
        return 0;
    return (int)strtol(runnable, NULL, 10);
}

/* A program chooses its own name, which may hold spaces and brackets, so the fields are counted
 * from the last closing bracket. The state is given as its letter. */
static bool parse_stat(struct buffer *text, int64_t fields[STAT_FIELD_COUNT])
{
    char *rest = strrchr(text->data, ')');
    if (!rest || !rest[1])
        return false;
    rest += strlen(") ");
    fields[STAT_STATE] = (unsigned char)*strsep(&rest, " ");
    for (int field = STAT_STATE + 1; field < STAT_FIELD_COUNT; field++)
        fields[field] = rest ? strtoll(strsep(&rest, " "), NULL, 10) : 0;
    return true;
}

static void read_threads(int root_fd, struct process_stat *process, struct buffer *text)
{
    struct numbers threads = proc_list(root_fd, "%d/task", process->pid);
    process->runnable_threads = 0;
    /* From the last, so that the oldest thread that lives is the one that is kept. */
    for (size_t i = threads.count; i-- > 0;) {
        int64_t of[STAT_FIELD_COUNT];
        if (!proc_read(root_fd, text, "%d/task/%d/stat", process->pid, threads.items[i]) ||
            !parse_stat(text, of) || of[STAT_STATE] == 'Z')
            continue;
        process->runnable_threads += of[STAT_STATE] == 'R';
        process->live_thread = threads.items[i];
    }
    free(threads.items);
}

struct process_table process_table_read(int root_fd)
{
    struct numbers pids = proc_list(root_fd, ".");
    struct process_table table = {xcalloc(pids.count + 1, sizeof *table.items)};
    auto_buffer struct buffer text = {0};
    int64_t tick_us = 1000000 / sysconf(_SC_CLK_TCK);
    for (size_t i = 0; i < pids.count; i++) {
        int pid = pids.items[i];
        int64_t of[STAT_FIELD_COUNT];
        if (!proc_read(root_fd, &text, "%d/stat", pid) || !parse_stat(&text, of))
            continue;
        table.items[table.count++] = (struct process_stat){
            .pid = pid,
            .parent = (int)of[STAT_PARENT],
            .session = (int)of[STAT_SESSION],
            .threads = (int)of[STAT_THREADS],
            .live_thread = pid,
            .runnable_threads = of[STAT_STATE] == 'R',
            .is_killed =
                of[STAT_FLAGS] & PF_SIGNALED || of[STAT_PENDING_SIGNALS] & 1 << (SIGKILL - 1),
            .cpu_us = (of[STAT_USER_TIME] + of[STAT_SYSTEM_TIME]) * tick_us,
            .reaped_cpu_us = (of[STAT_REAPED_USER_TIME] + of[STAT_REAPED_SYSTEM_TIME]) * tick_us,
            .resident_bytes = of[STAT_RESIDENT_PAGES] * sysconf(_SC_PAGESIZE),
        };
        if (of[STAT_THREADS] > 1)
            read_threads(root_fd, &table.items[table.count - 1], &text);
    }
    free(pids.items);
    return table;
}

static int compare_pid(const void *pid, const void *process)
{
    return *(const int *)pid - ((const struct process_stat *)process)->pid;
}

struct process_stat *process_table_find(const struct process_table *table, int pid)
{
    return bsearch(&pid, table->items, table->count, sizeof *table->items, compare_pid);
}

void process_table_free(struct process_table *table)
{
    free(table->items);
    *table = (struct process_table){0};
}
