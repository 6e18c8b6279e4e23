/* Whatever cannot be read exactly is counted at the most that it can hold. The seccomp filter and
 * the sandbox's TCP settings keep a program from raising those bounds. */
#include "sandbox/kernel_buffers.h"

#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "sandbox/layout.h"

enum {
    PIPE_PAGES = 16,
    SOCKET_STRUCT_BYTES = 3072,
    /* A watch of epoll or inotify takes about this many times the size of its line in fdinfo. */
    BYTES_PER_FDINFO_BYTE = 3,
};

struct open_file {
    dev_t device;
    ino_t inode; /* This is 0 where the file cannot be told from others. */
    int64_t bytes;
};

static struct open_file measure_descriptor(int root_fd, int thread, int fd, struct buffer *info)
{
    int64_t pipe_bytes = PIPE_PAGES * sysconf(_SC_PAGESIZE);
    char path[64];
    (void)snprintf(path, sizeof path, "proc/%d/fd/%d", thread, fd);
    struct stat status = {0};
    /* A process that is not dumpable hides what its descriptors are, so each counts as a pipe. */
    bool is_hidden = fstatat(root_fd, path, &status, 0) < 0;
    if (S_ISFIFO(status.st_mode))
        return (struct open_file){status.st_dev, status.st_ino, pipe_bytes};
    if (S_ISDIR(status.st_mode) || S_ISCHR(status.st_mode) || status.st_size ||
        !proc_read(root_fd, info, "%d/fdinfo/%d", thread, fd))
        return (struct open_file){0};
    return (struct open_file){
        status.st_dev,
        S_ISSOCK(status.st_mode) ? status.st_ino : 0,
        (is_hidden + proc_field(info, "\nscm_fds:")) * pipe_bytes +
            (int64_t)info->size * BYTES_PER_FDINFO_BYTE,
    };
}

static int compare_files(const void *left, const void *right)
{
    const struct open_file *a = left, *b = right;
    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    return (a->inode > b->inode) - (a->inode < b->inode);
}

int64_t descriptor_bytes(int root_fd, const struct process_table *table)
{
    auto_buffer struct buffer found = {0};
    auto_buffer struct buffer info = {0};
    for (size_t i = 0; i < table->count; i++) {
        const struct process_stat *process = &table->items[i];
        if (process->pid == INIT_PID || process->is_killed)
            continue;
        struct numbers fds = proc_list(root_fd, "%d/fdinfo", process->live_thread);
        for (size_t j = 0; j < fds.count; j++) {
            struct open_file file =
                measure_descriptor(root_fd, process->live_thread, fds.items[j], &info);
            buffer_add(&found, &file, sizeof file);
        }
        free(fds.items);
    }
    if (!found.size)
        return 0;

    /* A pipe counts once, however many processes hold its two ends. */
    struct open_file *files = (void *)found.data;
    size_t count = found.size / sizeof *files;
    qsort(files, count, sizeof *files, compare_files);
    int64_t total = 0;
    for (size_t i = 0; i < count; i++)
        if (!i || !files[i].inode || compare_files(&files[i - 1], &files[i]) != 0)
            total += files[i].bytes;
    return total;
}

int socket_count(int root_fd)
{
    auto_buffer struct buffer text = {0};
    (void)proc_read(root_fd, &text, "%d/net/sockstat", INIT_PID);
    return (int)proc_field(&text, "sockets: used");
}

struct socket_totals {
    int count;
    int64_t bytes;
};

static void add_socket(struct nlmsghdr *reply, bool is_unix, struct socket_totals *totals)
{
    size_t header = is_unix ? sizeof(struct unix_diag_msg) : sizeof(struct inet_diag_msg);
    int size = (int)reply->nlmsg_len - (int)NLMSG_SPACE(header);
    for (struct rtattr *attribute = (void *)((char *)reply + NLMSG_SPACE(header));
         RTA_OK(attribute, size); attribute = RTA_NEXT(attribute, size)) {
        if (attribute->rta_type != (is_unix ? UNIX_DIAG_MEMINFO : INET_DIAG_SKMEMINFO))
            continue;
        const uint32_t *memory = RTA_DATA(attribute);
        totals->count++;
        totals->bytes += (int64_t)SOCKET_STRUCT_BYTES + memory[SK_MEMINFO_RMEM_ALLOC] +
                         memory[SK_MEMINFO_WMEM_ALLOC] + memory[SK_MEMINFO_WMEM_QUEUED] +
                         memory[SK_MEMINFO_OPTMEM];
    }
}

/* A kernel that lacks the module for this kind answers with an error, and lists nothing. */
static void list_sockets(int diag_fd, uint8_t family, uint8_t protocol,
                         struct socket_totals *totals)
{
    struct {
        struct nlmsghdr header;
        union {
            struct inet_diag_req_v2 internet;
            struct unix_diag_req local;
        };
    } request = {
        {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP},
        .internet = {family, protocol, 1 << (INET_DIAG_SKMEMINFO - 1), 0, ~(1U << TCP_TIME_WAIT)},
    };
    if (family == AF_UNIX)
        request.local =
            (struct unix_diag_req){AF_UNIX, .udiag_states = ~0U, .udiag_show = UDIAG_SHOW_MEMINFO};
    if (send(diag_fd, &request, sizeof request, 0) < 0)
        return;
    _Alignas(struct nlmsghdr) char replies[32768];
    for (ssize_t size; (size = recv(diag_fd, replies, sizeof replies, MSG_DONTWAIT)) > 0;)
        for (struct nlmsghdr *reply = (void *)replies; NLMSG_OK(reply, size);
             reply = NLMSG_NEXT(reply, size))
            if (reply->nlmsg_type == SOCK_DIAG_BY_FAMILY)
                add_socket(reply, family == AF_UNIX, totals);
}

/* A sender may pass its buffer's size by one message, which can be as large as the buffer. */
static int64_t max_socket_bytes(int diag_fd)
{
    int sending = 0, receiving = 0;
    (void)getsockopt(diag_fd, SOL_SOCKET, SO_SNDBUF, &sending, &(socklen_t){sizeof sending});
    (void)getsockopt(diag_fd, SOL_SOCKET, SO_RCVBUF, &receiving, &(socklen_t){sizeof receiving});
    return 2 * (int64_t)MAX(MAX(sending, receiving), SAMPLED_TCP_BUFFER_BYTES);
}

int64_t socket_bytes(int root_fd, int diag_fd, int own_sockets, int64_t negligible)
{
    int count = socket_count(root_fd);
    int64_t bound = max_socket_bytes(diag_fd);
    if ((count - own_sockets) * bound < negligible)
        return 0;
    static const uint8_t kinds[][2] = {
        {AF_UNIX, 0},           {AF_INET, IPPROTO_TCP},  {AF_INET6, IPPROTO_TCP},
        {AF_INET, IPPROTO_UDP}, {AF_INET6, IPPROTO_UDP},
    };
    struct socket_totals listed = {0};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        list_sockets(diag_fd, kinds[i][0], kinds[i][1], &listed);
    /* The kernel lists no socket that is closed, though what it sent may still be queued. One that
     * came or went during the listing must not be taken for such a socket. */
    int count_after = socket_count(root_fd);
    int unlisted = MIN(count, count_after) - listed.count;
    return listed.bytes + MAX(unlisted, 0) * bound;
}
