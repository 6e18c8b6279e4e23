#include "sessions/contexts.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "jobs/records.h"
#include "sessions/context.h"

enum { MOST_CONTEXTS = 32 };

static void forget_state(struct context *context)
{
    python_stop(context);
    context->has_lost_python = false;
    buffer_free(&context->shell_state);
}

static void free_context(struct context *context)
{
    forget_state(context);
    free(context->directory);
    free(context);
}

void contexts_free(struct context *context)
{
    for (struct context *next; context; context = next) {
        next = context->next;
        free_context(context);
    }
}

/* Carries out a restart that was asked for. Only where no call can be running. */
static void restart_locked(struct context *context)
{
    if (context->wants_restart)
        forget_state(context);
    context->wants_restart = false;
}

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
    free_context(context);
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
    python_notice_death(context, outcome);
    call_run(context->session, program, observer, outcome,
             program->language->session == SESSION_PYTHON ? python_call : bash_call, context);
    python_notice_death(context, outcome);
}

static void end_job(struct job_host *host)
{
    struct context *context = (struct context *)host;
    struct session *session = context->session;
    {
        LOCK(&session->lock);
        context->jobs--;
        settle_locked(context);
    }
    session_end_activity(session);
}

struct context *context_new(struct session *session, const struct language *language,
                            const char *directory)
{
    struct context *context = NEW(struct context);
    *context = (struct context){
        .host = session_host(session),
        .session = session,
        .language = language,
        .directory = xstrdup(directory),
        .python_socket = -1,
    };
    context->host.run = run_call;
    context->host.job_ended = end_job;
    random_hex(context->id, sizeof context->id - 1);
    return context;
}

static json_t *describe(const struct context *context)
{
    return json_pack("{s:s, s:s, s:o}", "id", context->id, "language", context->language->name,
                     "cwd", json_of_text(context->directory));
}

int session_add_context(struct session *session, const struct language *language,
                        const char *directory, json_t **ret, struct error *err)
{
    int r = session_touch(session, err);
    if (r < 0)
        return r;
    LOCK(&session->lock);
    struct context **last = &session->contexts;
    for (int count = 1; *last; last = &(*last)->next)
        if (++count > MOST_CONTEXTS)
            return refuse(err, ERROR_BUSY, "A session has at most %d contexts; remove one first.",
                          MOST_CONTEXTS);
    *last = context_new(session, language, directory);
    *ret = describe(*last);
    return 0;
}

json_t *session_list_contexts(struct session *session)
{
    json_t *list = json_array();
    LOCK(&session->lock);
    for (const struct context *context = session->contexts; context; context = context->next)
        if (!context->is_removed)
            (void)json_array_append_new(list, describe(context));
    return list;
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
    int r = session_touch(session, err);
    if (r < 0)
        return r;
    LOCK(&session->lock);
    struct context *context = find_locked(session, id, err);
    if (!context)
        return -ENOENT;
    context->wants_restart = true;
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

static struct job_host *count_job(struct session *session, const char *id, struct error *err)
{
    LOCK(&session->lock);
    struct context *context = find_locked(session, id, err);
    if (!context)
        return NULL;
    context->jobs++;
    return &context->host;
}

/* A caller that lost an answer may ask again after the session has ended. Returns 1 with the first
 * job, or else `refusal`. */
static int find_repeated(const struct session *session, const struct submission *submission,
                         int refusal, struct job **ret, struct error *err)
{
    const struct job_request *request = submission->request;
    auto_claim struct claim claim = {0};
    int r = claim_take(&claim, request->caller.owner, submission->idempotency_key, session->id,
                       request->body, err);
    if (r < 0 || !claim.first)
        return r < 0 ? r : refusal;
    r = records_open(claim.first, ret, err);
    return r < 0 ? r : 1;
}

/* After 0, end_job() must follow. Otherwise the request is gone, and the result is to be returned
 * as that of jobs_submit(). */
static int begin_job(struct session *session, const char *id, struct submission *submission,
                     struct job **ret, struct error *err)
{
    int r = session_begin_activity(session, err);
    if (r < 0) {
        r = find_repeated(session, submission, r, ret, err);
    } else if (!(submission->host = count_job(session, id, err))) {
        session_end_activity(session);
        r = -ENOENT;
    }
    if (r)
        job_request_free(TAKE(submission->request));
    return r;
}

int session_submit(struct session *session, const char *context_id, struct submission *submission,
                   struct job **ret, struct error *err)
{
    int r = begin_job(session, context_id, submission, ret, err);
    if (r)
        return r;
    r = jobs_submit(submission, ret, err);
    if (r != 0) /* refused, or a repeat: no job will end */
        end_job(submission->host);
    return r;
}

int session_execute(struct session *session, const char *context_id, struct submission *submission,
                    const struct hangup *hangup, struct job **ret, struct error *err)
{
    int r = begin_job(session, context_id, submission, ret, err);
    if (r)
        return r;
    /* After a hang-up there is a job, which ends by itself. */
    r = jobs_execute(submission, hangup, ret, err);
    if (r != 0 && r != -ECANCELED)
        end_job(submission->host);
    return r;
}
