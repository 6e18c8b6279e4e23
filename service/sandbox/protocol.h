/* The server talks to a template, a sandbox's init and a process that has yet to start
 * over SOCK_SEQPACKET pairs. No program ever holds one of these sockets.
 *
 *   socket    to the inside                          to the server
 *   template  struct spawn_request                   READY or FAILED
 *   keeper    struct spawn_request
 *   control   FORK, DISCARD, RECLAIM, PING,          READY or FAILED, then DENIAL
 *             RESOLVE, STOP_RESOLVING, LISTEN,
 *             SOCKETS
 *   watch     SIGNAL, WATCH, STOP_ACT                ACT, EXITED
 *   command   HURRY, START                           READY or FAILED; FAILED if it cannot start
 *   uplink    struct uplink_request                  READY with each socket in turn, or FAILED
 *
 * Closing a template or control socket kills all that lives behind it. A request's bytes travel on
 * a command or an uplink socket alone, so no template or init holds any for a later fork to
 * inherit. */
#pragma once

#include <linux/filter.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/error.h"

enum {
    TEMPLATE_FD = 3,      /* The launcher and the template have their socket here. */
    LAUNCHER_SPEC_FD = 4, /* This file holds the template's rootfs spec. */
    MESSAGE_MAX_FDS = 8,
    FILTER_MAX_INSTRUCTIONS = 1024,
    SYSCALL_NUMBERS = 1024,
    UPLINK_MAX_PORTS = 64,
    UPLINK_PACKET_START_BYTES = 64, /* This covers the longest IP header, and the ports after it. */
};

/* As the second argument of exit_group, this has the kernel hold the call and show it to init,
 * which can then report the exit before the process's memory is taken apart. That takes as long as
 * a whole short run, and for a large template several times as long. If init declines, the call
 * fails. */
#define EXIT_AHEAD 0x636f72646f6eULL

/* Beside Unix sockets, a program may make these. getaddrinfo() needs a routing socket to list
 * addresses. */
enum { SOCKET_TYPE_MASK = 0xf };
static const struct socket_kind {
    unsigned family, type, protocol;
} network_sockets[] = {
    {AF_INET, SOCK_STREAM, 0},
    {AF_INET, SOCK_STREAM, IPPROTO_TCP},
    {AF_INET, SOCK_DGRAM, 0},
    {AF_INET, SOCK_DGRAM, IPPROTO_UDP},
    {AF_INET6, SOCK_STREAM, 0},
    {AF_INET6, SOCK_STREAM, IPPROTO_TCP},
    {AF_INET6, SOCK_DGRAM, 0},
    {AF_INET6, SOCK_DGRAM, IPPROTO_UDP},
    {AF_NETLINK, SOCK_RAW, NETLINK_ROUTE},
    {AF_NETLINK, SOCK_DGRAM, NETLINK_ROUTE},
};

/* This is a compiled seccomp filter. Every call that it does not settle goes to the sandbox's
 * init. */
struct filter {
    uint32_t architecture; /* This is the one whose calls it allows, as seccomp numbers it. */
    uint16_t length;
    struct sock_filter code[FILTER_MAX_INSTRUCTIONS];
    /* Init answers with this errno and reports the call. 0 means an unreported ENOSYS. */
    uint8_t refusals[SYSCALL_NUMBERS];
    bool has_no_listener; /* The code gives those answers itself: see filter_can_have_listener(). */
};

enum sandbox_use {
    /* When a process that the server started ends, all others are killed. */
    USE_ONE_SHOT,
    /* The others live on, and the top of the root is writable. */
    USE_SESSION,
    USE_COUNT,
};

/* This asks a template or a keeper for a sandbox. It comes with the control socket, and then a
 * descriptor for each cgroup to join. A template also gets the socket of the keeper to be. */
struct spawn_request {
    /* With this set, it asks for an uplink instead, and comes with the uplink socket and the
     * resolver socket of the sandbox that is to get one. */
    bool is_for_uplink;
    enum sandbox_use use;
    int64_t disk_bytes;
    int cpus;
    int landlock_abi; /* It is 0 where the kernel has none. */
    bool shares_network;
    bool spares_keeper;       /* The keeper may serve another sandbox: see inside/keeper.c. */
    bool opens_low_ports;     /* Programs may listen on ports below 1024. */
    char writable_mount[128]; /* This is one more writable place, unless it is empty. */
    struct filter filter;
};

struct uplink_request {
    size_t port_count;
    int ports[UPLINK_MAX_PORTS];
};

/* The sockets of an uplink come in this order, and a listener for each port follows. The first two
 * are raw sockets, which receive the packets that no listener is there for. */
enum uplink_fd { UPLINK_REFUSED_TCP, UPLINK_REFUSED_UDP, UPLINK_LISTENERS };

enum message_type {
    MESSAGE_READY,
    MESSAGE_FAILED,
    MESSAGE_FORK,           /* It comes with the watch socket and the command socket. */
    MESSAGE_DISCARD,        /* It comes with a pipe to read and forget. */
    MESSAGE_RECLAIM,        /* It comes with a socket, on which init sends such a pipe back. */
    MESSAGE_PING,           /* It comes with a socket that init closes at once. */
    MESSAGE_STOP_RESOLVING, /* Init leaves look-ups to whoever else holds the resolver socket. */
    MESSAGE_RESOLVE,        /* Init refuses every look-up again, as it does at first. */
    MESSAGE_LISTEN,  /* It comes with a socket, for a READY with a listener for tool calls. */
    MESSAGE_SOCKETS, /* It comes with a socket, for a READY with TCP sockets for IPv4 and IPv6. */
    MESSAGE_DENIAL,
    MESSAGE_SIGNAL,
    MESSAGE_WATCH, /* It says whether the process's acts are to be sent. */
    MESSAGE_ACT,   /* The act's fields follow in the same packet: see sandbox/act.h. */
    MESSAGE_STOP_ACT,
    MESSAGE_EXITED,
    MESSAGE_HURRY, /* It is sent before the fork, if someone is waiting for the process. */
    MESSAGE_START, /* It comes with the descriptors of enum start_fd. */
};

/* These come with an init's READY. The last three are absent when the network is shared, and the
 * last one also when there is a cgroup. */
enum ready_fd {
    READY_ROOT,
    READY_DISK,
    READY_PIDFD,
    READY_REFUSALS,
    READY_REPORTS,
    READY_RESOLVER,
    READY_SOCK_DIAG
};

/* Up to two optional descriptors follow the streams, and the message's `start` says which. */
enum start_fd { START_COMMAND, START_STDIN, START_STDOUT, START_STDERR, START_OPTIONAL };

enum denial_kind { DENIAL_NETWORK, DENIAL_FILESYSTEM, DENIAL_SYSCALL, DENIAL_PROCESSES };

/* A program can forge a denial, so one is used only to explain and never to decide. */
struct denial {
    int32_t kind;
    int32_t syscall; /* This is the call's number, for DENIAL_SYSCALL. */
    char target[256];
};

/* A template or a process sends this with its READY. */
struct readiness {
    int pid;
    int64_t resident_bytes;
};

struct process_end {
    int wait_status;
    int64_t cpu_us, peak_rss_bytes; /* These include the children that it waited for. */
};

/* The kernel holds this call of a program until init or the server answers it. */
struct held_call {
    uint64_t id;
    int pid; /* This is the calling thread, as the sandbox numbers it. */
    bool is_exec;
};
bool held_call_waits(int listener, const struct held_call *call);
/* Makes the call fail, or with 0 lets it go on. */
void held_call_answer(int listener, const struct held_call *call, int errnum);

struct message {
    enum message_type type;
    union {
        struct readiness ready;
        char failure[400];
        struct denial denial;
        struct {
            int number;
            bool to_group;
        } signal;
        bool is_watched;
        struct {
            struct held_call call;
            int signal;
        } act;
        struct process_end end;
        ino_t pipe_inode;
        struct {
            bool has_extra, has_executable, has_terminal;
        } start;
    };
};

struct fds {
    int of[MESSAGE_MAX_FDS];
    size_t count;
};

void fds_close(struct fds *fds);
#define auto_fds __attribute__((cleanup(fds_close)))

int packet_pair(int *ret_ours, int *ret_theirs);
/* `fds` may be NULL. These return 0 or a negative errno: -EPIPE once the other end is gone. */
int packet_send(int socket, const void *data, size_t size, const struct fds *fds, int flags);
int packet_receive(int socket, void *data, size_t size, struct fds *fds, int flags);

int message_send(int socket, const struct message *message, const struct fds *fds);
struct message message_of_readiness(void);
/* Waits for READY. A FAILED becomes the error; `who` names the sender in other errors. */
int message_await_ready(int socket, const char *who, int64_t deadline, struct readiness *ret,
                        struct fds *fds, struct error *err);
/* A half-built sandbox ends by this: it says which step failed, and never carries on. */
__attribute__((noreturn)) void report_and_exit(int socket, const char *step, int errnum);

socklen_t abstract_address(const char *name, struct sockaddr_un *ret);
