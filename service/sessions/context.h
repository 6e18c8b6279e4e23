/* The inside of a context. Its calls never overlap, so the running one has its state to itself. */
#pragma once

#include "sessions/call.h"
#include "sessions/contexts.h"

/* JavaScript and TypeScript share one Node, and so their variables. */
enum interpreter_kind { INTERPRETER_PYTHON, INTERPRETER_NODE, INTERPRETER_COUNT };

struct interpreter {
    enum interpreter_kind kind;
    struct process *process; /* NULL until the first call, and after a crash */
    int socket;
    ino_t pipes[STREAM_COUNT]; /* See call_share_pipes(). */
    json_t *names;             /* Node's variables, or NULL. Python is asked for its own. */
    bool is_lost;              /* It has died, and no job has been told yet. */
};

struct context {
    struct job_host host; /* It comes first, so that a pointer to it is one to the context. */
    struct session *session;
    char id[CONTEXT_ID_SIZE];
    const struct language *language;
    /* It was saved with a language that this replica does not know, which the next one may. */
    char *missing_language;
    char *directory;
    int64_t descriptors; /* what it holds of `descriptor_budget` */
    struct context *next;

    /* These are guarded by the session's lock. */
    int jobs;           /* its calls that have not ended */
    int64_t call_count; /* those that it has been given since its last restart */
    bool is_removed, wants_restart;
    struct process *running; /* what a restart is to kill; or NULL */

    struct interpreter interpreters[INTERPRETER_COUNT];
    struct buffer shell_state;
};

struct context *context_new(struct session *session, const struct language *language,
                            const char *directory);
void context_free(struct context *context);
/* Throws away its variables. No call may be running in it. */
void context_forget_state(struct context *context);
/* Discards the interpreters that have no call, to free their memory. */
void contexts_discard_idle(struct session *session);
/* Tells a restart which process is at work; NULL when none is. */
void context_note_running(struct context *context, struct process *process);

void interpreter_stop(struct interpreter *interpreter);
/* The same, when the user did not ask for it. The next job is then warned. */
void interpreter_discard(struct interpreter *interpreter);

/* This is a `perform` of call_run(), from bash_call.c. */
int bash_call(struct call *call, void *context, struct error *err);
