/* What a caller asks for: a job or a session. The table in request.c describes every field, and
 * drives parsing, query parameters, a batch's merge, defaults, the stored record and the messages.
 * To add a field, give it a member here and a row there.
 *
 * The native API calls job_request_parse(). Any other protocol calls job_request_new(), sets the
 * members that it has values for, and calls job_request_finish(). Both meet the same checks. */
#pragma once

#include <jansson.h>

#include "base/codec.h"
#include "base/error.h"
#include "keys/caller.h"
#include "languages/program.h"
#include "schema/fields.h"

enum { MAX_CODE_BYTES = 1 << 20, MAX_SESSION_IDLE_MS = 86400000 };

/* The use decides which fields a request may have, and what their defaults are. */
enum request_use {
    REQUEST_EXECUTE,
    REQUEST_ANALYZE, /* Nothing runs, so the language need not be installed. */
    REQUEST_BATCH_JOB,
    REQUEST_DEFAULTS, /* A batch's defaults are checked one by one, but not against each other. */
    REQUEST_SESSION_CALL,
    REQUEST_SESSION, /* This one is a struct session_request, and the others are jobs. */
    REQUEST_USE_COUNT,
};

/* Where an asynchronous job is sent when it ends. Either may be NULL. */
struct callback {
    const char *url, *secret;
};

struct job_request {
    /* The request as it is stored, shown and fingerprinted. This is the body that the native API
     * was sent, or else an equivalent one. The members below borrow from it. */
    json_t *body;
    enum request_use use;
    struct caller caller;
    struct limits default_limits; /* These fill the limits that are left at 0. */

    struct program program;
    char sha256[SHA256_HEX_SIZE]; /* It covers the code as sent, with any BOM or fence. */
    struct bytes context;
    const char *environment; /* NULL means the service's own Python. */
    json_t *metadata;        /* This is NULL, or an object of strings, numbers and booleans. */
    struct callback callback;
    enum analysis_mode analysis;
    int64_t inline_bytes;
    size_t max_code_bytes; /* It is whole MiB, and 0 stands for MAX_CODE_BYTES. */
    bool async, refresh;

    struct strings storage; /* It owns the bytes that `body` does not have, such as decoded ones. */
};

/* Returns a request with the defaults of its use. */
struct job_request *job_request_new(enum request_use use, const struct caller *caller,
                                    const struct limits *default_limits);
/* Sets the fields that an object has under their native names. */
int job_request_read(struct job_request *request, const json_t *object, struct error *err);
/* Adds an input file. The pointer is good until the next one is added. */
struct input_file *job_request_add_file(struct job_request *request, const char *path,
                                        struct bytes content);
/* Validates the request and makes it ready to submit. A refusal names the field. Texts and bytes
 * that the caller lent to the request are copied, so they need last only until this returns. */
int job_request_finish(struct job_request *request, struct error *err);

/* Does all of that for a native body. The request keeps a reference to `body`, which must not
 * change afterwards. */
int job_request_parse(json_t *body, enum request_use use, const struct caller *caller,
                      const struct limits *default_limits, struct job_request **ret,
                      struct error *err);
/* Accepts NULL. */
void job_request_free(struct job_request *request);

static inline void job_request_release(struct job_request **request)
{
    job_request_free(*request);
}
#define auto_request __attribute__((cleanup(job_request_release)))

enum on_idle { ON_IDLE_END, ON_IDLE_PAUSE };
extern const char *const on_idle_names[]; /* The list ends with NULL. */

/* A session request is not kept, so it borrows its texts until the session has been created. */
struct session_request {
    struct caller caller;
    const char *environment;
    struct strings env;   /* Each is NAME=VALUE. */
    struct limits limits; /* Those left at 0 become the operator's defaults for sessions. */
    struct network_access network;
    json_t *metadata;
    int64_t idle_timeout_ms;
    enum on_idle on_idle;
    const char *snapshot; /* Its session's fields then stand in for those that `given` lacks. */

    const json_t *given; /* the object that session_request_read() was given, or NULL */
    /* session_request_finish() writes this native body, which asks for the same and leaves nothing
     * to a default. The texts above borrow from it afterwards. */
    json_t *body;
};

/* These match the functions of a job request. `object` may be NULL. */
struct session_request session_request_new(const struct caller *caller);
int session_request_read(struct session_request *request, const json_t *object, struct error *err);
int session_request_finish(struct session_request *request, struct error *err);
void session_request_free(struct session_request *request);
#define auto_session_request __attribute__((cleanup(session_request_free)))

/* Returns a value of the field `network` that asks for this. */
json_t *network_field_of(const struct network_access *access);

/* Returns new metadata that tells which protocol a job or a session came by. */
json_t *protocol_metadata(const char *protocol);

/* The rest works on bodies of the native API. */

/* Does fields_check(), but recognises a limit outside `limits` and the names that other products
 * use, and points to the field that was meant. */
int fields_check_body(struct fields fields, const char *const *known, struct error *err);

/* The query parameters that may go with a raw program. The list ends with NULL, and a last "*" in
 * a name matches anything. */
extern const char *program_parameters[];
/* Sets the field that one of those parameters names. A value of the wrong type stays a string, so
 * that it is refused as it would be in any other body. */
void body_set_parameter(json_t *body, const char *name, json_t *text);

/* Tells whether a job of a batch, and so the batch's `defaults`, may have this field. */
bool is_batch_job_field(const char *name);
/* Returns a job's own body laid over a batch's defaults, as a new object that shares their values.
 * Objects merge by key, and `files` by path with the job's own first. */
json_t *merge_bodies(json_t *defaults, json_t *own);
/* Returns a copy of a batch's defaults with their base64 undone, so that a thousand jobs share one
 * decoding. Its strings need not be UTF-8, so it must never be printed. */
json_t *decode_defaults(json_t *defaults);
/* Does merge_bodies() over such a copy. */
json_t *merge_decoded(json_t *defaults, json_t *decoded, json_t *own);
