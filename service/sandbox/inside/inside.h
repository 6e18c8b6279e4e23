/* This code runs in a template and in its sandboxes, on both the cold and the warm path.
 *
 *   template_serve()    PID 1 of the template: clones a keeper for each spawn request
 *     keeper_serve()    holds the costly namespaces, and clones one init after another
 *       confine()       that init takes on every protection
 *       init_serve()    and forks a process on each request
 *         process_enter(), start_await(): it joins the cgroup, and waits for its command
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
    const struct spawn_request *request;
    int clone_flags; /* It was cloned with these. */
    int control;
    struct fds cgroups;
    struct fds handles; /* These go to the server, in the order of enum ready_fd. */
    int refusals, resolver, sock_diag, denials;
    int tripwire; /* See keeper_dismiss(). It is -1 once that has been called. */
    /* Init may be killed at any moment. While this is true, that would leave the heap and libc's
     * locks fit for the keeper to use. */
    volatile bool *is_memory_sound;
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

/* Returns as template_serve() does. The last of `fds` is the keeper's own socket. */
int keeper_serve(struct spawn_request *request, const struct fds *fds);
/* Kills the keeper, so that its namespaces and init's memory end with this sandbox. Init
 * must call this before it reads anything that a program made, or keeps anything off its stack. */
void keeper_dismiss(struct init *init);

struct listener {
    int fd;           /* It is -1 where the filter has none. */
    bool holds_calls; /* See struct init. */
};
/* A keeper calls the first, and each of its inits the second. They return -1 and set errno if they
 * fail. */
int filter_load_allowlist(const struct filter *filter, int clone_flags, struct listener *ret);
int filter_end_exception(const struct filter *filter, int clone_flags);

/* These two set up a new user namespace. They return -1 and set errno if they fail. */
int map_own_ids(void);
int restrict_user_namespace(void);
void confine(struct init *init);
int init_serve(struct init *init);
int process_enter(const struct init *init, int command_socket);
/* This is the whole life of the template's child that gives a sandbox its uplink. */
__attribute__((noreturn)) void uplink_serve(int server, int resolver);

/* These are the acts that init has sent to the server: see acts.c. Each has an owner, which is a
 * process that the server started and is watching. */
struct acts {
    struct sent_act {
        struct held_call call;
        pid_t owner;
    } * sent;
    size_t count, capacity;
    uint32_t last_pid;
    uint64_t last_argv;
};
bool is_act(const struct seccomp_notif *call);
void act_pass(const struct init *init, const struct seccomp_notif *call);
/* Describes the act on its owner's watch socket. */
void act_submit(const struct init *init, struct acts *acts, const struct seccomp_notif *call,
                int socket, pid_t owner);
/* Lets an owner's acts go on, since the server will no longer answer them. */
void acts_release(const struct init *init, struct acts *acts, pid_t owner);
/* Signals the owner's group, unless `signal` is 0. A caller other than the owner is killed. */
void act_stop(const struct init *init, struct acts *acts, const struct held_call *call, pid_t owner,
              int signal);

/* Closes every descriptor from 3 up, except those in `kept`. */
int close_others(const struct fds *kept);
