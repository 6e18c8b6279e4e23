/* What the jobs of a batch share. Nothing here changes once a job has a reference to it. */
#pragma once

#include <stdatomic.h>

#include "jobs/terms.h"
#include "schema/request.h"

struct batch_defaults {
    _Atomic int references;
    int64_t number; /* the batch's */
    struct terms terms;
    json_t *body;       /* as sent */
    json_t *decoded;    /* the same with base64 undone, once for all jobs; not for printing */
    int64_t held_bytes; /* of `body_budget`, until the last reference goes */
};

/* `body` is an object, of which this keeps a reference. */
struct batch_defaults *batch_defaults_create(int64_t number, const struct terms *terms,
                                             json_t *body);
struct batch_defaults *batch_defaults_retain(struct batch_defaults *defaults);
/* NULL is fine. */
void batch_defaults_release(struct batch_defaults *defaults);

static inline void batch_defaults_release_at(struct batch_defaults **defaults)
{
    batch_defaults_release(*defaults);
}
#define auto_defaults __attribute__((cleanup(batch_defaults_release_at)))

/* The request of one job. It borrows the defaults' bytes rather than copying them. */
int batch_defaults_parse(const struct batch_defaults *defaults, json_t *own,
                         struct job_request **ret, struct error *err);

/* A job's own body over the defaults, as a new object that shares their values. `limits`, `env` and
 * `metadata` merge by key and `files` by path, a job's own files first. */
json_t *merge_bodies(json_t *defaults, json_t *own);
