/* A process in a sandbox is forked ahead. It waits, already confined, to be told what to run. */
#pragma once

#include "base/strings.h"
#include "sandbox/act.h"
#include "sandbox/sandbox.h"

struct process;

struct command_line {
    struct strings argv, env;
    const char *directory; /* NULL means /workspace. */
    /* argv[0] is the template's own interpreter, which carries on in place of a new one. */
    bool in_interpreter;
    int64_t stack_bytes;  /* This soft limit can be raised. 0 means the usual 8 MiB. */
    bool tracks_delivery; /* Only then can process_missed_command() tell. */
    bool has_terminal;    /* Its stdin is a terminal, which becomes its controlling one. */
    bool is_watched;      /* See process_set_watched(). */
    int streams[3];
    int extra_fd;      /* It becomes descriptor 3, unless it is -1. */
    int executable_fd; /* It runs in place of argv[0], unless it is -1. */
};

/* This is an empty command. Descriptors that are put into one stay the caller's. */
#define COMMAND_INIT                                                 \
    {                                                                \
        .streams = {-1, -1, -1}, .extra_fd = -1, .executable_fd = -1 \
    }
void command_free(struct command_line *command);
#define auto_command __attribute__((cleanup(command_free)))

/* When nobody is waiting, a warm interpreter rehearses a run. That costs more CPU time in all,
 * and makes the real run faster. */
enum pace { PACE_URGENT, PACE_AHEAD };

/* Forks a process that waits for its command. The sandbox must outlive it. */
int process_prepare(struct sandbox *sandbox, enum pace pace, struct process **ret,
                    struct error *err);
/* This may be called once. argv[0] is looked up on the command's own PATH. */
int process_start(struct process *process, const struct command_line *command, struct error *err);
/* Says whether it died before it had read its command, so that nothing ran and another may take
 * its place. After process_start(), this waits until the process has either started or died. */
bool process_missed_command(struct process *process);
/* Does as process_start(), but gives the command to a new process if this one missed it. */
int process_start_or_replace(struct process *process, const struct command_line *command,
                             struct error *err);

/* Returns its id in the sandbox, where it leads a session and a process group of its own. */
int process_id(const struct process *process);
/* Returns what was resident before it started, which is the pages that it shares with the
 * template. */
int64_t process_inherited_bytes(const struct process *process);
void process_signal(struct process *process, int signal, bool to_group);

/* While it is watched, each act that it or its descendants begin waits for one of the two answers
 * below. Whoever sets this must therefore keep taking its acts. */
void process_set_watched(struct process *process, bool is_watched);
/* Returns false if no act is waiting. Its texts are terminated, and otherwise unchecked. */
bool process_next_act(struct process *process, struct begun_act *ret);
void process_allow_act(struct process *process, const struct begun_act *act);
/* The act fails, and its process is killed unless that is this one. Before that, this one's group
 * gets `signal`, unless it is 0. */
void process_stop_act(struct process *process, const struct begun_act *act, int signal);

/* This descriptor is readable when an act is waiting, and hangs up once the process has ended. */
int process_end_fd(const struct process *process);
/* Returns 0 with how it ended, as often as it is asked, or -EAGAIN while it runs. Any other
 * failure means that it never started, or that its sandbox was lost. */
int process_read_end(struct process *process, struct process_end *ret, struct error *err);
/* Returns false once it has ended or lost its sandbox. */
bool process_is_alive(const struct process *process);
/* Says whether process_read_end() has reported its end. */
bool process_has_ended(const struct process *process);

/* Kills its group, if it still runs. It accepts NULL. */
void process_free(struct process *process);

/* Lets a program reopen the pipe, as /dev/stdout or /dev/stdin. Returns -1 and sets errno. */
int give_to_sandbox(int pipe_fd);
/* Makes such a pipe for a program to write to. The server's end does not block. */
int output_pipe(int *ret_ours, int *ret_theirs, struct error *err);
