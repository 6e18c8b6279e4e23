#include "network/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/thread.h"
#include "network/authority.h"
#include "network/gateway/main.h"
#include "network/mirror_settings.h"
#include "sandbox/spawn.h"
#include "sandbox/template.h"

enum { START_TIMEOUT_MS = 60000, SEND_TIMEOUT_MS = 5000, TICK_MS = 200, RESTART_GAP_MS = 1000 };

METRIC(restarts, .name = "cordon_gateway_restarts_total",
       .help = "Times that the network gateway died and was started again", .type = METRIC_COUNTER);

static struct buffer settings, authority;
static void (*on_tick)(bool has_gateway);
static pthread_t thread;
static _Atomic bool is_running;
static _Atomic int64_t generation;
static struct stat sent_files[COUNT_OF(resolver_files)];

/* Only the supervisor's thread changes these while it runs, and it takes the lock to do so. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int control = -1;
static pid_t gateway;

struct bytes gateway_authority(void)
{
    return buffer_bytes(&authority);
}

bool gateway_is_enabled(void)
{
    return is_running;
}

int64_t supervisor_generation(void)
{
    return generation;
}

static int read_trust_store(struct buffer *out, struct error *err)
{
    const char *chosen = getenv("SSL_CERT_FILE");
    if (chosen && *chosen) {
        int r = read_file_at(AT_FDCWD, chosen, 64 * MIB, out);
        return r < 0 ? fail(err, -r, "SSL_CERT_FILE: cannot read %s: %m", chosen) : 0;
    }
    const char *usual = curl_version_info(CURLVERSION_NOW)->cainfo;
    if (read_file_at(AT_FDCWD, usual ? usual : X509_get_default_cert_file(), 64 * MIB, out) < 0)
        log_warning("This host has no certificate authorities, so no secret can be sent. Install"
                    " ca-certificates, or set SSL_CERT_FILE");
    return 0;
}

static int prepare_settings(const struct dialer *dialer, struct error *err)
{
    auto_buffer struct buffer trust_store = {0};
    auto_buffer struct buffer key = {0};
    int r = read_trust_store(&trust_store, err);
    if (r >= 0)
        r = authority_create(&authority, &key, err);
    if (r < 0)
        return r;
    struct gateway_settings all = {
        .uid = sandbox_host_uid(),
        .gid = sandbox_host_gid(),
        .own_port = dialer->addresses.own_port,
        .allowed_addresses = config.allow_addresses,
        .resolves = config.resolves,
        .proxy = dialer->proxy,
        .no_proxy = dialer->no_proxy,
        .trust_store = buffer_bytes(&trust_store).data,
        .authority = authority.data,
        .authority_key = key.data,
    };
    r = mirror_settings_read(&all, err);
    if (r >= 0)
        gateway_settings_encode(&all, &settings);
    indexes_free(&all.indexes);
    return r;
}

static int send_order(int socket, struct order order, const struct fds *fds)
{
    int64_t deadline = deadline_in_ms(SEND_TIMEOUT_MS);
    int r = 0;
    while ((r = packet_send(socket, &order, sizeof order, fds, MSG_DONTWAIT)) == -EAGAIN)
        if ((r = await_fd(socket, POLLOUT, deadline)) < 0)
            break;
    if (r < 0) /* The supervisor's thread takes this for the gateway's death. */
        (void)shutdown(socket, SHUT_RDWR);
    return r;
}

int64_t supervisor_send(struct order order, const struct fds *fds)
{
    LOCK(&lock);
    return send_order(control, order, fds) < 0 ? 0 : generation;
}

static void send_changed_files(int socket)
{
    for (size_t i = 0; i < COUNT_OF(resolver_files); i++) {
        struct stat now, *sent = &sent_files[i];
        if (stat(resolver_files[i], &now) < 0 ||
            (now.st_ino == sent->st_ino && now.st_size == sent->st_size &&
             !memcmp(&now.st_ctim, &sent->st_ctim, sizeof now.st_ctim)))
            continue;
        /* It gets a copy, because a descriptor would let it change the real file's mode. */
        auto_buffer struct buffer content = {0};
        if (read_file_at(AT_FDCWD, resolver_files[i], 32 * MIB, &content) < 0)
            continue;
        auto_close int copy = sealed_file("resolver", buffer_bytes(&content));
        if (copy >= 0 &&
            send_order(socket, (struct order){ORDER_FILE, (int)i}, &(struct fds){{copy}, 1}) >= 0)
            *sent = now;
    }
}

static int end_process(void)
{
    int status = 0;
    LOCK(&lock);
    close_fd(&control);
    if (gateway > 0) {
        (void)kill(gateway, SIGKILL);
        (void)TEMP_FAILURE_RETRY(waitpid(gateway, &status, 0));
    }
    gateway = 0;
    return status;
}

static int start_process(struct error *err)
{
    auto_close int nothing = sealed_file("stdin", bytes_of(""));
    auto_close int file = sealed_file("settings", buffer_bytes(&settings));
    auto_close int ours = -1;
    auto_close int theirs = -1;
    if (nothing < 0 || file < 0 || packet_pair(&ours, &theirs) < 0)
        return fail(err, errno, "cannot make the gateway's descriptors: %m");
    const int fds[] = {nothing, nothing, STDERR_FILENO, theirs, file, mirror_counts_fd()};
    int r = spawn_self(GATEWAY_COMMAND, fds, COUNT_OF(fds), &gateway);
    if (r < 0)
        return fail(err, -r, "cannot start the gateway: %m");
    close_fd(&theirs);
    r = message_await_ready(ours, "the gateway", deadline_in_ms(START_TIMEOUT_MS), NULL, NULL, err);
    if (r < 0) {
        (void)end_process();
        return r;
    }
    memset(sent_files, 0, sizeof sent_files);
    send_changed_files(ours);
    LOCK(&lock);
    control = take_fd(&ours);
    generation++;
    return 0;
}

static void restart(void)
{
    struct error err;
    if (start_process(&err) < 0)
        log_error("The network gateway did not start again: %s", err.message);
    else
        metric_add(&restarts, 0, 1);
}

static void *supervise(__attribute__((unused)) void *unused)
{
    int64_t next_start = 0;
    while (is_running) {
        if (await_fd(control, POLLRDHUP, deadline_in_ms(TICK_MS)) >= 0 && is_running) {
            int status = end_process();
            log_error("The network gateway ended with %s %d, and is being started again",
                      WIFSIGNALED(status) ? "signal" : "status",
                      WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
        }
        if (control < 0 && is_running && now_us() >= next_start) {
            next_start = deadline_in_ms(RESTART_GAP_MS);
            restart();
        }
        if (control >= 0)
            send_changed_files(control);
        on_tick(control >= 0);
    }
    return NULL;
}

int supervisor_start(const struct dialer *dialer, void (*tick)(bool has_gateway), struct error *err)
{
    on_tick = tick;
    int r = prepare_settings(dialer, err);
    if (r >= 0 && (r = start_process(err)) < 0)
        error_add_context(err, "the network gateway did not start");
    is_running = r >= 0;
    if (r >= 0 && (r = thread_start("gateway", supervise, NULL, &thread, err)) < 0)
        is_running = false;
    if (r < 0)
        supervisor_stop();
    return r;
}

void supervisor_stop(void)
{
    if (atomic_exchange(&is_running, false)) {
        {
            LOCK(&lock);
            (void)shutdown(control, SHUT_RDWR);
        }
        (void)pthread_join(thread, NULL);
    }
    (void)end_process();
    buffer_free(&settings);
    buffer_free(&authority);
}
