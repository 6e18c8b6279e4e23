/* A session is one sandbox that lasts. Its calls are jobs, and run in contexts (contexts.h);
 * commands overlap with them (commands.h); its files can be reached directly (files.h). All of this
 * may be called from any thread, and resumes a paused session (snapshots.h). On a session that has
 * ended, whatever would use it is ERROR_CONFLICT with -ESHUTDOWN, and says why it ended.
 *
 * With a shared database, whatever finds or uses a session may fail with -EREMOTE, having changed
 * nothing, because another replica has it or must take it. See locate.h. */
#pragma once

#include "jobs/jobs.h"
#include "store/keyed_results.h"

/* After jobs_start(). What the last server left running is paused if it has a checkpoint, and
 * otherwise ended. */
int sessions_start(struct error *err);
/* Before jobs_drain(). Begins to pause every session, and does not wait. */
void sessions_drain(int64_t deadline);
/* After jobs_drain(). With a shared database it waits for those pauses, since other replicas pass
 * requests to this one until they are done. */
void sessions_await_handover(void);
/* After jobs_drain(), and before jobs_stop(). */
void sessions_stop(void);

/* A handle on a session: running, paused or ended. */
struct session;

/* How an E2B sandbox's ports are reached, which is by its id and without being opened. */
struct port_policy {
    bool needs_token;
    char host[256]; /* The Host that its servers are given, with ${PORT} in it. It may be empty. */
};

/* A session with a lifetime ends when that runs out, idle or not. Or else it is *suspended*: it is
 * paused, and is kept for `retention_ms` more. Resuming it then starts a new lifetime. */
struct lifetime {
    int64_t ms;           /* 0 for none */
    int64_t renewed_ms;   /* what it gets when it is resumed without session_set_lifetime() */
    int64_t retention_ms; /* --retain-days applies as well */
    enum on_expiry { ON_EXPIRY_END, ON_EXPIRY_SUSPEND, ON_EXPIRY_SUSPEND_FILES } on_expiry;
    bool resumes_on_use; /* It is only kept, for the protocol that asked for it. */
};

/* What a POST /sessions body cannot say. Zero is the native behaviour. */
struct session_options {
    const char *directory; /* where the first context starts; NULL for /workspace */
    struct lifetime lifetime;
    bool files_only; /* A snapshot's variables are left out. */
    /* The result that is a call's last expression also has the form SESSION_VALUE_MARK. An
     * exception's message that is too long for `error` is a last result, SESSION_WHOLE_MESSAGE. */
    bool marks_values;
    const char
        *template; /* what an E2B sandbox was asked for as; it is only kept, and may be NULL */
    struct port_policy ports;
    const struct keyed_request *made_by; /* See retry.h. It may be NULL. */
};
#define SESSION_VALUE_MARK "application/x-cordon-value"
#define SESSION_WHOLE_MESSAGE "application/x-cordon-error-message"

/* `options` may be NULL. ERROR_BUSY past a bound on sessions. */
int sessions_create(const struct session_request *request, const struct session_options *options,
                    struct session **ret, struct error *err);
/* The same for a `body`, which may be NULL, that came with an Idempotency-Key. A repeat gives the
 * first session, even if that has ended. */
int sessions_create_once(const struct session_request *request, const char *key, json_t *body,
                         struct session **ret, struct error *err);
/* While a session that its owner made with this `key` is live, this gives that one instead,
 * whatever the request. In both of these, a session that is given again is only for looking at. */
int sessions_create_unless_live(const struct session_request *request,
                                const struct session_options *options, const char *key,
                                struct session **ret, struct error *err);
/* ERROR_NOT_FOUND for another owner's, too. */
int sessions_find(const struct caller *caller, const char *id, struct session **ret,
                  struct error *err);
/* Finds one that has not ended, whoever owns it: the caller must check a credential of its own. */
int sessions_find_live(const char *id, struct session **ret, struct error *err);
/* Gives a handle that is only for looking at, wherever the session runs and whoever owns it.
 * Returns 1 if it is live. Otherwise it returns 0, and the handle is NULL unless there is a record.
 */
int sessions_look_at(const char *id, struct session **ret, struct error *err);
/* The same for one that may have ended. ERROR_NOT_FOUND if there is no record. */
int sessions_look_at_any(const char *id, struct session **ret, struct error *err);
/* A page of live and ended sessions. `short_id` may be NULL. */
int sessions_list(const struct caller *caller, const char *short_id, struct page page, json_t **ret,
                  struct error *err);

struct session_list {
    struct session **items; /* These are handles. */
    size_t count;
};
/* Gives those that have a lifetime, running or paused, in no order. They are only for looking at.
 */
int sessions_list_expiring(const struct caller *caller, struct session_list *ret,
                           struct error *err);
/* Appends the ids of all of those, which may name one twice. */
int sessions_list_expiring_ids(struct strings *ids, struct error *err);
void session_list_free(struct session_list *list);
#define auto_sessions __attribute__((cleanup(session_list_free)))

/* NULL is fine. */
void session_release(struct session *session);

static inline void session_release_at(struct session **session)
{
    session_release(*session);
}
#define auto_session __attribute__((cleanup(session_release_at)))

const char *session_id(const struct session *session);
const char *session_owner(const struct session *session);
/* What tokens for this session alone are derived from. It is stored only encrypted. */
const char *session_secret(const struct session *session);
/* The `template` of its options. */
const char *session_template(const struct session *session);
/* Whether it is an E2B sandbox that began from a native session's state. That state's files and
 * modules are in /workspace, so its code stays there. */
bool session_starts_in_workspace(const struct session *session);
const struct port_policy *session_port_policy(const struct session *session);
/* The defaults for job_request_parse() of its calls. */
const struct limits *session_limits(const struct session *session);
/* Overwrites `ret` with a copy of what it may reach. */
void session_get_network(struct session *session, struct network_access *ret);
/* Grants `access` within its owner's ceiling, whoever asks, in place of what it had. That ends its
 * connections. */
int session_set_network(struct session *session, struct network_access *access, struct error *err);
/* This is for a session that was live when it was found. The times are wall_us() times, and
 * `expires_at` is 0 for one that has no lifetime or has ended. */
struct session_info {
    int64_t created_at, expires_at;
    int64_t ends_at; /* It is later than `expires_at` if the session is suspended in between. */
    struct lifetime lifetime;
    bool is_suspended, is_files_only; /* The second tells what it would be resumed with. */
    json_t *metadata; /* This is the caller's own object of strings, borrowed from the session. */
};
struct session_info session_info(struct session *session);
/* As the API shows it. */
json_t *session_view(struct session *session);

/* Fails if it has ended. */
int session_check(struct session *session, struct error *err);
/* Its lifetime now runs out `ms` from now. With `files_only`, a suspended session comes back
 * without its variables. */
int session_set_lifetime(struct session *session, int64_t ms, bool files_only, struct error *err);
/* It does not resume the session. */
int session_set_retention(struct session *session, int64_t ms, struct error *err);
/* Kills it; calls that have not ended are cancelled. `reason` completes "The session has ended: …".
 * It does nothing to one that has ended. */
int session_delete(struct session *session, const char *reason, struct error *err);
