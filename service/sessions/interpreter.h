/* An interpreter is a process that keeps a context's variables, and takes its calls over the
 * channel. It starts with the first call that needs it, and again after it has died. The other end
 * is in languages/inside/: python/_cordon/session.py, or node/session/main.js. */
#pragma once

#include "sessions/call.h"

/* JavaScript and TypeScript share one Node, and so their variables. */
enum interpreter_kind { INTERPRETER_PYTHON, INTERPRETER_NODE, INTERPRETER_COUNT };

struct interpreter {
    enum interpreter_kind kind;
    struct process *process; /* NULL until the first call, and after a crash */
    int socket;
    bool is_lost; /* It has died, and no job has been told yet. */
};

/* Sends the call, after starting the interpreter in `directory` if need be. If that succeeds,
 * interpreter_watch() must follow with the channel. */
int interpreter_send(struct interpreter *interpreter, const struct call *call,
                     const char *directory, struct channel *ret, struct error *err);
void interpreter_watch(struct interpreter *interpreter, struct call *call, struct channel *channel);

void interpreter_stop(struct interpreter *interpreter);
/* The same, when the user did not ask for it. interpreter_notice_death() then tells the next job.
 */
void interpreter_discard(struct interpreter *interpreter);
/* If it has died, clears it away and warns the job. */
void interpreter_notice_death(struct interpreter *interpreter, struct session *session,
                              struct outcome *outcome);
