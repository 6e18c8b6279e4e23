/* `cordon-weakened` is the service with protections taken away, so that a test of containment can
 * show that it fails without them. The linker puts these functions in front of the real ones; the
 * product itself has no such switch.
 *
 * CORDON_WITHOUT lists what to take away:
 *   network    sandboxes share the host's
 *   files      the host directory CORDON_SHOW appears at /opt/shown
 *   read-only  the mount of the host directory CORDON_SHOW, a toolchain, is writable
 *   landlock
 *   secrecy    programs get CORDON_DECOY_KEY, a copy of the LLM key, among their variables
 *   seccomp    every system call is allowed
 *   limits     the default ones apply, whatever was asked
 *   probe      the test at start is skipped
 */
#include <linux/seccomp.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "exec/execute.h"
#include "exec/watch.h"
#include "host/system_root.h"
#include "sandbox/filter.h"

/* Declares real_NAME and weak_NAME, under the symbols that --wrap=NAME uses. */
#define WRAPPED(name)                                      \
    __typeof__(name) real_##name __asm__("__real_" #name); \
    __typeof__(name) weak_##name __asm__("__wrap_" #name)

WRAPPED(rootfs_spec_encode);
WRAPPED(execute);
WRAPPED(filter_compile);
WRAPPED(landlock_abi);
WRAPPED(sandbox_create);
WRAPPED(sandbox_limit);
WRAPPED(system_root_add_variables);
WRAPPED(template_start);
WRAPPED(watch);

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

static bool without(const char *protection)
{
    return strstr(variable("CORDON_WITHOUT"), protection) != NULL;
}

static struct rootfs_spec copy_of(const struct rootfs_spec *rootfs)
{
    auto_buffer struct buffer encoded = {0};
    struct rootfs_spec copy = {0};
    real_rootfs_spec_encode(rootfs, &encoded);
    if (!rootfs_spec_decode(buffer_bytes(&encoded), &copy))
        abort();
    return copy;
}

int weak_template_start(const struct rootfs_spec *rootfs, int abort_fd, struct template **ret,
                        struct error *err)
{
    auto_rootfs_spec struct rootfs_spec weak = copy_of(rootfs);
    weak.shares_network |= without("network");
    if (without("files"))
        rootfs_spec_add(&weak, ENTRY_BIND, "/opt/shown", bytes_of(variable("CORDON_SHOW")));
    return real_template_start(&weak, abort_fd, ret, err);
}

/* Only the launcher learns of this change, so Landlock makes no exception for the mount. */
void weak_rootfs_spec_encode(const struct rootfs_spec *rootfs, struct buffer *out)
{
    auto_rootfs_spec struct rootfs_spec weak = copy_of(rootfs);
    for (size_t i = 0; without("read-only") && i < weak.entry_count; i++)
        if (bytes_equal(weak.entries[i].source, bytes_of(variable("CORDON_SHOW"))))
            weak.entries[i].kind = ENTRY_BIND_WRITABLE;
    real_rootfs_spec_encode(&weak, out);
}

int weak_landlock_abi(void)
{
    return without("landlock") ? 0 : real_landlock_abi();
}

void weak_system_root_add_variables(struct strings *env)
{
    real_system_root_add_variables(env);
    if (without("secrecy"))
        variables_set(env, "CORDON_LLM_API_KEY", variable("CORDON_DECOY_KEY"));
}

int weak_filter_compile(struct filter *ret, struct error *err)
{
    if (!without("seccomp"))
        return real_filter_compile(ret, err);
    *ret = (struct filter){.length = 1, .code = {BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
    return 0;
}

static struct limits loosened(const struct limits *limits)
{
    if (!without("limits"))
        return *limits;
    struct limits loose = limits_default();
    loose.of[LIMIT_TIMEOUT_MS] = 60000;
    return loose;
}

int weak_sandbox_create(struct template *template, enum sandbox_use use,
                        const struct limits *limits, struct sandbox **ret, struct error *err)
{
    struct limits loose = loosened(limits);
    return real_sandbox_create(template, use, &loose, ret, err);
}

int weak_sandbox_limit(struct sandbox *sandbox, const struct limits *limits, struct error *err)
{
    struct limits loose = loosened(limits);
    return real_sandbox_limit(sandbox, &loose, err);
}

void weak_watch(const struct watch_spec *spec, struct outcome *outcome)
{
    struct limits loose = loosened(spec->limits);
    struct watch_spec weak = *spec;
    weak.limits = &loose;
    real_watch(&weak, outcome);
}

void weak_execute(struct ready_sandbox *ready, struct command_line *command,
                  const struct execution *execution, struct outcome *outcome)
{
    if (without("probe") && bytes_end_with(bytes_of(command->argv.items[0]), "/cordon-probe"))
        outcome->status = STATUS_SUCCEEDED;
    else
        real_execute(ready, command, execution, outcome);
}
