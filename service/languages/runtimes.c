#include "languages/runtimes.h"

#include "base/config.h"
#include "base/log.h"
#include "exec/pool/pool.h"
#include "exec/pool/threads.h"
#include "host/isolation.h"
#include "host/toolchains.h"
#include "languages/compile.h"
#include "languages/language_command.h"
#include "languages/node.h"
#include "languages/python_site.h"

static void log_missing_protections(void)
{
    if (isolation.cgroup == CGROUP_NONE)
        log_warning("no cgroup (%s): memory is enforced by sampling, processes by an rlimit, and "
                    "cpu_percent not at all. %s",
                    isolation.cgroup_fault.message, remedy_for_cgroup());
    else if (!isolation.limits_cpu)
        log_warning("no CPU cgroup: cpu_percent is not enforced. %s", remedy_for_cpu_cgroup());
    if (!isolation.landlock_abi)
        log_warning("no Landlock: read-only mounts alone guard the files. %s",
                    remedy_for_landlock());
}

int runtimes_start(struct error *err)
{
    int r = config.languages ? languages_load(config.languages, err) : 0;
    if (r >= 0)
        r = toolchains_init(err);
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
    languages_discover();
    node_pools_start();
    if (language_is_installed(language_default()))
        python_sites_warm_up();
    return 0;
}

void runtimes_stop(void)
{
    node_pools_stop();
    python_sites_stop();
    pool_threads_stop();
    isolation_release();
    compile_cache_clear();
    toolchains_free();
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
