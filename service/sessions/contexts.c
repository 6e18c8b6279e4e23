#include "sessions/contexts.h"

#include <signal.h>

#include "base/budget.h"
#include "base/cleanup.h"
#include "sessions/claims.h"
#include "sessions/context.h"
#include "sessions/handover.h"
#include "sessions/interpreter.h"
#include "sessions/pausing.h"
#include "sessions/use.h"

/* Carries out a restart that was asked for. No call may be running. */
static void restart_locked(struct context *context)
{
    if (context->wants_restart)
        context_forget_state(context);
    context->wants_restart = false;
}

/* Once its last call has ended, a context is restarted or removed, if that was asked for. */
static void settle_locked(struct context *context)
{
    if (context->jobs)
        return;
    restart_locked(context);
    if (!context->is_removed)
        return;
    struct context **link = &context->session->contexts;
    while (*link != context)
        link = &(*link)->next;
    *link = context->next;
    context_free(context);
}

static bool begin_call(struct context *context)
{
    LOCK(&context->session->lock);
    restart_locked(context);
    return !context->is_removed;
}

static void run_call(struct job_host *host, const struct program *program,
                     const struct run_observer *observer, struct outcome *outcome)
{
    struct context *context = (struct context *)host;
    if (!begin_call(context)) {
        outcome_fail(outcome, STATUS_CANCELLED, "The call's context was removed.");
        return;
    }
    session_share_language(context->session, program->language);
    interpreters_notice_deaths(context, outcome);
    call_run(context->session, program, observer, outcome,
             program->language->session == SESSION_BASH ? bash_call : interpreter_call, context);
    session_notice_lost_sandbox(context->session);
    interpreters_notice_deaths(context, outcome);
}

static void release_call(struct job_host *host)
{
    struct context *context = (struct context *)host;
    struct session *session = context->session;
    {
        LOCK(&session->lock);
        context->jobs--;
        settle_locked(context);
    }
    session_end_activity(session, ACTIVITY_CALL);
}

int session_add_context(struct session *session, struct context_info *info, struct error *err)
{
    USE_SESSION_FILES(session, r, err);
    if (r < 0)
        return r;
    LOCK(&session->lock);
    struct context **last = &session->contexts;
    for (int count = 1; *last; last = &(*last)->next)
        if (++count > MAX_CONTEXTS)
            return refuse(err, ERROR_BUSY, "A session has at most %d contexts; remove one first.",
                          MAX_CONTEXTS);
    r = session_reserve_descriptors(DESCRIPTORS_OF_PROCESS, 0, err);
    if (r < 0)
        return r;
    *last = context_new(session, info->language, info->directory);
    (*last)->descriptors = DESCRIPTORS_OF_PROCESS;
    memcpy(info->id, (*last)->id, sizeof info->id);
    return 0;
}

int session_visit_contexts(struct session *session,
                           void (*visit)(void *state, const struct context_info *), void *state,
                           struct error *err)
{
    USE_SESSION_FILES(session, r, err);
    if (r < 0)
        return r;
    LOCK(&session->lock);
    for (const struct context *context = session->contexts; context; context = context->next) {
        struct context_info info = {.language = context->language, .directory = context->directory};
        memcpy(info.id, context->id, sizeof info.id);
        if (!context->is_removed)
            visit(state, &info);
    }
    return 0;
}

static struct context *find_locked(const struct session *session, const char *id, struct error *err)
{
    for (struct context *context = session->contexts; context; context = context->next)
        if (!context->is_removed && (!id || !strcmp(context->id, id)))
            return context;
    (void)refuse(err, ERROR_NOT_FOUND, "The session has no context \"%.100s\".", id ? id : "");
    return NULL;
}

static int reset(struct session *session, const char *id, bool removes, struct error *err)
{
    USE_SESSION_FILES(session, r, err);
    if (r < 0)
        return r;
    LOCK(&session->lock);
    struct context *context = find_locked(session, id, err);
    if (!context)
        return -ENOENT;
    context->wants_restart = true;
    context->call_count = 0;
    context->is_removed = removes && context != session->contexts;
    if (context->running)
        process_signal(context->running, SIGKILL, true);
    settle_locked(context);
    return 0;
}

int session_restart_context(struct session *session, const char *id, struct error *err)
{
    return reset(session, id, false, err);
}

int session_remove_context(struct session *session, const char *id, struct error *err)
{
    return reset(session, id, true, err);
}

static struct job_host *count_call(struct session *session, const char *id, int64_t *ret_count,
                                   struct error *err)
{
    LOCK(&session->lock);
    struct context *context = find_locked(session, id, err);
    if (!context)
        return NULL;
    if (!context->host.run) {
        context->host = session_host(session);
        context->host.run = run_call;
        context->host.release = release_call;
    }
    context->jobs++;
    *ret_count = ++context->call_count;
    return &context->host;
}

/* Returns 0 having made the context the submission's host. Any other result is that of the whole
 * submission, whose request has then been freed. */
static int set_host(struct session *session, const char *id, struct submission *submission,
                    struct job **ret, int64_t *ret_count, struct error *err)
{
    int r = session_use(session, ACTIVITY_CALL, err);
    if (r < 0) {
        /* A caller that lost an answer may ask again after the session has ended. */
        int repeat = jobs_find_repeat(submission, session->id, ret, err);
        r = repeat ? repeat : r;
    } else if (!(submission->host = count_call(session, id, ret_count, err))) {
        session_end_activity(session, ACTIVITY_CALL);
        r = -ENOENT;
    }
    if (r)
        job_request_free(TAKE(submission->request));
    return r;
}

int session_submit(struct session *session, const char *context_id, struct submission *submission,
                   struct job **ret, int64_t *ret_count, struct error *err)
{
    int r = set_host(session, context_id, submission, ret, ret_count, err);
    return r ? r : session_unless_leaving(session, jobs_submit(submission, ret, err), err);
}

int session_execute(struct session *session, const char *context_id, struct submission *submission,
                    const struct hangup *hangup, struct job **ret, struct error *err)
{
    int r = set_host(session, context_id, submission, ret, &(int64_t){0}, err);
    return r ? r : session_unless_leaving(session, jobs_execute(submission, hangup, ret, err), err);
}
