/* The inside of a session, for this layer alone.
 *
 * The registry holds a reference to each live session, and so does each job that has not ended. The
 * sandbox is killed when the session ends and freed with the last reference, so whoever has a
 * handle may use the sandbox without a lock. The registry's lock is taken before a session's. */
#pragma once

#include <pthread.h>

#include "base/ids.h"
#include "runtimes/seat.h"
#include "sessions/sessions.h"

struct session {
    _Atomic int references;
    char id[ID_SIZE];
    char secret[65];
    struct caller caller;
    json_t *settings; /* the members of its view that never change */
    struct limits limits;
    int64_t idle_timeout_ms;
    bool marks_values;
    struct strings env; /* the system's variables, and then its own */
    struct environment *environment;
    struct seat seat; /* empty for one that was read from the store */
    struct session *next;
    int looks_past_limit; /* the warden's own */

    pthread_mutex_t lock;        /* guards the rest, and `seat.process` */
    int64_t used_at, expires_at; /* now_us(); NEVER for no lifetime */
    int64_t last_used, ended;    /* wall_us(), or 0 */
    char *end_reason;            /* NULL while it is live */
    int activities;              /* jobs and uploads in progress */
    int64_t budgeted, uploaded;  /* bytes */
    struct context *contexts;    /* see context.h */
    struct running_command *commands;
};

struct session *session_new(void);
struct session *session_retain(struct session *session);

/* NULL for the service's own Python. */
struct python_site *session_site(const struct session *session);

/* A host for its jobs, but for the functions. */
struct job_host session_host(const struct session *session);

/* A job or an upload keeps the session from being idle, and holds a reference. */
int session_begin_activity(struct session *session, struct error *err);
void session_end_activity(struct session *session);
bool session_has_ended(struct session *session);
/* session_check(), and it counts as use. */
int session_touch(struct session *session, struct error *err);

/* The process that came with its seat, or else a new one. */
int session_take_process(struct session *session, struct process **ret, struct error *err);

/* Makes `memory_budget` count what it uses now. Returns its measurement. */
struct measurement session_account(struct session *session);
/* For bytes that the server is about to write into it, which its cgroup is not charged for. */
int session_account_upload(struct session *session, int64_t bytes, struct error *err);
