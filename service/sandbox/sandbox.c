#include "sandbox/sandbox.h"

#include <poll.h>
#include <signal.h>
#include <sys/queue.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/metrics.h"
#include "sandbox/cgroup.h"
#include "sandbox/keepers.h"
#include "sandbox/mounts.h"
#include "sandbox/sampling.h"

enum { READY_TIMEOUT_MS = 30000, DEATH_TIMEOUT_MS = 10000 };

enum origin { ORIGIN_NEW, ORIGIN_REUSED };
static const char *const origin_names[] = {"new", "reused", NULL};
METRIC(namespaces, .name = "cordon_namespaces_total",
       .help = "Sets of namespaces that sandboxes got, by origin.", .type = METRIC_COUNTER,
       .label = "origin", .values = origin_names);

struct sandbox {
    struct template *template;
    struct cgroup *cgroup; /* It is NULL where the host gives none. */
    enum sandbox_use use;
    int control;
    int keeper;         /* It is -1 if the keeper serves no other sandbox. */
    struct fds handles; /* They are in the order of enum ready_fd. */
    struct limits limits;
    struct sandbox_jobs jobs;
    struct sampler *sampler; /* This stands in for the cgroup where there is none. */
    bool is_in_use;          /* This and the link are guarded by `in_use_lock`. */
    LIST_ENTRY(sandbox) link;
};

static pthread_mutex_t in_use_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, sandbox) in_use;

void sandbox_set_in_use(struct sandbox *sandbox, bool is_in_use)
{
    LOCK(&in_use_lock);
    if (is_in_use && !sandbox->is_in_use)
        LIST_INSERT_HEAD(&in_use, sandbox, link);
    else if (!is_in_use && sandbox->is_in_use)
        LIST_REMOVE(sandbox, link);
    sandbox->is_in_use = is_in_use;
}

int64_t sandboxes_memory_bytes(void)
{
    int64_t total = 0;
    LOCK(&in_use_lock);
    for (const struct sandbox *one = LIST_FIRST(&in_use); one; one = LIST_NEXT(one, link))
        total += sandbox_recent_memory_bytes(one);
    return total;
}

static int spawn(struct sandbox *sandbox, enum sandbox_use use, struct error *err)
{
    auto_close int theirs = -1;
    int r = packet_pair(&sandbox->control, &theirs);
    if (r < 0)
        return fail(err, -r, "cannot make a sandbox's socket: %m");
    struct fds fds = {{theirs}, 1};
    if (sandbox->cgroup)
        cgroup_add_joins(sandbox->cgroup, &fds);
    r = template_spawn(sandbox->template, &sandbox->keeper, use, &sandbox->limits, &fds, err);
    close_fd(&theirs);
    return r < 0 ? r
                 : message_await_ready(sandbox->control, "the sandbox",
                                       deadline_in_ms(READY_TIMEOUT_MS), NULL, &sandbox->handles,
                                       err);
}

static int spawn_and_await(struct sandbox *sandbox, enum sandbox_use use, struct error *err)
{
    int r = 0;
    if (cgroup_home.version != CGROUP_NONE)
        r = cgroup_create(use == USE_ONE_SHOT, &sandbox->cgroup, err);
    if (r >= 0 && sandbox->cgroup)
        r = cgroup_limit(sandbox->cgroup, &sandbox->limits, err);
    if (r < 0)
        return r;
    sandbox->keeper = use == USE_ONE_SHOT ? keeper_take(sandbox->template) : -1;
    bool has_used_keeper = sandbox->keeper >= 0;
    r = spawn(sandbox, use, err);
    /* A keeper ends if it finds anything left of its last sandbox. */
    if (r < 0 && has_used_keeper) {
        has_used_keeper = false;
        fds_close(&sandbox->handles);
        close_fd(&sandbox->control);
        keeper_close(&sandbox->keeper);
        r = spawn(sandbox, use, err);
    }
    metric_add(&namespaces, has_used_keeper ? ORIGIN_REUSED : ORIGIN_NEW, 1);
    if (sandbox->cgroup)
        cgroup_release_joins(sandbox->cgroup);
    size_t expected = READY_REPORTS;
    if (!template_shares_network(sandbox->template))
        expected += sandbox->cgroup ? 2 : 3;
    if (r >= 0 && sandbox->handles.count != expected)
        return fail(err, EPROTO, "the sandbox sent the wrong descriptors");
    return r;
}

int sandbox_create(struct template *template, enum sandbox_use use, const struct limits *limits,
                   struct sandbox **ret, struct error *err)
{
    struct sandbox *sandbox = NEW(struct sandbox);
    *sandbox = (struct sandbox){
        .template = template_retain(template), .control = -1, .keeper = -1, .limits = *limits};
    sandbox->use = use;
    (void)pthread_mutex_init(&sandbox->jobs.lock, NULL);
    int r = spawn_and_await(sandbox, use, err);
    if (r < 0) {
        sandbox_destroy(sandbox);
        return r;
    }
    if (!sandbox->cgroup)
        sandbox->sampler = sampler_new(
            sandbox_root_fd(sandbox),
            sandbox->handles.count > READY_SOCK_DIAG ? sandbox->handles.of[READY_SOCK_DIAG] : -1);
    sandbox_set_in_use(sandbox, true);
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
    int r = sandbox->cgroup ? cgroup_limit(sandbox->cgroup, limits, err) : 0;
    if (r < 0)
        return r;
    sandbox->limits = *limits;
    sandbox_set_in_use(sandbox, true);
    return 0;
}

const struct limits *sandbox_limits(const struct sandbox *sandbox)
{
    return &sandbox->limits;
}

void sandbox_discard(struct sandbox *sandbox, int pipe_fd)
{
    struct message message = {MESSAGE_DISCARD};
    (void)packet_send(sandbox->control, &message, sizeof message, &(struct fds){{pipe_fd}, 1},
                      MSG_DONTWAIT);
}

int sandbox_reclaim(struct sandbox *sandbox, ino_t pipe_inode)
{
    struct message message = {MESSAGE_RECLAIM, .pipe_inode = pipe_inode};
    auto_close int ours = -1;
    auto_fds struct fds theirs = {.count = 1, .of = {-1}}, answer = {0};
    int r = packet_pair(&ours, &theirs.of[0]);
    if (r >= 0)
        r = message_send(sandbox->control, &message, &theirs);
    fds_close(&theirs);
    if (r >= 0)
        r = await_fd(ours, POLLIN, deadline_in_ms(READY_TIMEOUT_MS));
    if (r >= 0)
        r = packet_receive(ours, &message, sizeof message, &answer, MSG_DONTWAIT);
    return r < 0 || answer.count != 1 ? -ENOENT : take_fd(&answer.of[0]);
}

bool sandbox_is_alive(const struct sandbox *sandbox)
{
    return await_fd(sandbox->control, POLLRDHUP, now_us()) == -ETIMEDOUT;
}

bool sandbox_answers(const struct sandbox *sandbox)
{
    auto_close int ours = -1;
    auto_fds struct fds theirs = {.count = 1, .of = {-1}};
    if (packet_pair(&ours, &theirs.of[0]) >= 0 &&
        message_send(sandbox->control, &(struct message){MESSAGE_PING}, &theirs) >= 0) {
        /* The other end closes when init reads the message, or after its death has shown. */
        fds_close(&theirs);
        (void)await_fd(ours, POLLIN, deadline_in_ms(READY_TIMEOUT_MS));
    }
    return sandbox_is_alive(sandbox);
}

int sandbox_listen_for_tools(struct sandbox *sandbox, struct error *err)
{
    auto_close int ours = -1;
    auto_fds struct fds theirs = {.count = 1, .of = {-1}}, listener = {0};
    int r = packet_pair(&ours, &theirs.of[0]);
    if (r >= 0)
        r = message_send(sandbox->control, &(struct message){MESSAGE_LISTEN}, &theirs);
    if (r < 0)
        return fail(err, -r, "cannot ask the sandbox to listen for tool calls: %m");
    fds_close(&theirs);
    r = message_await_ready(ours, "the sandbox", deadline_in_ms(READY_TIMEOUT_MS), NULL, &listener,
                            err);
    if (r >= 0 && listener.count != 1)
        return fail(err, EPROTO, "the sandbox sent the wrong descriptors");
    return r < 0 ? r : take_fd(&listener.of[0]);
}

static bool is_in_use(const struct sandbox *sandbox)
{
    LOCK(&in_use_lock);
    return sandbox->is_in_use;
}

void sandbox_kill(struct sandbox *sandbox)
{
    bool is_urgent = is_in_use(sandbox) || sandbox->limits.of[LIMIT_CPU_PERCENT] < 100;
    sandbox_set_in_use(sandbox, false);
    if (sandbox->handles.count > READY_PIDFD)
        (void)syscall(SYS_pidfd_send_signal, sandbox->handles.of[READY_PIDFD], SIGKILL, NULL, 0);
    (void)shutdown(sandbox->control, SHUT_RDWR);
    if (sandbox->cgroup && is_urgent)
        cgroup_hasten_exit(sandbox->cgroup);
}

static void destroy(struct sandbox *sandbox, bool may_recycle)
{
    if (!sandbox)
        return;
    sandbox_kill(sandbox);
    /* The first process of a PID namespace is the last to end. */
    bool has_ended =
        sandbox->handles.count > READY_PIDFD &&
        await_fd(sandbox->handles.of[READY_PIDFD], POLLIN, deadline_in_ms(DEATH_TIMEOUT_MS)) == 0;
    fds_close(&sandbox->handles);
    close_fd(&sandbox->control);
    if (has_ended && may_recycle) {
        keeper_return(sandbox->template, take_fd(&sandbox->keeper));
        cgroup_recycle(TAKE(sandbox->cgroup));
    }
    keeper_close(&sandbox->keeper);
    cgroup_destroy(sandbox->cgroup);
    sampler_free(sandbox->sampler);
    template_release(sandbox->template);
    (void)pthread_mutex_destroy(&sandbox->jobs.lock);
    free(sandbox);
}

void sandbox_destroy(struct sandbox *sandbox)
{
    destroy(sandbox, false);
}

void sandbox_recycle(struct sandbox *sandbox)
{
    destroy(sandbox, true);
}

void sandboxes_drop_recycled(void)
{
    keepers_end_idle(NULL);
    cgroups_drop_recycled();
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
    int root_fd = sandbox_root_fd(sandbox);
    int64_t limit = sandbox->limits.of[LIMIT_MEMORY_MB] * MIB;
    auto_process_table struct process_table processes = process_table_read(root_fd);
    int64_t memory_bytes = sample_memory(sandbox->sampler, &processes, limit);
    return (struct measurement){
        .cpu_us = sample_cpu_us(&processes),
        .memory_bytes = memory_bytes,
        .past_memory_limit = memory_bytes > limit,
    };
}

int64_t sandbox_cpu_us(const struct sandbox *sandbox, const struct process_table *processes)
{
    return sandbox->cgroup ? cgroup_read(sandbox->cgroup, COUNTER_CPU_US)
                           : sample_cpu_us(processes);
}

int64_t sandbox_memory_kills(const struct sandbox *sandbox)
{
    return sandbox->cgroup ? cgroup_read(sandbox->cgroup, COUNTER_MEMORY_KILLS) : 0;
}

int64_t sandbox_cpu_percent(const struct sandbox *sandbox)
{
    return sandbox->cgroup && cgroup_home.limits_cpu ? sandbox->limits.of[LIMIT_CPU_PERCENT] : 0;
}

struct sandbox_jobs *sandbox_jobs(struct sandbox *sandbox)
{
    return &sandbox->jobs;
}

int64_t sandbox_memory_bytes(const struct sandbox *sandbox)
{
    return sandbox->cgroup ? cgroup_read(sandbox->cgroup, COUNTER_MEMORY_BYTES)
                           : sandbox_measure(sandbox).memory_bytes;
}

int64_t sandbox_recent_memory_bytes(const struct sandbox *sandbox)
{
    return sandbox->cgroup ? sandbox_memory_bytes(sandbox) : sampler_last_memory(sandbox->sampler);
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

bool sandbox_is_one_shot(const struct sandbox *sandbox)
{
    return sandbox->use == USE_ONE_SHOT;
}

int sandbox_seccomp_listener(const struct sandbox *sandbox)
{
    return sandbox->handles.of[READY_REFUSALS];
}

int sandbox_report_listener(const struct sandbox *sandbox)
{
    return sandbox->handles.count > READY_REPORTS ? sandbox->handles.of[READY_REPORTS] : -1;
}

int sandbox_resolver_fd(const struct sandbox *sandbox)
{
    return sandbox->handles.count > READY_RESOLVER ? sandbox->handles.of[READY_RESOLVER] : -1;
}

void sandbox_set_resolving(struct sandbox *sandbox, bool refuses_all)
{
    struct message message = {refuses_all ? MESSAGE_RESOLVE : MESSAGE_STOP_RESOLVING};
    (void)message_send(sandbox->control, &message, NULL);
}

int sandbox_open_uplink(struct sandbox *sandbox, const struct uplink_request *request, int *ret,
                        struct error *err)
{
    auto_close int ours = -1, theirs = -1;
    int r = packet_pair(&ours, &theirs);
    if (r >= 0)
        r = packet_send(ours, request, sizeof *request, NULL, 0);
    if (r < 0)
        return fail(err, -r, "cannot make an uplink's socket: %m");
    r = template_spawn_uplink(sandbox->template, theirs, sandbox_resolver_fd(sandbox), err);
    close_fd(&theirs);

    size_t count = 0;
    int64_t deadline = deadline_in_ms(READY_TIMEOUT_MS);
    while (r >= 0 && count < UPLINK_LISTENERS + request->port_count) {
        auto_fds struct fds fds = {0};
        r = message_await_ready(ours, "the uplink", deadline, NULL, &fds, err);
        if (r >= 0 && fds.count != 1)
            r = fail(err, EPROTO, "the uplink sent the wrong descriptors");
        if (r >= 0)
            ret[count++] = take_fd(&fds.of[0]);
    }
    while (r < 0 && count)
        close_fd(&ret[--count]);
    return r;
}

int sandbox_root_fd(const struct sandbox *sandbox)
{
    return sandbox->handles.of[READY_ROOT];
}
