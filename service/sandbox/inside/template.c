#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "sandbox/inside/inside.h"

int close_others(const struct fds *kept)
{
    unsigned from = 3;
    for (;;) {
        unsigned next = ~0U;
        for (size_t i = 0; i < kept->count; i++)
            if ((unsigned)kept->of[i] >= from && (unsigned)kept->of[i] < next)
                next = (unsigned)kept->of[i];
        if (next > from && close_range(from, next - 1, 0) < 0)
            return -1;
        if (next == ~0U)
            return 0;
        from = next + 1;
    }
}

static void greet(struct bytes greeting)
{
    struct message ready = message_of_readiness();
    auto_fds struct fds fds = {{sealed_file("greeting", greeting)}, 1};
    if (fds.of[0] < 0 || message_send(TEMPLATE_FD, &ready, &fds) < 0)
        report_and_exit(TEMPLATE_FD, "greet the server", errno);
}

static pid_t clone_keeper(const struct spawn_request *request)
{
    long flags = CLONE_NEWUSER | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP |
                 (request->shares_network ? 0 : CLONE_NEWNET);
    return (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);
}

static void spawn_uplink(const struct fds *fds)
{
    /* This is not fork(), which would run the handlers of the template's libraries. */
    if (syscall(SYS_clone, SIGCHLD, NULL, NULL, NULL, NULL) == 0)
        uplink_serve(fds->of[0], fds->of[1]);
}

static void report_clone_failure(int control)
{
    struct message message = {MESSAGE_FAILED};
    (void)snprintf(message.failure, sizeof message.failure, "cannot create namespaces: %m");
    (void)message_send(control, &message, NULL);
}

int template_serve(struct bytes greeting)
{
    /* Each init inherits this mask, so no signal handler of an interpreter ever runs in one. */
    sigset_t all;
    (void)sigfillset(&all);
    (void)sigprocmask(SIG_SETMASK, &all, NULL);
    (void)signal(SIGCHLD, SIG_IGN); /* The kernel then reaps each child that ends. */
    if (root_survey() < 0)
        report_and_exit(TEMPLATE_FD, "list the template's root", errno);
    greet(greeting);

    struct spawn_request request;
    for (;;) {
        struct fds fds = {0};
        if (packet_receive(TEMPLATE_FD, &request, sizeof request, &fds, 0) < 0 || fds.count < 2)
            _exit(0);
        if (request.is_for_uplink) {
            spawn_uplink(&fds);
            fds_close(&fds);
            continue;
        }
        pid_t pid = clone_keeper(&request);
        if (pid == 0)
            return keeper_serve(&request, &fds);
        if (pid < 0)
            report_clone_failure(fds.of[0]);
        fds_close(&fds);
    }
}
