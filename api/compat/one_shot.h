/* A run in a fresh sandbox, for a protocol that answers once and cannot flag truncated output. */
#pragma once

#include "api/http/server/request.h"
#include "jobs/result.h"

struct one_shot {
    struct job *job;
    struct job_result result;
};

void one_shot_free(struct one_shot *run);
#define auto_one_shot __attribute__((cleanup(one_shot_free)))

/* Returns a request to fill, with as much output as the operator allows. `protocol` goes into the
 * job's metadata. */
struct job_request *one_shot_request(const struct request *request, const char *protocol);

/* Reads the required field "language", whose names for a protocol are in the languages' files.
 * `own` is one more name to accept, or NULL. That name gives the default language. */
int one_shot_read_language(struct fields sent, const char *protocol, const char *own,
                           const struct language **ret, struct error *err);

/* Takes over a request that was finished, and runs it. A bulk run is scheduled like a batch's.
 */
int one_shot_run(struct request *request, struct job_request *asked, bool is_bulk,
                 struct one_shot *ret, struct error *err);
