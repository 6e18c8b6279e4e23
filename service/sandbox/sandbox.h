/* This is the server's handle on one sandbox: namespaces, a cgroup, writable space, and an init
 * that forks processes on request. It serves one job or one session, and is never used again.
 * Several threads may use one at once, except for sandbox_limit() and sandbox_destroy(). */
#pragma once

#include <pthread.h>

#include "base/limits.h"
#include "sandbox/procfs.h"
#include "sandbox/template.h"

struct sandbox;

/* Returns when every protection is in place. Of the limits, it applies memory_mb, processes,
 * cpu_percent and disk_mb. */
int sandbox_create(struct template *template, enum sandbox_use use, const struct limits *limits,
                   struct sandbox **ret, struct error *err);
/* Hands a waiting sandbox to a job or a session, with these limits. It is in use from then on.
 * It goes on showing the number of CPUs that it was created with. */
int sandbox_limit(struct sandbox *sandbox, const struct limits *limits, struct error *err);
const struct limits *sandbox_limits(const struct sandbox *sandbox);

/* Has the sandbox itself read and forget what still comes through a pipe, so that a process that
 * outlives its call can go on writing. */
void sandbox_discard(struct sandbox *sandbox, int pipe_fd);
/* Ends that, and returns the pipe's reading end. Returns -ENOENT if its writers have all gone. */
int sandbox_reclaim(struct sandbox *sandbox, ino_t pipe_inode);

bool sandbox_is_alive(const struct sandbox *sandbox);
/* Asks its init, and so returns false even for one that was killed but has not finished
 * dying. */
bool sandbox_answers(const struct sandbox *sandbox);
/* Kills everything in it, and does not wait. */
void sandbox_kill(struct sandbox *sandbox);
/* Kills everything in it, waits, and frees it. It accepts NULL. */
void sandbox_destroy(struct sandbox *sandbox);
/* Does the same, but keeps its keeper and its cgroup. A later sandbox gets one of those
 * only if the kernel shows that nothing is left in it. */
void sandbox_recycle(struct sandbox *sandbox);
/* Frees all that sandbox_recycle() has kept. */
void sandboxes_drop_recycled(void);

/* The totals and the peak are counted from the sandbox's creation. */
struct measurement {
    int64_t cpu_us, memory_bytes, peak_memory_bytes;
    int64_t memory_kills, refused_forks;
    /* This is set only without a cgroup. Whoever measures must then enforce memory_mb, and the
     * peak and the two counts above stay 0. */
    bool past_memory_limit;
};
struct measurement sandbox_measure(const struct sandbox *sandbox);
/* Returns that one figure, for less work than a whole measurement. */
int64_t sandbox_memory_bytes(const struct sandbox *sandbox);
/* The same, but without a cgroup it is the last sample, which costs nothing. */
int64_t sandbox_recent_memory_bytes(const struct sandbox *sandbox);
/* Where there is no cgroup, this is read from `processes`. */
int64_t sandbox_cpu_us(const struct sandbox *sandbox, const struct process_table *processes);
int64_t sandbox_memory_kills(const struct sandbox *sandbox);
/* Returns the cpu_percent that the kernel enforces, or 0 if it enforces none. */
int64_t sandbox_cpu_percent(const struct sandbox *sandbox);
bool sandbox_disk_is_full(const struct sandbox *sandbox);
/* Without a cgroup the kernel enforces no memory limit, so the sandbox must be measured
 * often. */
bool sandbox_has_cgroup(const struct sandbox *sandbox);

/* Returns the memory that all sandboxes in use hold now. It costs one short read for each that has
 * a cgroup. For the others it takes the last figure that sandbox_measure() found. */
int64_t sandboxes_memory_bytes(void);
/* A sandbox is in use from its creation until it is killed, unless this says otherwise: one that
 * waits in a pool or runs a helper process counts as the service's overhead instead. */
void sandbox_set_in_use(struct sandbox *sandbox, bool is_in_use);

/* These are the jobs that are running in a sandbox now. sandbox/meter.c maintains them. */
struct sandbox_jobs {
    pthread_mutex_t lock;
    struct meter *first;
    /* This many memory kills had happened when a job last ended. */
    _Atomic int64_t kills_of_ended_jobs;
};
struct sandbox_jobs *sandbox_jobs(struct sandbox *sandbox);

/* This becomes readable when sandbox_next_denial() has one, or the sandbox has died. */
int sandbox_control_fd(const struct sandbox *sandbox);
/* Returns 0, -EAGAIN or -EPIPE. The target is terminated, and otherwise unchecked. */
int sandbox_next_denial(struct sandbox *sandbox, struct denial *ret);
bool sandbox_is_one_shot(const struct sandbox *sandbox);
/* Only init receives calls from this, but the server can answer them. */
int sandbox_seccomp_listener(const struct sandbox *sandbox);
/* Returns a non-blocking listener for REPORT_SOCKET, or -1 where the network is shared. */
int sandbox_report_listener(const struct sandbox *sandbox);
/* Returns a new non-blocking listener for tool calls, to close(). A sandbox has one at a time. */
int sandbox_listen_for_tools(struct sandbox *sandbox, struct error *err);
/* Returns the UDP socket at which its look-ups arrive, or -1 where the network is shared. */
int sandbox_resolver_fd(const struct sandbox *sandbox);
/* At first, init answers that no name exists. With `refuses_all` false, it leaves the resolver
 * socket alone. That holds for every process that is started after this call. */
void sandbox_set_resolving(struct sandbox *sandbox, bool refuses_all);
/* Routes SANDBOX_HOSTS_RANGE to new listeners, in place of any earlier ones: see inside/uplink.c.
 * `ret` gets the non-blocking sockets of enum uplink_fd, and then a listener for each port. */
int sandbox_open_uplink(struct sandbox *sandbox, const struct uplink_request *request, int *ret,
                        struct error *err);
/* Returns its outer root, opened with O_PATH, which has its /proc and which no program can change:
 * see inside/root.c. Use sandbox/files.h for the files that programs write. */
int sandbox_root_fd(const struct sandbox *sandbox);
