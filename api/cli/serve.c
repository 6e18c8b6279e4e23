/* cordon serve: starts the layers from the bottom up, and on a signal stops them top down. */
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

#include "analysis/analysis.h"
#include "api/cli/commands.h"
#include "api/http/server/phase.h"
#include "api/http/server/server.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "environments/environments.h"
#include "jobs/jobs.h"
#include "keys/keys.h"
#include "languages/runtimes.h"
#include "network/gateway.h"
#include "network/mirror_settings.h"
#include "network/uplink.h"
#include "network/webhook.h"
#include "nodes/nodes.h"
#include "sessions/sessions.h"
#include "store/store.h"

COMMAND(serve, "Run the service");

enum { OWN_MAPPING_BYTES = 1 << 20 };

static int open_store(struct error *err)
{
    return store_open(STORE_SERVE, err);
}

static int start_gateway(struct error *err)
{
    int r = mirror_cache_create(err);
    return r < 0 ? r : gateway_start(server_port(), err);
}

static int take_lease(struct error *err)
{
    return nodes_start(server_advertised_url(), err);
}

static const struct layer {
    int (*start)(struct error *err);
    void (*stop)(void);
} layers[] = {
    {network_ceiling_load, NULL},
    {open_store, store_close},
    {keys_start, keys_stop},
    /* The HTTP server starts early, so that a port in use is found before any stored job is queued
     * again, and /health can report the start. It stops first, since it calls all the others. */
    {server_start, NULL},
    {take_lease, nodes_stop},
    {start_gateway, gateway_stop},
    {runtimes_start, runtimes_stop},
    {runtimes_try_uplink, NULL},
    {uplinks_start, uplinks_stop},
    {environments_start, environments_stop},
    {analysis_start, analysis_stop},
    {webhook_start, webhook_stop},
    {jobs_start, jobs_stop},
    {sessions_start, sessions_stop},
};

static void drain(void)
{
    int64_t deadline = deadline_in_ms(config.drain_ms);
    phase_enter(PHASE_DRAINING);
    nodes_drain();
    environments_drain();
    sessions_drain(deadline);
    jobs_drain(deadline);
    sessions_await_handover();
    server_drain(deadline);
    analysis_abort();
}

/* Raises the limit on open files as far as it goes. Connections may take half of it at most, since
 * sandboxes and the store need the rest. */
static void claim_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return;
    const struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    rlim_t available = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? limit.rlim_max : limit.rlim_cur;
    descriptor_budget.capacity = available < INT32_MAX ? (int64_t)available : INT32_MAX;
    if (available / 2 >= (rlim_t)config.max_connections)
        return;
    config.max_connections = (int64_t)(available / 2);
    log_warning("This process may open only %ju files, so --max-connections is %" PRId64
                "; raise the hard limit (ulimit -Hn, or LimitNOFILE) for more",
                (uintmax_t)available, config.max_connections);
}

/* Blocks the signals that stop the service, in this thread and so in all that it starts. */
static sigset_t prepare_signals(void)
{
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN); /* A limit on file size then looks like a full disk. */
    (void)signal(SIGCHLD, SIG_DFL); /* An inherited SIG_IGN would hide children's statuses. */
    sigset_t stopping;
    (void)sigemptyset(&stopping);
    (void)sigaddset(&stopping, SIGTERM);
    (void)sigaddset(&stopping, SIGINT);
    (void)pthread_sigmask(SIG_BLOCK, &stopping, NULL);
    return stopping;
}

/* A second Ctrl-C then ends the process at once, which loses no accepted job. */
static void unblock_interrupt(void)
{
    sigset_t interrupt;
    (void)sigemptyset(&interrupt);
    (void)sigaddset(&interrupt, SIGINT);
    (void)pthread_sigmask(SIG_UNBLOCK, &interrupt, NULL);
}

static void serve_until(const sigset_t *stopping)
{
    phase_enter(PHASE_SERVING);
    log_fields(LOG_INFO, "listening",
               json_pack("{s:s, s:s, s:o, s:b, s:o}", "url", server_url(), "version",
                         CORDON_VERSION, "data_dir", json_of_text(config.data_dir), "keys_required",
                         keys_are_required(), "isolation", runtimes_describe_isolation()));
    int received = 0;
    (void)sigwait(stopping, &received);
    unblock_interrupt();
    auto_free char *name = signal_name(received);
    log_fields(LOG_INFO, "draining", json_pack("{s:s}", "signal", name));
    drain();
}

static int serve(struct error *err)
{
    /* Left alone, this threshold grows, and the memory of a burst of large bodies is never
     * returned. */
    (void)mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_BYTES);
    (void)mallopt(M_TRIM_THRESHOLD, 2 * OWN_MAPPING_BYTES);
    claim_descriptors();
    sigset_t stopping = prepare_signals();

    int r = 0;
    size_t started = 0;
    while (started < COUNT_OF(layers) && (r = layers[started].start(err)) >= 0)
        started++;
    if (r >= 0)
        serve_until(&stopping);

    server_stop();
    while (started--)
        if (layers[started].stop)
            layers[started].stop();
    return r;
}

int command_serve(int argc, char **argv)
{
    struct error err;
    int r = flags_parse(config_flags, argc, argv, NULL, &err);
    if (r)
        return command_explain(r, "cordon serve [FLAGS]", config_flags, &err);
    if (config_complete(&err) < 0 || serve(&err) < 0)
        return command_fail(&err);
    log_info("stopped");
    return EXIT_SUCCESS;
}
