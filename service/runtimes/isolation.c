#include "runtimes/isolation.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/json.h"
#include "runtimes/cures.h"
#include "runtimes/execute.h"
#include "runtimes/system_root.h"
#include "sandbox/protections.h"

struct isolation isolation;

static int run_probe(struct template *template, struct error *err)
{
    struct stat network;
    if (stat("/proc/self/ns/net", &network) < 0)
        return fail(err, errno, "cannot read /proc/self/ns/net: %m");
    struct limits limits = limits_standard();
    limits.of[LIMIT_PROCESSES] = 1;
    struct seat seat = {0};
    int r = seat_create(template, &limits, PACE_URGENT, &seat, err);
    if (r < 0)
        return r;
    auto_command struct command_line command = COMMAND_INIT;
    strings_add(&command.argv, RUNTIME_DIRECTORY "/cordon-probe");
    strings_add_owned(&command.argv, xformat("%ju", (uintmax_t)network.st_ino));
    struct outcome outcome;
    outcome_init(&outcome);
    execute(&seat, &command, &(struct execution){.limits = &limits}, &outcome);
    seat_destroy(&seat);

    if (outcome.output[STREAM_STDOUT].size)
        r = fail(err, EPERM, "a test showed no effect of %s", outcome.output[STREAM_STDOUT].data);
    else if (outcome.status != STATUS_SUCCEEDED)
        r = fail(err, EPERM, "a test program did not run: %s %.300s",
                 json_text_member(outcome.error, "message"),
                 buffer_bytes(&outcome.output[STREAM_STDERR]).data);
    outcome_free(&outcome);
    return r;
}

static int probe_with_best_cgroup(struct template *template, struct error *err)
{
    if (cgroup_home_open(&isolation.cgroup_fault) >= 0) {
        if (run_probe(template, &isolation.cgroup_fault) >= 0)
            return 0;
        cgroup_home_close(); /* it may be one that can be made, but not joined */
    }
    return run_probe(template, err);
}

int isolation_establish(struct error *err)
{
    auto_blueprint struct blueprint blueprint = {0};
    system_root_describe(&blueprint);
    struct template *template = NULL;
    int r = template_start(&blueprint, -1, &template, err);
    if (r >= 0)
        r = probe_with_best_cgroup(template, err);
    template_release(template);

    isolation.confines = r >= 0;
    isolation.landlock_abi = landlock_abi();
    isolation.cgroup = cgroup_home.version;
    isolation.limits_cpu = cgroup_home.limits_cpu;
    if (r >= 0)
        return 0;
    return fail(err, -r, "this host cannot confine programs (%s). %s", err->message,
                cure_for_confinement(err->message));
}

void isolation_release(void)
{
    cgroup_home_close();
}

void isolation_warn_of_limits(const struct limits *limits, struct outcome *outcome)
{
    struct limit_range share = limit_range(LIMIT_CPU_PERCENT);
    int64_t asked = limits->of[LIMIT_CPU_PERCENT];
    if (!isolation.limits_cpu && asked != share.standard && asked < share.most)
        outcome_warn(outcome, "limit_not_enforced",
                     "limits.cpu_percent had no effect: the host gives the service no CPU cgroup. "
                     "limits.cpu_ms and limits.timeout_ms still hold.");
}
