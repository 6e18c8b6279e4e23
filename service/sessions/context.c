/* What a context holds between calls, and how that is thrown away. */
#include "sessions/context.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"

struct context *context_new(struct session *session, const struct language *language,
                            const char *directory)
{
    struct context *context = NEW(struct context);
    *context = (struct context){
        .session = session,
        .language = language,
        .directory = xstrdup(directory),
    };
    for (int kind = 0; kind < INTERPRETER_COUNT; kind++)
        context->interpreters[kind] = (struct interpreter){kind, .socket = -1};
    random_hex(context->id, sizeof context->id - 1);
    return context;
}

void interpreter_stop(struct interpreter *interpreter)
{
    process_free(TAKE(interpreter->process));
    close_fd(&interpreter->socket);
    json_decref(TAKE(interpreter->names));
}

void interpreter_discard(struct interpreter *interpreter)
{
    interpreter->is_lost = interpreter->is_lost || interpreter->process;
    interpreter_stop(interpreter);
}

void context_forget_state(struct context *context)
{
    for (int kind = 0; kind < INTERPRETER_COUNT; kind++) {
        interpreter_stop(&context->interpreters[kind]);
        context->interpreters[kind].is_lost = false;
    }
    buffer_free(&context->shell_state);
}

void context_free(struct context *context)
{
    context_forget_state(context);
    budget_give(&descriptor_budget, context->descriptors);
    free(context->missing_language);
    free(context->directory);
    free(context);
}

void contexts_discard_idle(struct session *session)
{
    LOCK(&session->lock);
    for (struct context *context = session->contexts; context; context = context->next)
        for (int kind = 0; !context->jobs && kind < INTERPRETER_COUNT; kind++)
            interpreter_discard(&context->interpreters[kind]);
}

void context_note_running(struct context *context, struct process *process)
{
    LOCK(&context->session->lock);
    context->running = process;
    if (process && context->wants_restart)
        process_signal(process, SIGKILL, true);
}
