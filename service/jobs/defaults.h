/* What the jobs of a batch share. Nothing here changes once a job has a reference to it. */
#pragma once

#include <stdatomic.h>

#include "jobs/submit_options.h"
#include "schema/request.h"

struct batch_defaults {
    _Atomic int references;
    int64_t number; /* This is the batch's number. */
    struct submit_options options;
    json_t *body;       /* These are the defaults as they were sent. */
    json_t *decoded;    /* See decode_defaults(). */
    int64_t held_bytes; /* They count in `body_budget` until the last reference goes. */
};

/* `body` is an object, of which this keeps a reference. */
struct batch_defaults *batch_defaults_create(int64_t number, const struct submit_options *options,
                                             json_t *body);
struct batch_defaults *batch_defaults_retain(struct batch_defaults *defaults);
/* Accepts NULL. */
void batch_defaults_release(struct batch_defaults *defaults);

static inline void batch_defaults_release_at(struct batch_defaults **defaults)
{
    batch_defaults_release(*defaults);
}
#define auto_defaults __attribute__((cleanup(batch_defaults_release_at)))

/* Makes the request of one job. It borrows the defaults' bytes rather than copying them. */
int batch_defaults_parse(const struct batch_defaults *defaults, json_t *own,
                         struct job_request **ret, struct error *err);
