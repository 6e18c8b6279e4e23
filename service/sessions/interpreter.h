/* An interpreter is a process that keeps a context's variables, and takes its calls over the
 * channel. It starts with the first call that needs it, and again after it has died. The other end
 * is in languages/inside/: python/_cordon/session.py, or node/session/main.js. */
#pragma once

#include "sessions/context.h"

/* `language` matters only to Node. The streams stay the caller's. */
int interpreter_start(struct interpreter *interpreter, const struct context *context,
                      const struct language *language, const struct streams *streams,
                      struct error *err);
/* This is a `perform` of call_run(). */
int interpreter_call(struct call *call, void *context, struct error *err);
/* Clears away each of its interpreters that has died, and warns the job. */
void interpreters_notice_deaths(struct context *context, struct outcome *outcome);
