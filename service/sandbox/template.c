#include "sandbox/template.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/io.h"
#include "base/wire.h"
#include "sandbox/cpus.h"
#include "sandbox/filter.h"
#include "sandbox/keepers.h"
#include "sandbox/launcher.h"
#include "sandbox/spawn.h"

enum { START_TIMEOUT_MS = 120000 };

struct template
{
    _Atomic int references;
    pid_t launcher;
    int socket;
    int output; /* Its stdout and stderr are read only to explain a failed start. */
    int64_t overhead;
    struct buffer greeting;
    struct spawn_request request;
};

uid_t sandbox_host_uid(void)
{
    return geteuid() ? geteuid() : (uid_t)config.sandbox_uid;
}

gid_t sandbox_host_gid(void)
{
    return geteuid() ? getegid() : (gid_t)config.sandbox_uid;
}

static int describe_in_file(const struct rootfs_spec *rootfs)
{
    auto_buffer struct buffer spec = {0};
    wire_add_integer(&spec, sandbox_host_uid());
    wire_add_integer(&spec, sandbox_host_gid());
    rootfs_spec_encode(rootfs, &spec);
    return sealed_file("rootfs", buffer_bytes(&spec));
}

static int launch(struct template *template, const struct rootfs_spec *rootfs, struct error *err)
{
    /* The streams are of the same kinds as a run's, since an interpreter notes that as it
     * starts. */
    auto_close int input = sealed_file("stdin", bytes_of(""));
    auto_close int spec = describe_in_file(rootfs);
    auto_close int theirs = -1;
    int output[2];
    if (input < 0 || spec < 0 || packet_pair(&template->socket, &theirs) < 0 ||
        pipe2(output, O_CLOEXEC) < 0)
        return fail(err, errno, "cannot make a template's descriptors: %m");
    template->output = output[0];
    auto_close int written = output[1];
    (void)fcntl(template->output, F_SETFL, O_NONBLOCK);

    const int fds[] = {input, written, written, theirs, spec};
    int r = spawn_self(LAUNCHER_COMMAND, fds, COUNT_OF(fds), &template->launcher);
    return r < 0 ? fail(err, -r, "cannot start a launcher: %m") : 0;
}

static void add_output_to_error(const struct template *template, struct error *err)
{
    auto_buffer struct buffer output = {0};
    (void)read_all(template->output, MIB, &output);
    while (output.size && output.data[output.size - 1] == '\n')
        buffer_resize(&output, output.size - 1);
    if (output.size)
        (void)fail(err, 0, "%s; it wrote: %s", err->message,
                   output.data + (output.size > 400 ? output.size - 400 : 0));
}

static int await_greeting(struct template *template, int abort_fd, struct error *err)
{
    struct pollfd ends[] = {{template->socket, POLLIN}, {abort_fd, POLLIN}};
    (void)TEMP_FAILURE_RETRY(poll(ends, COUNT_OF(ends), START_TIMEOUT_MS));

    auto_fds struct fds fds = {0};
    struct readiness ready = {0};
    int r = message_await_ready(template->socket, "the template", now_us(), &ready, &fds, err);
    if (r < 0) {
        add_output_to_error(template, err);
        return r;
    }
    if (fds.count != 1 || fcntl(fds.of[0], F_GET_SEALS) < 0 ||
        read_all(fds.of[0], MIB, &template->greeting) < 0 || ready.resident_bytes < 0)
        return fail(err, EPROTO, "the template's greeting is malformed");
    overhead_set(&template->overhead, ready.resident_bytes);
    return 0;
}

static int prepare_spawn_request(struct spawn_request *request, const struct rootfs_spec *rootfs,
                                 struct error *err)
{
    request->landlock_abi = landlock_abi();
    request->shares_network = rootfs->shares_network;
    /* A program may listen on the number of any port that it may reach, such as 80. */
    request->opens_low_ports =
        !rootfs->shares_network && (config.allow_hosts.count || config.allow_packages);
    for (size_t i = 0; i < rootfs->entry_count; i++)
        if (rootfs->entries[i].kind == ENTRY_BIND_WRITABLE)
            (void)snprintf(request->writable_mount, sizeof request->writable_mount, "%s",
                           rootfs->entries[i].path);
    return filter_compile(&request->filter, err);
}

int template_start(const struct rootfs_spec *rootfs, int abort_fd, struct template **ret,
                   struct error *err)
{
    struct template *template = NEW(struct template);
    template->references = 1;
    template->socket = template->output = -1;
    int r = launch(template, rootfs, err);
    (void)malloc_trim(0); /* The thread's arena would keep the megabytes of the encoded root. */
    if (r >= 0)
        r = prepare_spawn_request(&template->request, rootfs, err);
    if (r >= 0)
        r = await_greeting(template, abort_fd, err);
    if (r < 0) {
        template_release(template);
        return r;
    }
    *ret = template;
    return 0;
}

struct template *template_retain(struct template *template)
{
    template->references++;
    return template;
}

void template_release(struct template *template)
{
    if (!template || --template->references)
        return;
    keepers_end_idle(template);
    (void)shutdown(template->socket, SHUT_RDWR);
    close_fd(&template->socket);
    close_fd(&template->output);
    if (template->launcher > 0)
        (void)TEMP_FAILURE_RETRY(waitpid(template->launcher, NULL, 0));
    overhead_set(&template->overhead, 0);
    buffer_free(&template->greeting);
    free(template);
}

bool template_is_alive(const struct template *template)
{
    return await_fd(template->socket, POLLRDHUP, now_us()) == -ETIMEDOUT;
}

int template_death_fd(const struct template *template)
{
    return template->socket;
}

const char *template_greeting(const struct template *template)
{
    return buffer_bytes(&template->greeting).data;
}

bool template_shares_network(const struct template *template)
{
    return template->request.shares_network;
}

static int send_request(int socket, const struct spawn_request *request, const struct fds *fds,
                        struct error *err)
{
    int r = 0;
    while ((r = packet_send(socket, request, sizeof *request, fds, MSG_DONTWAIT)) == -EAGAIN)
        if ((r = await_fd(socket, POLLOUT, deadline_in_ms(START_TIMEOUT_MS))) < 0)
            break;
    return r < 0 ? fail(err, -r, "cannot reach the template: %m") : 0;
}

int template_spawn(struct template *template, int *keeper, enum sandbox_use use,
                   const struct limits *limits, const struct fds *fds, struct error *err)
{
    struct spawn_request request = template->request;
    request.use = use;
    request.disk_bytes = limits->of[LIMIT_DISK_MB] * MIB;
    request.cpus = cpus_of(limits);
    auto_close int unkept = -1, theirs = -1;
    bool may_last =
        use == USE_ONE_SHOT && !request.shares_network && !request.filter.has_no_listener;
    int r = *keeper >= 0 ? 0
            : may_last   ? keeper_open(keeper, &theirs)
                         : packet_pair(&unkept, &theirs);
    if (r < 0)
        return fail(err, -r, "cannot make a keeper's socket: %m");
    request.spares_keeper = *keeper >= 0;
    filter_settle_namespace_calls(&request.filter, request.spares_keeper);
    if (theirs < 0)
        return send_request(*keeper, &request, fds, err);
    struct fds with_keeper = *fds;
    with_keeper.of[with_keeper.count++] = theirs;
    return send_request(template->socket, &request, &with_keeper, err);
}

int template_spawn_uplink(struct template *template, int socket, int resolver, struct error *err)
{
    return send_request(template->socket, &(struct spawn_request){.is_for_uplink = true},
                        &(struct fds){{socket, resolver}, 2}, err);
}

/* A sandbox runs as a different user only when the service runs as root. */
bool is_unreadable_in_sandbox(const char *path)
{
    struct stat status;
    if (geteuid() != 0 || stat(path, &status) < 0)
        return false;
    mode_t needed = S_ISDIR(status.st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
    return status.st_uid != sandbox_host_uid() && status.st_gid != sandbox_host_gid() &&
           (status.st_mode & needed) != needed;
}
