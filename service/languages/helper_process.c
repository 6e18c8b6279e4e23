#include "languages/helper_process.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "exec/workspace.h"
#include "host/toolchains.h"
#include "languages/preloads.h"
#include "languages/python_site.h"

struct helper_process {
    struct ready_sandbox ready;
    int socket;
};

const char *helper_process_python(void)
{
    const struct language *python = language_default();
    bool is_broken = python->warm_start == WARM_START_PYTHON && !language_is_installed(python);
    return is_broken ? NULL : toolchains_python();
}

static int start_process(struct helper_process *helper, const char *const *argv, struct error *err)
{
    int pair[2];
    auto_close int discard = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (discard < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return fail(err, errno, "cannot make the streams of %s: %m", argv[0]);
    helper->socket = pair[0];
    auto_close int theirs = pair[1];
    (void)fcntl(helper->socket, F_SETFL, O_NONBLOCK);

    auto_command struct command_line command = COMMAND_INIT;
    memcpy(command.streams, (int[]){theirs, theirs, discard}, sizeof command.streams);
    for (; *argv; argv++)
        strings_add(&command.argv, *argv);
    python_site_add_variables(NULL, &command.env);
    return process_start_or_replace(helper->ready.process, &command, err);
}

int helper_process_start(const struct helper_process_spec *spec, struct helper_process **ret,
                         struct error *err)
{
    struct limits limits = limits_default();
    limits.of[LIMIT_MEMORY_MB] = spec->memory_mb;
    struct helper_process *helper = NEW(struct helper_process);
    helper->socket = -1;
    int r = python_site_take_ready_sandbox(NULL, USE_ONE_SHOT, PRELOAD_NONE, &limits,
                                           &helper->ready, err);
    ready_sandbox_close_streams(&helper->ready);
    if (r >= 0)
        r = workspace_write(helper->ready.sandbox, spec->files, spec->file_count, err);
    if (r >= 0)
        r = start_process(helper, spec->argv, err);
    if (r < 0) {
        helper_process_stop(helper);
        return r;
    }
    ready_sandbox_count_as_overhead(&helper->ready, spec->resting_mb * MIB);
    *ret = helper;
    return 0;
}

int helper_process_fd(const struct helper_process *helper)
{
    return helper->socket;
}

void helper_process_account(struct helper_process *helper)
{
    ready_sandbox_count_as_overhead(&helper->ready, sandbox_memory_bytes(helper->ready.sandbox));
}

void helper_process_stop(struct helper_process *helper)
{
    if (!helper)
        return;
    ready_sandbox_leave(&helper->ready);
    close_fd(&helper->socket);
    free(helper);
}
