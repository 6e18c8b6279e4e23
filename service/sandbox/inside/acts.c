/* Init's part in judging acts: see sandbox/act.h. It reads the program's memory and files, so that
 * the server never follows a pointer or a path that a program chose. Nothing here can block on the
 * program. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/wire.h"
#include "sandbox/act.h"
#include "sandbox/inside/inside.h"

enum { PAGE_BYTES = 4096, MAX_ARGUMENTS = 2048, PROC_PATH_SIZE = 48, MAX_TABLE_BYTES = 1 << 20 };

/* Reading a process's memory. Its arguments lie side by side, so the last page is kept. */

struct memory {
    int fd;
    uint64_t page_address;
    bool has_page;
    char page[PAGE_BYTES];
};

/* Returns the bytes from `address` to the end of its page, or none if they cannot be read. */
static struct bytes read_page(struct memory *memory, uint64_t address)
{
    uint64_t offset = address % PAGE_BYTES, start = address - offset;
    if (!memory->has_page || memory->page_address != start)
        memory->has_page = pread(memory->fd, memory->page, PAGE_BYTES, (off_t)start) == PAGE_BYTES;
    memory->page_address = start;
    return (struct bytes){memory->page + offset, memory->has_page ? PAGE_BYTES - offset : 0};
}

static void read_memory(struct memory *memory, uint64_t address, size_t max, bool ends_at_nul,
                        struct buffer *out)
{
    for (struct bytes part; max && (part = read_page(memory, address)).size;) {
        size_t most = MIN(part.size, max), size = ends_at_nul ? strnlen(part.data, most) : most;
        buffer_add(out, part.data, size);
        max = size < most ? 0 : max - size;
        address += size;
    }
}

static char *read_text(struct memory *memory, uint64_t address, size_t max)
{
    auto_buffer struct buffer text = {0};
    read_memory(memory, address, max, true, &text);
    return xstrdup(buffer_bytes(&text).data);
}

/* Reads all of an argv but the command's name, which says nothing of what runs. */
static void read_arguments(struct memory *memory, uint64_t argv, struct strings *out)
{
    auto_buffer struct buffer pointers = {0};
    for (uint64_t last = 1; last && pointers.size < MAX_ARGUMENTS * sizeof last;) {
        size_t size = pointers.size;
        read_memory(memory, argv + size, sizeof last, false, &pointers);
        if (pointers.size < size + sizeof last)
            break;
        memcpy(&last, pointers.data + size, sizeof last);
    }
    size_t room = ACT_MAX_ARGUMENT_BYTES;
    for (size_t at = sizeof argv; room && at + sizeof argv <= pointers.size; at += sizeof argv) {
        uint64_t address = 0;
        memcpy(&address, pointers.data + at, sizeof address);
        if (!address)
            break;
        strings_add_owned(out, read_text(memory, address, room));
        room -= MIN(room, strlen(out->items[out->count - 1]) + sizeof address);
    }
}

/* Describing a command */

static char *read_link(const char *path)
{
    char target[PATH_MAX];
    ssize_t size = readlink(path, target, sizeof target);
    return xmemdup(target, size > 0 ? (size_t)size : 0);
}

/* Only IPv4 leads out of a sandbox. */
static bool is_remote_socket(const char *path, const char *name)
{
    char protocol[16] = "";
    auto_buffer struct buffer table = {0};
    if (getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1) < 0 ||
        strcmp(protocol, "TCP") != 0 ||
        read_file_at(AT_FDCWD, "/proc/net/tcp", MAX_TABLE_BYTES, &table) < 0)
        return false;
    for (char *rest = table.data, *line; (line = strsep(&rest, "\n"));) {
        char peer[9], inode[24], own_name[40];
        if (sscanf(line, "%*s %*s %8[0-9A-F]:%*s %*s %*s %*s %*s %*s %*s %23s", peer, inode) != 2)
            continue;
        (void)snprintf(own_name, sizeof own_name, "socket:[%s]", inode);
        uint32_t address = ntohl((uint32_t)strtoul(peer, NULL, 16));
        if (!strcmp(own_name, name))
            return address && address >> 24 != IN_LOOPBACKNET;
    }
    return false;
}

static char *describe_descriptor(pid_t pid, int fd)
{
    char path[PROC_PATH_SIZE];
    (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, fd);
    auto_free char *name = read_link(path);
    bool is_remote = bytes_start_with(bytes_of(name), "socket:") && is_remote_socket(path, name);
    return is_remote ? xstrdup(REMOTE_STREAM) : TAKE(name);
}

static bool matches_any(const char *text, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, text, 0) != 0)
        patterns++;
    return *patterns != NULL;
}

/* Reads the script that a command runs, unless it belongs to the system or to a package. */
static void read_script(const char *executable, const struct strings *arguments,
                        const char *directory, struct buffer *out)
{
    static const char *const interpreters[] = {"sh", "bash", "dash", "python*", "node", NULL};
    static const char *const installed[] = {"/usr/*",           "/bin/*",         "/sbin/*",
                                            "/opt/*",           "/run/*",         "*-packages/*",
                                            "*/node_modules/*", "*/.local/bin/*", NULL};
    bool is_interpreter = matches_any(basename(executable), interpreters);
    const char *script = is_interpreter ? NULL : executable;
    for (size_t i = 0; !script && i < arguments->count; i++)
        if (*arguments->items[i] != '-')
            script = arguments->items[i];
    if (!script)
        return;
    auto_free char *path = *script == '/' ? xstrdup(script) : xformat("%s/%s", directory, script);
    struct stat status;
    if (matches_any(path, installed) || stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
        status.st_size > ACT_MAX_DETAIL_BYTES)
        return;
    auto_close int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    ssize_t size =
        pread(fd, buffer_reserve(out, (size_t)status.st_size), (size_t)status.st_size, 0);
    bool is_script = size > 0 && (is_interpreter || (size > 2 && !strncmp(out->data, "#!", 2)));
    buffer_resize(out, is_script ? (size_t)size : 0);
}

/* sandbox/process.c reads the fields that these two write. */
static void describe_command(struct memory *memory, const struct seccomp_notif *call,
                             struct buffer *out)
{
    pid_t pid = (pid_t)call->pid;
    const __u64 *given = call->data.args + (call->data.nr == SYS_execveat);
    auto_free char *executable = read_text(memory, given[0], PATH_MAX);
    if (!*executable && call->data.nr == SYS_execveat) {
        free(executable);
        executable = describe_descriptor(pid, (int)call->data.args[0]);
    }
    auto_strings struct strings arguments = {0};
    read_arguments(memory, given[1], &arguments);
    char link[PROC_PATH_SIZE];
    (void)snprintf(link, sizeof link, "/proc/%d/cwd", pid);
    auto_free char *directory = read_link(link);
    auto_buffer struct buffer script = {0};
    read_script(executable, &arguments, directory, &script);

    wire_add_integer(out, BEGUN_COMMAND);
    wire_add_text(out, executable);
    wire_add(out, buffer_bytes(&script));
    wire_add_text(out, directory);
    for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++) {
        auto_free char *stream = describe_descriptor(pid, fd);
        wire_add_text(out, stream);
    }
    wire_add_strings(out, &arguments);
}

static void describe_announced(struct memory *memory, const __u64 *given, struct buffer *out)
{
    auto_free char *subject = read_text(memory, given[1], PATH_MAX);
    auto_buffer struct buffer detail = {0};
    read_memory(memory, given[2], MIN(given[3], ACT_MAX_DETAIL_BYTES), false, &detail);
    wire_add_integer(out, (int)given[0]);
    wire_add_text(out, subject);
    wire_add(out, buffer_bytes(&detail));
}

/* Holding and releasing calls */

bool is_act(const struct seccomp_notif *call)
{
    return call->data.nr == SYS_execve || call->data.nr == SYS_execveat ||
           call->data.nr == ANNOUNCE_ACT;
}

static struct held_call held_call_of(const struct seccomp_notif *call)
{
    return (struct held_call){call->id, (int)call->pid, call->data.nr != ANNOUNCE_ACT};
}

void act_pass(const struct init *init, const struct seccomp_notif *call)
{
    struct held_call held = held_call_of(call);
    held_call_answer(init->refusals, &held, 0);
}

/* A search along PATH tries one command in each directory, and is judged once. */
static bool repeats_last_try(struct acts *acts, const struct seccomp_notif *call)
{
    bool repeats = call->data.nr == SYS_execve && call->pid == acts->last_pid &&
                   call->data.args[1] == acts->last_argv;
    acts->last_pid = call->data.nr == SYS_execve ? call->pid : 0;
    acts->last_argv = call->data.args[1];
    return repeats;
}

/* The server answers the kernel itself, so only the kernel knows which calls still wait. */
static void remember(const struct init *init, struct acts *acts, struct held_call call, pid_t owner)
{
    if (acts->count == acts->capacity) {
        size_t kept = 0;
        for (size_t i = 0; i < acts->count; i++)
            if (held_call_waits(init->refusals, &acts->sent[i].call))
                acts->sent[kept++] = acts->sent[i];
        acts->count = kept;
        acts->capacity = 2 * kept + 16;
        acts->sent = xrealloc(acts->sent, acts->capacity, sizeof *acts->sent);
    }
    acts->sent[acts->count++] = (struct sent_act){call, owner};
}

/* This is SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP, from Linux 6.6. The program, init and the server take
 * turns, which is several times quicker on one core than when each wakes another. */
static void wake_on_same_core(const struct init *init)
{
    (void)ioctl(init->refusals, SECCOMP_IOW(4, __u64), 1UL);
}

void act_submit(const struct init *init, struct acts *acts, const struct seccomp_notif *call,
                int socket, pid_t owner)
{
    if (!acts->capacity)
        wake_on_same_core(init);
    char path[PROC_PATH_SIZE];
    (void)snprintf(path, sizeof path, "/proc/%u/mem", call->pid);
    auto_close int fd = repeats_last_try(acts, call) ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        act_pass(init, call);
        return;
    }
    struct memory memory = {fd};
    struct message message = {MESSAGE_ACT, .act.call = held_call_of(call)};
    auto_buffer struct buffer packet = {0};
    buffer_add(&packet, &message, sizeof message);
    if (message.act.call.is_exec)
        describe_command(&memory, call, &packet);
    else
        describe_announced(&memory, call->data.args, &packet);
    if (packet_send(socket, packet.data, packet.size, NULL, 0) < 0)
        act_pass(init, call);
    else
        remember(init, acts, message.act.call, owner);
}

void acts_release(const struct init *init, struct acts *acts, pid_t owner)
{
    size_t kept = 0;
    for (size_t i = 0; i < acts->count; i++) {
        if (acts->sent[i].owner == owner)
            held_call_answer(init->refusals, &acts->sent[i].call, 0);
        else
            acts->sent[kept++] = acts->sent[i];
    }
    acts->count = kept;
}

/* The signal goes first, so that the owner has it before it can see anything fail. */
void act_stop(const struct init *init, struct acts *acts, const struct held_call *call, pid_t owner,
              int signal)
{
    acts->last_pid = 0;
    bool is_other = held_call_waits(init->refusals, call) && tgkill(owner, call->pid, 0) < 0;
    pid_t group = is_other ? getpgid(call->pid) : owner;
    if (signal)
        (void)kill(-owner, signal);
    if (is_other)
        (void)kill(group > 1 && group != owner ? -group : call->pid, SIGKILL);
    held_call_answer(init->refusals, call, ECANCELED);
}
