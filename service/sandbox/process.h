/* A process in a sandbox. It is forked ahead, confined and waiting, and told later what to be. */
#pragma once

#include "base/strings.h"
#include "sandbox/sandbox.h"

struct process;

struct command_line {
    struct strings argv, env;
    const char *directory; /* NULL for /workspace */
    /* argv[0] is the template's own interpreter, which carries on in place of a new one. */
    bool in_interpreter;
    int64_t stack_bytes; /* 0 for the usual size */
    int streams[3];
    int extra_fd;      /* becomes descriptor 3; or -1 */
    int executable_fd; /* runs in place of argv[0]; or -1 */
};

/* Empty, with no descriptors. The descriptors stay the caller's. */
#define COMMAND_INIT                                                 \
    {                                                                \
        .streams = {-1, -1, -1}, .extra_fd = -1, .executable_fd = -1 \
    }
void command_free(struct command_line *command);
#define auto_command __attribute__((cleanup(command_free)))

/* With time in hand, a warm interpreter does more ahead, which costs more in all. */
enum pace { PACE_URGENT, PACE_AHEAD };

/* The sandbox must outlive it. */
int process_prepare(struct sandbox *sandbox, enum pace pace, struct process **ret,
                    struct error *err);
/* Once. argv[0] is looked up on the command's own PATH. */
int process_start(struct process *process, const struct command_line *command, struct error *err);
/* Whether it died before it had read its command, so that nothing ran and another may take its
 * place. After process_start(), this waits until the process has either started or died. */
bool process_missed_command(struct process *process);
/* As process_start(), but if it missed the command, a new process in the same sandbox gets it. */
int process_start_or_replace(struct process *process, const struct command_line *command,
                             struct error *err);

/* As the sandbox sees it. It leads a session and a process group of its own. */
int process_id(const struct process *process);
/* What was resident before it started: pages that it shares with the template. */
int64_t process_inherited_bytes(const struct process *process);
void process_signal(struct process *process, int signal, bool to_group);

/* Readable once it has ended. */
int process_end_fd(const struct process *process);
/* 0 with how it ended, again if asked again; -EAGAIN while it runs. Any other failure means that it
 * never started, or that its sandbox was lost. */
int process_read_end(struct process *process, struct process_end *ret, struct error *err);
/* False once it has ended or lost its sandbox. */
bool process_is_alive(const struct process *process);
/* Whether process_read_end() has told of its end. */
bool process_has_ended(const struct process *process);

/* Kills its group, if it still runs. NULL is fine. */
void process_free(struct process *process);

/* Lets a program reopen the pipe, as /dev/stdout or /dev/stdin. Returns -1 and sets errno. */
int give_to_sandbox(int pipe_fd);
/* Such a pipe for a program to write to. The server's end does not block. */
int output_pipe(int *ret_ours, int *ret_theirs, struct error *err);
