#include "sandbox/sandbox.h"

#include <poll.h>
#include <signal.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "sandbox/cgroup.h"
#include "sandbox/cgroup_home.h"
#include "sandbox/mounts.h"
#include "sandbox/sampling.h"

enum { READY_TIMEOUT_MS = 30000, DEATH_TIMEOUT_MS = 10000 };

struct sandbox {
    struct template *template;
    struct cgroup *cgroup; /* NULL where the host gives none */
    int control;
    struct fds handles; /* enum ready_fd */
    struct limits limits;
};

static int order_and_await(struct sandbox *sandbox, struct error *err)
{
    auto_fds struct fds fds = {.count = 1, .of = {-1}};
    int r = packet_pair(&sandbox->control, &fds.of[0]);
    if (r < 0)
        return fail(err, -r, "cannot make a sandbox's socket: %m");
    if (cgroup_home.version != CGROUP_NONE)
        r = cgroup_create(&sandbox->cgroup, &fds, err);
    if (r >= 0)
        r = template_order(sandbox->template, sandbox->limits.of[LIMIT_DISK_MB] * MIB, &fds, err);
    fds_close(&fds);
    if (r >= 0 && sandbox->cgroup)
        r = cgroup_limit(sandbox->cgroup, &(struct limits){0}, &sandbox->limits, err);
    if (r >= 0)
        r = message_await_ready(sandbox->control, "the sandbox", deadline_in_ms(READY_TIMEOUT_MS),
                                NULL, &sandbox->handles, err);
    size_t expected = READY_REPORTS + !template_shares_network(sandbox->template);
    if (r >= 0 && sandbox->handles.count != expected)
        return fail(err, EPROTO, "the sandbox sent the wrong descriptors");
    return r;
}

int sandbox_create(struct template *template, const struct limits *limits, struct sandbox **ret,
                   struct error *err)
{
    struct sandbox *sandbox = NEW(struct sandbox);
    *sandbox =
        (struct sandbox){.template = template_retain(template), .control = -1, .limits = *limits};
    int r = order_and_await(sandbox, err);
    if (r < 0) {
        sandbox_destroy(sandbox);
        return r;
    }
    *ret = sandbox;
    return 0;
}

int sandbox_limit(struct sandbox *sandbox, const struct limits *limits, struct error *err)
{
    int64_t disk_mb = limits->of[LIMIT_DISK_MB];
    if (disk_mb != sandbox->limits.of[LIMIT_DISK_MB] &&
        tmpfs_configure(sandbox->handles.of[READY_DISK], disk_mb * MIB, FSCONFIG_CMD_RECONFIGURE) <
            0)
        return fail(err, errno, "cannot resize the sandbox's disk: %m");
    int r = sandbox->cgroup ? cgroup_limit(sandbox->cgroup, &sandbox->limits, limits, err) : 0;
    if (r >= 0)
        sandbox->limits = *limits;
    return r;
}

const struct limits *sandbox_limits(const struct sandbox *sandbox)
{
    return &sandbox->limits;
}

int sandbox_keep_others(struct sandbox *sandbox, struct error *err)
{
    int r = message_send(sandbox->control, &(struct message){MESSAGE_KEEP_OTHERS}, NULL);
    return r < 0 ? fail(err, -r, "cannot reach the sandbox: %m") : 0;
}

void sandbox_discard(struct sandbox *sandbox, int pipe_fd)
{
    struct message message = {MESSAGE_DISCARD};
    (void)packet_send(sandbox->control, &message, sizeof message, &(struct fds){{pipe_fd}, 1},
                      MSG_DONTWAIT);
}

bool sandbox_is_alive(const struct sandbox *sandbox)
{
    return await_fd(sandbox->control, POLLRDHUP, now_us()) == -ETIMEDOUT;
}

void sandbox_kill(struct sandbox *sandbox)
{
    if (sandbox->handles.count > READY_PIDFD)
        (void)syscall(SYS_pidfd_send_signal, sandbox->handles.of[READY_PIDFD], SIGKILL, NULL, 0);
    (void)shutdown(sandbox->control, SHUT_RDWR);
    if (sandbox->cgroup && sandbox->limits.of[LIMIT_CPU_PERCENT] < 100)
        cgroup_unthrottle(sandbox->cgroup);
}

void sandbox_destroy(struct sandbox *sandbox)
{
    if (!sandbox)
        return;
    sandbox_kill(sandbox);
    /* The first process of a PID namespace is the last to end. */
    if (sandbox->handles.count > READY_PIDFD)
        (void)await_fd(sandbox->handles.of[READY_PIDFD], POLLIN, deadline_in_ms(DEATH_TIMEOUT_MS));
    fds_close(&sandbox->handles);
    close_fd(&sandbox->control);
    cgroup_destroy(sandbox->cgroup);
    template_release(sandbox->template);
    free(sandbox);
}

struct measurement sandbox_measure(const struct sandbox *sandbox)
{
    const struct cgroup *cgroup = sandbox->cgroup;
    if (cgroup)
        return (struct measurement){
            .cpu_us = cgroup_read(cgroup, COUNTER_CPU_US),
            .memory_bytes = cgroup_read(cgroup, COUNTER_MEMORY_BYTES),
            .peak_memory_bytes = cgroup_read(cgroup, COUNTER_PEAK_MEMORY_BYTES),
            .memory_kills = cgroup_read(cgroup, COUNTER_MEMORY_KILLS),
            .refused_forks = cgroup_read(cgroup, COUNTER_REFUSED_FORKS),
        };
    int64_t most_memory = sandbox->limits.of[LIMIT_MEMORY_MB] * MIB;
    struct sample sample = sample_sandbox(sandbox_root_fd(sandbox), most_memory / 2);
    return (struct measurement){
        .cpu_us = sample.cpu_us,
        .memory_bytes = sample.memory_bytes,
        .past_memory_limit = sample.memory_bytes > most_memory,
    };
}

int64_t sandbox_memory_bytes(const struct sandbox *sandbox)
{
    return sandbox->cgroup ? cgroup_read(sandbox->cgroup, COUNTER_MEMORY_BYTES)
                           : sandbox_measure(sandbox).memory_bytes;
}

bool sandbox_disk_is_full(const struct sandbox *sandbox)
{
    struct statfs disk;
    return read_disk_usage(sandbox_root_fd(sandbox), &disk) && (!disk.f_bfree || !disk.f_ffree);
}

bool sandbox_has_cgroup(const struct sandbox *sandbox)
{
    return sandbox->cgroup != NULL;
}

int sandbox_control_fd(const struct sandbox *sandbox)
{
    return sandbox->control;
}

int sandbox_next_denial(struct sandbox *sandbox, struct denial *ret)
{
    struct message message;
    int r = packet_receive(sandbox->control, &message, sizeof message, NULL, MSG_DONTWAIT);
    if (r < 0 || message.type != MESSAGE_DENIAL)
        return r == -EAGAIN ? r : -EPIPE;
    *ret = message.denial;
    ret->target[sizeof ret->target - 1] = '\0';
    return 0;
}

int sandbox_report_listener(const struct sandbox *sandbox)
{
    return sandbox->handles.count > READY_REPORTS ? sandbox->handles.of[READY_REPORTS] : -1;
}

int sandbox_root_fd(const struct sandbox *sandbox)
{
    return sandbox->handles.of[READY_ROOT];
}
