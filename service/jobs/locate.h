/* Which replica must answer a request about a job. Each function returns 1 with another replica
 * that runs the job, or 0 if this one does, if none does, or without a shared database. */
#pragma once

#include <jansson.h>

#include "base/error.h"

struct peer;

int jobs_locate(const char *id, struct peer *ret, struct error *err);
/* The same for the job that an owner submitted with this idempotency key. */
int jobs_locate_key(const char *owner, const char *idempotency_key, struct peer *ret,
                    struct error *err);
/* Returns 1 with another replica that has every language that the keys of `names` name. */
int jobs_locate_languages(const json_t *names, struct peer *ret, struct error *err);
/* Adds to those keys the language that a protocol such as "dify" calls `name`. */
void language_names_add(json_t *names, const char *protocol, const char *name);
/* Returns 1 with the replica that has the most languages, of those with all of this one's and more.
 */
int jobs_locate_more_languages(struct peer *ret, struct error *err);
