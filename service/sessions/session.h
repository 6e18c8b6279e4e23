/* The inside of a session, for this layer. lifecycle.c describes its states.
 *
 * A pause or a roll-back replaces the sandbox, so use that only within an activity or a hold. It is
 * killed when the session ends, but is freed only with the last reference. Locks are taken in this
 * order: its `row_lock`, the registry's, and its `lock`. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "base/ids.h"
#include "exec/ready_sandbox.h"
#include "sessions/saved/file_tree.h"
#include "sessions/sessions.h"
#include "sessions/usage.h"

/* ACTIVITY_FILES also stands for any other short request that needs the sandbox. */
enum activity { ACTIVITY_CALL, ACTIVITY_FILES, ACTIVITY_COMMAND, ACTIVITY_COUNT };

/* A call or a hold that waits. */
struct turn {
    TAILQ_ENTRY(turn) in_line;
};

/* When a session's present lifetime runs out, and what follows. That is what `struct lifetime`
 * says, unless the session was suspended on request. */
struct expiry {
    int64_t at; /* now_us(); NEVER for no lifetime */
    enum on_expiry then;
};

struct session {
    _Atomic int references;

    /* These are set before any other thread sees the session, and never change. */
    char id[ID_SIZE];
    char secret[65];
    struct caller caller;
    struct limits limits;
    int64_t created_at, idle_timeout_ms;
    char *template;
    enum on_idle on_idle;
    bool marks_values, starts_in_workspace;
    struct port_policy ports;

    /* These go with the sandbox, and are empty in a paused session. */
    struct strings env; /* the system's variables, and then its own */
    struct environment *environment;
    struct ready_sandbox ready;
    int64_t descriptors;          /* what it holds of `descriptor_budget` for its sandbox */
    struct file_cache file_cache; /* Only a hold uses it. */
    struct usage_history usage;   /* `lock` guards it. */

    _Atomic int64_t kept_output_bytes; /* of all its commands: see command_output.h */

    /* The registry's lock guards these two. */
    struct session *next;
    bool has_place;
    int64_t port_connections; /* port_connections.c guards it. */
    int checks_past_limit;    /* Only the reaper uses it. */

    /* This is locked while its row in the store is read or changed, and guards changes of the next
     * two. claims.h explains them. */
    pthread_mutex_t row_lock;
    _Atomic int64_t lease;   /* the one that may be in its row, or 0 */
    _Atomic bool is_claimed; /* That lease is there for certain. */
    bool row_may_be_paused;  /* A pause has failed, but may have been stored all the same. */

    bool is_busy_elsewhere; /* It is a copy of another replica's session, only for looking at. */

    pthread_mutex_t lock;   /* It guards the rest, and `ready.process`. */
    pthread_cond_t changed; /* An activity, a hold or the session has ended. */
    json_t *settings;       /* members of its view */
    json_t *request;        /* a body for POST /sessions that would make its like; it has secrets */
    /* That body without what was refused when it last resumed, or NULL if nothing was. Copies are
     * made from this. The session itself asks for everything again at its next resume. */
    json_t *reduced_request;
    int64_t used_at; /* now_us() */
    struct lifetime lifetime;
    struct expiry expiry;
    int64_t last_used, paused_at, ended; /* wall_us(), or 0 */
    char *end_reason;                    /* NULL until it ends */
    char *pause_reason;                  /* NULL unless it was paused in good order */
    char *node;                          /* where it runs or last ran, or NULL */
    int64_t stored_use, stored_use_at;   /* `last_used` as other replicas see it, and a now_us() */
    struct strings stored_languages;     /* those of its calls that other replicas know of */
    int activities[ACTIVITY_COUNT];
    TAILQ_HEAD(, turn) turns;
    bool is_expiring; /* A thread is on its way to suspend it. */
    bool is_leaving;  /* A thread is pausing it, because the service is stopping. */
    bool is_lost;     /* It has ended only here, because its lease has. */
    bool is_paused;   /* It does not change under a hold's feet. */
    bool has_checkpoint;
    bool is_held;
    bool must_pause;           /* The hold is for a pause that it cannot refuse. */
    bool is_losing_sandbox;    /* Its sandbox is or will be killed, though it does not end. */
    struct disk disk;          /* It is open only during a hold. */
    int64_t bytes_before_hold; /* `counted_bytes` when the hold began */
    int64_t counted_bytes;     /* what it holds of `memory_budget` */
    int64_t uploaded_bytes;    /* the part of that which the service wrote into its files */
    int64_t idle_bytes;   /* its memory at the reaper's last check; 0 if it has been busy since */
    int64_t growth_bytes; /* how fast it has lately grown while idle: see memory.c */
    struct buffer notice; /* the next job's state_lost warning, if not empty */
    struct context *contexts; /* see context.h */
    struct running_command *commands;
    json_t *taken_pids; /* the ids that no new command may get, oldest first: see commands.c */
};

/* Exchanges one member between two sessions. */
#define SWAP(a, b, member)                          \
    do {                                            \
        __typeof__((a)->member) kept = (a)->member; \
        (a)->member = (b)->member;                  \
        (b)->member = kept;                         \
    } while (0)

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

/* Starts a lifetime of `ms`, or none if that is 0. */
void session_start_lifetime_locked(struct session *session, int64_t ms);
/* Its lifetime has run out without ending it. It is paused, or is about to be. */
bool session_is_suspended_locked(const struct session *session);

bool session_has_ended(struct session *session);
/* It has an activity or a hold, or one is waiting. */
bool session_is_busy_locked(const struct session *session);
/* Opens `disk` for the rest of the hold. */
int session_open_disk(struct session *session, struct error *err);
void session_note_checkpoint(struct session *session);

/* Adds sentences to what the next job is told. Those that it has already are not repeated. */
void session_add_notice(struct session *session, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Gives the job that warning, if there is one. */
void session_deliver_notice(struct session *session, struct outcome *outcome);
