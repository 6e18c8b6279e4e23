/* A run in a fresh sandbox, for a protocol that answers once and cannot flag truncated output. */
#pragma once

#include "api/http/request.h"
#include "jobs/jobs.h"

struct one_shot {
    struct job *job;
    json_t *view; /* of the ended job, without file contents */
};

void one_shot_free(struct one_shot *run);
#define auto_one_shot __attribute__((cleanup(one_shot_free)))

/* Runs `body`, an /execute body that this adds to, with as much output as the operator allows.
 * `protocol` goes into the job's metadata. A `paced` run is scheduled and buffered like a batch's.
 */
int one_shot_run(struct request *request, const char *protocol, json_t *body, bool paced,
                 struct one_shot *ret, struct error *err);
