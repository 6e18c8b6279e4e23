#include "languages/runtimes.h"

#include "base/cleanup.h"
#include "base/config.h"
#include "base/log.h"
#include "exec/pool/pool.h"
#include "exec/pool/threads.h"
#include "host/isolation.h"
#include "host/toolchains.h"
#include "host/trust.h"
#include "languages/compile.h"
#include "languages/discovery.h"
#include "languages/go_library.h"
#include "languages/node.h"
#include "languages/preloads.h"
#include "languages/python_site.h"

static void log_missing_protections(void)
{
    if (isolation.cgroup == CGROUP_NONE)
        log_warning("no cgroup (%s): memory is enforced by sampling, processes by an rlimit, and "
                    "cpu_percent not at all. %s",
                    isolation.cgroup_fault.message, remedy_for_cgroup());
    else if (!isolation.limits_cpu)
        log_warning("no CPU cgroup: cpu_percent is not enforced. %s", remedy_for_cpu_cgroup());
    if (!isolation.reports_calls)
        log_warning(
            "no seccomp listener: forbidden system calls are refused, but are not listed in "
            "denials. %s",
            remedy_for_listener());
    if (!isolation.landlock_abi)
        log_warning("no Landlock: read-only mounts alone guard the files. %s",
                    remedy_for_landlock());
}

static int find_languages(bool has_data_dir, struct error *err)
{
    int r = config.languages ? languages_load(config.languages, err) : 0;
    if (r >= 0)
        r = toolchains_init(err);
    if (r >= 0)
        languages_locate();
    for (const struct language *language = languages_first(); language; language = language->next)
        if (r >= 0 && has_data_dir && language->standard_library == STANDARD_LIBRARY_GO &&
            language_is_installed(language))
            r = go_library_open(language, err);
    return r;
}

static int start(bool has_data_dir, struct error *err)
{
    int r = find_languages(has_data_dir, err);
    if (r >= 0)
        r = trust_load(err);
    if (r >= 0)
        r = isolation_establish(err);
    if (r >= 0)
        r = pool_threads_start(err);
    if (r < 0) {
        runtimes_stop();
        return r;
    }
    log_missing_protections();
    python_sites_start();
    languages_probe_essential();
    node_pools_start();
    if (language_is_installed(language_default()))
        python_sites_warm_up();
    r = go_library_start(err);
    if (r < 0)
        runtimes_stop();
    return r;
}

int runtimes_start(struct error *err)
{
    return start(true, err);
}

int runtimes_start_without_data(struct error *err)
{
    return start(false, err);
}

void runtimes_stop(void)
{
    go_library_stop();
    node_pools_stop();
    python_sites_stop();
    pool_threads_stop();
    isolation_release();
    compile_cache_clear();
    toolchains_free();
    trust_free();
}

int runtimes_try_uplink(struct error *err)
{
    if (!gateway_is_enabled())
        return 0;
    struct limits limits = limits_default();
    struct ready_sandbox ready = {0};
    int sockets[UPLINK_LISTENERS];
    int r = python_site_take_ready_sandbox(NULL, USE_ONE_SHOT, PRELOAD_NONE, &limits, &ready, err);
    if (r >= 0)
        r = sandbox_open_uplink(ready.sandbox, &(struct uplink_request){0}, sockets, err);
    for (int i = 0; r >= 0 && i < UPLINK_LISTENERS; i++)
        (void)close(sockets[i]);
    ready_sandbox_destroy(&ready);
    if (r < 0)
        error_add_context(err, "--allow-host and --allow-packages cannot work on this host");
    return r;
}

json_t *runtimes_describe_isolation(void)
{
    return json_pack("{s:b, s:b, s:b, s:s}", "namespaces", isolation.confines, "seccomp",
                     isolation.confines, "landlock", isolation.landlock_abi > 0, "cgroup",
                     cgroup_version_names[isolation.cgroup]);
}

json_t *runtimes_describe_templates(void)
{
    int ready = 0, starting = 0;
    pools_count(&ready, &starting);
    return json_pack("{s:i, s:i}", "ready", ready, "starting", starting);
}
