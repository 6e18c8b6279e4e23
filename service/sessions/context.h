/* The inside of a context. Its calls never overlap, so the running one has its state to itself. */
#pragma once

#include "sessions/call.h"
#include "sessions/contexts.h"

struct context {
    struct job_host host; /* It comes first, so that a pointer to it is one to the context. */
    struct session *session;
    char id[CONTEXT_ID_SIZE];
    const struct language *language;
    char *directory;
    int64_t descriptors; /* what it holds of `descriptor_budget` */
    struct context *next;

    /* These are guarded by the session's lock. */
    int jobs; /* its calls that have not ended */
    bool is_removed, wants_restart;
    struct process *running; /* what a restart is to kill; or NULL */

    struct process *python; /* NULL until the first call, and after a crash */
    int python_socket;
    bool has_lost_python; /* Its interpreter has died, and no job has been told yet. */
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

void python_stop(struct context *context);
/* The same, when the user did not ask for it. python_notice_death() then tells the next job. */
void python_discard(struct context *context);

/* These are the `perform` of call_run(), from python_call.c and bash_call.c. */
int python_call(struct call *call, void *context, struct error *err);
int bash_call(struct call *call, void *context, struct error *err);
/* If the interpreter has died, clears it away and warns the job. */
void python_notice_death(struct context *context, struct outcome *outcome);
