#include "runtimes/companion.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "runtimes/preloads.h"
#include "runtimes/python_site.h"
#include "runtimes/toolchains.h"
#include "runtimes/workspace.h"

struct companion {
    struct seat seat;
    int socket;
};

const char *companion_python(void)
{
    const struct language *python = language_default();
    bool is_broken = python->warm_start == WARM_START_PYTHON && !language_is_installed(python);
    return is_broken ? NULL : toolchains_python();
}

static int start_process(struct companion *companion, const char *const *argv, struct error *err)
{
    int pair[2];
    auto_close int discard = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (discard < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return fail(err, errno, "cannot make the streams of %s: %m", argv[0]);
    companion->socket = pair[0];
    auto_close int theirs = pair[1];
    (void)fcntl(companion->socket, F_SETFL, O_NONBLOCK);

    auto_command struct command_line command = COMMAND_INIT;
    memcpy(command.streams, (int[]){theirs, theirs, discard}, sizeof command.streams);
    for (; *argv; argv++)
        strings_add(&command.argv, *argv);
    python_site_add_variables(NULL, &command.env);
    return process_start_or_replace(companion->seat.process, &command, err);
}

int companion_start(const struct companion_spec *spec, struct companion **ret, struct error *err)
{
    struct limits limits = limits_standard();
    limits.of[LIMIT_MEMORY_MB] = spec->memory_mb;
    struct companion *companion = NEW(struct companion);
    companion->socket = -1;
    int r = python_site_take_seat(NULL, PRELOAD_NONE, NULL, 0, &limits, &companion->seat, err);
    seat_close_streams(&companion->seat);
    if (r >= 0)
        r = workspace_write(companion->seat.sandbox, spec->files, spec->file_count, err);
    if (r >= 0)
        r = start_process(companion, spec->argv, err);
    if (r < 0) {
        companion_stop(companion);
        return r;
    }
    seat_count_as_overhead(&companion->seat, spec->resting_mb * MIB);
    *ret = companion;
    return 0;
}

int companion_fd(const struct companion *companion)
{
    return companion->socket;
}

void companion_account(struct companion *companion)
{
    seat_count_as_overhead(&companion->seat, sandbox_memory_bytes(companion->seat.sandbox));
}

void companion_stop(struct companion *companion)
{
    if (!companion)
        return;
    seat_leave(&companion->seat);
    close_fd(&companion->socket);
    free(companion);
}
