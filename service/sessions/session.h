/* The inside of a session, for this layer. lifecycle.c describes its states.
 *
 * The sandbox is killed when the session ends, but is freed only with the last reference, so
 * whoever has a handle may use it without a lock. The registry's lock is taken before a session's.
 */
#pragma once

#include <pthread.h>

#include "base/ids.h"
#include "exec/ready_sandbox.h"
#include "sessions/sessions.h"

struct session {
    _Atomic int references;

    /* These are set before any other thread sees the session, and never change. */
    char id[ID_SIZE];
    char secret[65];
    struct caller caller;
    json_t *settings; /* members of its view; only `network` changes, under the lock */
    struct limits limits;
    int64_t created_at, idle_timeout_ms;
    bool marks_values;
    struct strings env; /* the system's variables, and then its own */
    struct environment *environment;
    struct ready_sandbox ready; /* It is empty in a session that was read from the store. */
    int64_t descriptors;        /* what it holds of `descriptor_budget` for its sandbox */

    struct session *next; /* in the registry, under the registry's lock */
    /* Only the reaper uses these two. `idle_bytes` is 0 if its last check found an activity. */
    int checks_past_limit;
    int64_t idle_bytes;

    pthread_mutex_t lock;        /* It guards the rest, and `ready sandbox.process`. */
    int64_t used_at, expires_at; /* now_us(); NEVER for no lifetime */
    int64_t last_used, ended;    /* wall_us(), or 0 */
    char *end_reason;            /* NULL while it is live */
    int activities;              /* calls, commands and uploads in progress */
    int64_t counted_bytes;       /* what it holds of `memory_budget` */
    int64_t uploaded_bytes;      /* the part of that which the service wrote into its files */
    struct context *contexts;    /* see context.h */
    struct running_command *commands;
};

/* session.c */

struct session *session_new(void);
struct session *session_retain(struct session *session);
/* Returns NULL for the service's own Python. */
struct python_site *session_site(const struct session *session);
/* A host for its jobs, whose functions the caller fills in. */
struct job_host session_host(const struct session *session);
/* Gives the process that came with its sandbox, or else a new one. */
int session_take_process(struct session *session, struct process **ret, struct error *err);
/* Takes `count` of `descriptor_budget`, if that leaves `spare` more. Otherwise ERROR_BUSY. */
int session_reserve_descriptors(int64_t count, int64_t spare, struct error *err);

/* lifecycle.c */

/* As session_check(), and it also puts off the idle timeout. */
int session_touch(struct session *session, struct error *err);
bool session_has_ended(struct session *session);
/* An activity keeps the session from being idle, and holds a reference to it. */
int session_begin_activity(struct session *session, struct error *err);
void session_end_activity(struct session *session);
