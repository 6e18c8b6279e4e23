/* The inside of a context. Its calls never overlap, so the running one has its state to itself. */
#pragma once

#include "sessions/call.h"

struct context {
    struct job_host host; /* first, to be found from */
    struct session *session;
    char id[17];
    const struct language *language;
    char *directory;
    struct context *next;

    /* Under the session's lock. */
    int jobs;
    bool is_removed, wants_restart;
    struct process *running; /* what a restart is to kill; or NULL */

    struct process *python; /* NULL until the first call, and after a crash */
    int python_socket;
    bool has_lost_python; /* and no job has been told yet */
    struct buffer shell_state;
};

struct context *context_new(struct session *session, const struct language *language,
                            const char *directory);
/* This one, and those after it. */
void contexts_free(struct context *context);
/* Discards the interpreters that have no call, to free their memory. */
void contexts_discard_idle(struct session *session);
/* Tells a restart which process is at work; NULL when none is. */
void context_note_running(struct context *context, struct process *process);

/* These are the `perform` of call_run(). */
int python_call(struct call *call, void *context, struct error *err);
int bash_call(struct call *call, void *context, struct error *err);

void python_stop(struct context *context);
/* The same, against the caller's will: python_notice_death() will tell of it. */
void python_discard(struct context *context);
/* If the interpreter has died, clears it away and warns the job. */
void python_notice_death(struct context *context, struct outcome *outcome);
