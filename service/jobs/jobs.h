/* Every run is a job: it is admitted, judged, queued, run and stored, as lifecycle.c shows. A
 * synchronous run is a job that its caller waits for. Any thread may call these functions, and
 * deadlines are now_us() times. */
#pragma once

#include "languages/run.h"
#include "schema/request.h"
#include "store/page.h"

/* After store, keys, runtimes and analysis have started. Takes up the jobs of the last server. */
int jobs_start(struct error *err);
/* Refuses new work with ERROR_UNAVAILABLE, gives running and synchronous jobs until `deadline`, and
 * interrupts the rest. Asynchronous jobs still queued wait on disk for the next start. Every wait
 * below then returns at once. */
void jobs_drain(int64_t deadline);
/* After the last handle was released. */
void jobs_stop(void);

/* A handle on a job, live or stored. */
struct job;

/* Runs jobs somewhere else than in a fresh sandbox, one at a time and in the order submitted, as a
 * session does. */
struct job_host {
    const char *session_id;
    const char *environment; /* or NULL */
    struct uplink *uplink;   /* or NULL */
    int64_t memory_need;     /* bytes to hold in `memory_budget` while one of its jobs runs */
    /* Its jobs may sit in the background for hours, so they hold a worker only while they compute.
     * The host must bound their number itself. */
    bool sleeps_without_worker;
    /* As run_program(). */
    void (*run)(struct job_host *host, const struct program *program,
                const struct run_observer *observer, struct outcome *outcome);
    /* Called exactly once for each submission that names the host, whatever becomes of it: at once
     * if it is refused or is a repeat, and otherwise just before its job's end can be seen. */
    void (*release)(struct job_host *host);
};

/* Cancels the jobs of that session that have not started, with `message` as their error. */
void jobs_cancel_waiting_calls(const char *session_id, const char *message);

/* Stops all the jobs of that session, as the end of jobs_drain() would. */
void jobs_interrupt_calls(const char *session_id);

struct submission {
    struct job_request *request; /* taken over, even on failure */
    const char *idempotency_key; /* or NULL */
    /* Bytes of `body_budget` that the caller holds for this request. On success they are moved to
     * the job, which gives them back when it ends, and this is set to 0. May be NULL. */
    int64_t *held_bytes;
    bool is_bulk;          /* As in a batch, a key has at most one such job computing per core. */
    struct job_host *host; /* or NULL */
};

/* An asynchronous job is on disk when this returns. Returns 1 for a repeat of an idempotency key,
 * with the first job. ERROR_BUSY past the queue, ERROR_CONFLICT, ERROR_UNAVAILABLE. */
int jobs_submit(const struct submission *submission, struct job **ret, struct error *err);

/* For a call to a session that has ended, which can only be a repeat. Returns 1 with the first job
 * if it is one, and 0 if not. The request stays the caller's. */
int jobs_find_repeat(const struct submission *submission, const char *session_id, struct job **ret,
                     struct error *err);

/* Lets a wait notice that nobody wants its result any more. */
struct hangup {
    bool (*happened)(void *context);
    void *context;
};

/* Submits, and unless the request is asynchronous, waits for the end or for tool calls. If `hangup`
 * (may be NULL) happens first, the job is cancelled, unless it has an idempotency key, and this
 * fails. */
int jobs_execute(const struct submission *submission, const struct hangup *hangup, struct job **ret,
                 struct error *err);

/* ERROR_NOT_FOUND for another owner's, too. */
int jobs_find(const struct caller *caller, const char *id, struct job **ret, struct error *err);
/* Does the same with a job_uuid(). */
int jobs_find_by_uuid(const struct caller *caller, const char *uuid, struct job **ret,
                      struct error *err);
/* NULL is fine. */
void job_release(struct job *job);

static inline void job_release_at(struct job **job)
{
    job_release(*job);
}
#define auto_job __attribute__((cleanup(job_release_at)))

const char *job_id(const struct job *job);
/* Most of the id's digits in the form of a version 4 UUID, for protocols that want one. */
struct uuid {
    char text[37];
};
struct uuid job_uuid(const struct job *job);
enum status job_status(struct job *job);
/* The caller's labels, which are borrowed from the job, or NULL. */
const json_t *job_metadata(const struct job *job);
/* Who submitted it. A job that was read from the store knows only the owner. */
const struct caller *job_caller(const struct job *job);
int64_t job_created_at(const struct job *job);
/* What tokens for this job alone are derived from. */
const char *job_secret(const struct job *job);
/* Whether some replica gave out this read token for that id. It needs no record of the job. */
bool jobs_gave_token(const char *id, const char *token);
/* A handle on a job that is in the shared queue, or on another replica, follows it through the
 * database, which has no output or tool calls until the end. After this call, once a replica runs
 * the job, job_wait() is instead cut short, and job_view(), job_next_event() and
 * job_give_tool_results() fail with -EREMOTE: locate the job again, and find it anew. */
void job_report_moves(struct job *job);
/* True once the job has ended. It returns early, with false, if tool calls wait for results. */
bool job_wait(struct job *job, int64_t deadline);
/* Returns at once; job_wait() tells when it has stopped. */
void job_cancel(struct job *job);
/* Does the same for a job that may be in the shared queue, or on another replica. */
int job_cancel_anywhere(struct job *job, struct error *err);
/* Takes all the results in a body of POST /jobs/{id}/tool_results, or none of them. */
int job_give_tool_results(struct job *job, const struct caller *caller, const json_t *body,
                          struct error *err);

/* The job as the API shows it, as it is now. Other protocols use result.h.
 * ERROR_UNAVAILABLE if its end could not be stored. */
int job_view(struct job *job, json_t **ret, struct error *err);
/* The size of the output, results and file contents in its view. Once it has ended, they count in
 * `body_budget` for as long as they are in memory. */
int64_t job_inline_size(struct job *job);
/* How many of those its view or its events would first read from the store. */
int64_t job_unloaded_size(struct job *job);
/* Frees those of an ended job until they are next needed. It stays stored while it has handles. */
void job_unload_output(struct job *job);

/* The body that made it, and about its size as text. */
int job_request_bytes(struct job *job, int64_t *ret, struct error *err);
int job_read_request(struct job *job, json_t **ret, struct error *err);

/* How far its callback has got, as the API shows it. ERROR_NOT_FOUND if it has none. */
int job_callback_view(struct job *job, json_t **ret, struct error *err);

/* Another protocol's form of callback, for the jobs whose `metadata.protocol` names it. Any HTTP
 * answer counts as a delivery. */
struct callback_format {
    const char *protocol, *method;
    int64_t max_attempts, timeout_ms;
    int (*describe)(struct job *job, json_t **ret, struct error *err);
    struct callback_format *next;
};
/* Call it from a constructor. */
void callback_format_register(struct callback_format *format);

/* An output file as it was when the job ended: `size` bytes of `fd` from `offset`. */
struct job_file {
    int fd; /* the caller's to close */
    int64_t offset, size;
    const char *media_type;
};
int job_open_file(struct job *job, const char *path, struct job_file *ret, struct error *err);

enum job_event_kind {
    EVENT_OUTPUT,
    EVENT_TAIL,
    EVENT_USAGE,
    EVENT_DENIAL,
    EVENT_TOOL_CALL,
    EVENT_DONE
};

struct job_event {
    char id[64]; /* It is opaque. */
    enum job_event_kind kind;
    enum stream stream;
    struct buffer text;    /* This is the output, which is UTF-8. */
    size_t traceback_size; /* So many bytes at the end of `text` belong to the job's traceback. */
    json_t *data;          /* This is the tail, usage, denial or tool call, as the API shows it. */
};
void job_event_free(struct job_event *event);
#define auto_event __attribute__((cleanup(job_event_free)))

enum job_event_result { JOB_EVENT_NONE_YET, JOB_EVENT_READY, JOB_EVENT_NO_MORE };

/* The event after the one with id `after` ("" for the first), waiting for it until `deadline`.
 * Ids stay good after the job ends and the service restarts. Returns an enum job_event_result. */
int job_next_event(struct job *job, const char *after, int64_t deadline, struct job_event *ret,
                   struct error *err);

/* The wall_us() of jobs' numbers and times. Replicas keep it in step with their database's clock.
 */
int64_t job_clock(void);

struct job_filter {
    unsigned statuses;                          /* 1 << status for each wanted; 0 for all */
    const char *sha256, *session_id, *short_id; /* or NULL */
    json_t *metadata;      /* an object whose every member must match, or NULL */
    const json_t *passed;  /* true or false, or NULL */
    int64_t updated_after; /* wall_us(), or 0 */
};

/* A page of jobs, live and stored, without output, results or file contents. */
int jobs_list(const struct caller *caller, const struct job_filter *filter, struct page page,
              json_t **ret, struct error *err);

/* Counts the caller's jobs that are STATUS_QUEUED, or STATUS_RUNNING. */
size_t jobs_count(const struct caller *caller, enum status status);
