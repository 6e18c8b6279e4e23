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

void context_notice_deaths(struct context *context, struct outcome *outcome)
{
    for (int kind = 0; kind < INTERPRETER_COUNT; kind++)
        interpreter_notice_death(&context->interpreters[kind], context->session, outcome);
}

/* A context comes with the descriptors for one interpreter, since few use both. */
static int reserve_second_interpreter(struct context *context, struct error *err)
{
    if (context->has_second_interpreter)
        return 0;
    int r = session_reserve_descriptors(DESCRIPTORS_OF_PROCESS, 0, err);
    if (r < 0)
        return r;
    context->descriptors += DESCRIPTORS_OF_PROCESS;
    context->has_second_interpreter = true;
    return 0;
}

int interpreter_call(struct call *call, void *context, struct error *err)
{
    struct context *own = context;
    struct interpreter *python = &own->interpreters[INTERPRETER_PYTHON];
    struct interpreter *node = &own->interpreters[INTERPRETER_NODE];
    bool is_python = call->program->language->session == SESSION_PYTHON;
    struct interpreter *used = is_python ? python : node, *other = is_python ? node : python;
    auto_channel struct channel channel = channel_to_interpreter(-1);
    int r = other->process ? reserve_second_interpreter(own, err) : 0;
    if (r >= 0)
        r = interpreter_send(used, call, own->directory, &channel, err);
    if (r < 0)
        return r;
    context_note_running(own, used->process);
    interpreter_watch(used, call, &channel);
    context_note_running(own, NULL);
    return 0;
}
