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
        .python_socket = -1,
    };
    random_hex(context->id, sizeof context->id - 1);
    return context;
}

void python_stop(struct context *context)
{
    process_free(TAKE(context->python));
    close_fd(&context->python_socket);
}

void python_discard(struct context *context)
{
    context->has_lost_python = context->has_lost_python || context->python;
    python_stop(context);
}

void context_forget_state(struct context *context)
{
    python_stop(context);
    context->has_lost_python = false;
    buffer_free(&context->shell_state);
}

void context_free(struct context *context)
{
    context_forget_state(context);
    budget_give(&descriptor_budget, context->descriptors);
    free(context->directory);
    free(context);
}

void contexts_discard_idle(struct session *session)
{
    LOCK(&session->lock);
    for (struct context *context = session->contexts; context; context = context->next)
        if (!context->jobs)
            python_discard(context);
}

void context_note_running(struct context *context, struct process *process)
{
    LOCK(&context->session->lock);
    context->running = process;
    if (process && context->wants_restart)
        process_signal(process, SIGKILL, true);
}
