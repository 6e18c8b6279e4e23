/* An /execute body, validated and typed. */
#pragma once

#include <jansson.h>

#include "base/codec.h"
#include "base/error.h"
#include "keys/caller.h"
#include "runtimes/program.h"

enum { CODE_MOST_BYTES = 1 << 20 };

enum request_use {
    REQUEST_EXECUTE,
    REQUEST_ANALYZE,      /* also takes "refresh"; the language need not be installed */
    REQUEST_BATCH_JOB,    /* line_buffered defaults to false; no "async" */
    REQUEST_DEFAULTS,     /* a batch's: each field is checked, but not how they go together */
    REQUEST_SESSION_CALL, /* python or bash; no environment, and no limit but timeout_ms */
};

struct job_request {
    json_t *body; /* as sent; the fields below borrow from it */
    struct caller caller;
    struct program program;
    char sha256[SHA256_HEX_SIZE]; /* of the code as sent */
    struct bytes context;
    const char *environment;              /* or NULL */
    json_t *metadata;                     /* strings, numbers and booleans by key; or NULL */
    enum analysis_mode analysis;
    int64_t inline_bytes;
    bool async, refresh;
    struct buffer *decoded; /* owns what arrived as base64 or in a fence */
    size_t decoded_count;
};

/* Keeps a reference to `body`, which must not change afterwards. `defaults` fills the limits that
 * it leaves out. A refusal names the field. */
int job_request_parse(json_t *body, enum request_use use, const struct caller *caller,
                      const struct limits *defaults, struct job_request **ret, struct error *err);
/* NULL is fine. */
void job_request_free(struct job_request *request);

static inline void job_request_release(struct job_request **request)
{
    job_request_free(*request);
}
#define auto_request __attribute__((cleanup(job_request_release)))

/* Whether a job of a batch, and so its `defaults`, may have this field. */
bool is_batch_job_field(const char *name);

enum { SESSION_MOST_IDLE_MS = 86400000 };

/* What a new session is asked to be. */
struct session_request {
    struct caller caller;
    const char *environment; /* It is borrowed, and NULL for the service's own Python. */
    struct strings env;      /* Each is NAME=VALUE. */
    struct limits limits;
    json_t *metadata; /* As a job's. */
    int64_t idle_timeout_ms;
};

/* Reads and validates a POST /sessions body, which may be NULL. The caller frees `ret`, even after
 * a refusal. */
int session_request_parse(const json_t *body, const struct caller *caller,
                          struct session_request *ret, struct error *err);
void session_request_free(struct session_request *request);
#define auto_session_request __attribute__((cleanup(session_request_free)))
