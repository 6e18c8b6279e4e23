/* This code runs in a template and in its sandboxes, on both the cold and the warm path.
 *
 *   template_serve()  PID 1 of the template: clones an init for each spawn request
 *     confine()       that init takes on every protection
 *     init_serve()    and forks a process on each request
 *       process_enter(), start_await(): it joins the cgroup, and waits for its command
 *
 * A process comes back out of these calls, so that an interpreter that made them can carry on. */
#pragma once

#include <linux/seccomp.h>

#include "base/buffer.h"
#include "base/strings.h"
#include "sandbox/protocol.h"

/* This is what an init holds. The sockets that are not made on the host's network are then
 * -1. */
struct init {
    struct spawn_request request;
    int control;
    struct fds cgroups;
    struct fds handles; /* These go to the server, in the order of enum ready_fd. */
    int refusals, resolver, denials;
    bool holds_calls; /* Only a kill can wake a process from a call that init has received. */
};

/* Returns only in a new, confined process, with its command socket. `greeting` goes to the server.
 */
int template_serve(struct bytes greeting);

struct start {
    struct strings argv, env;
};

/* Says whether someone is waiting for this process already. Only the first call can tell. */
bool start_is_urgent(int command_socket);
/* Tells the server that the process is ready, and waits for its command. That replaces the process,
 * unless it is for the template's interpreter: then this returns, with the streams in place. */
struct start start_await(int command_socket);

/* Ends the process as _exit() does, but sooner for whoever waits: see EXIT_AHEAD. */
__attribute__((noreturn)) void exit_ahead(int code);

/* The template calls this once. The next three are steps of confine(). All return -1 and set errno
 * if they fail. */
int root_survey(void);
int root_mount(struct init *init);
int root_show_cpus(struct init *init);
int root_enter(struct init *init);

void confine(struct init *init);
int init_serve(struct init *init);
int process_enter(const struct init *init, int command_socket);
/* This is the whole life of the template's child that gives a sandbox its uplink. */
__attribute__((noreturn)) void uplink_serve(int server, int resolver);

/* Closes every descriptor from 3 up, except those in `kept`. */
int close_others(const struct fds *kept);
