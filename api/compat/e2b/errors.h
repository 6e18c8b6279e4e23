/* E2B is three servers behind one URL, each with errors of its own form. A route that is not
 * served is "not supported" in all of them, since clients take a 404 for a missing sandbox or file.
 */
#pragma once

#include "api/http/routing/route.h"

/* The first manages the life cycle of sandboxes. */
extern const struct protocol e2b_api_protocol;
/* The second is plain HTTP to a sandbox, for health, code and contexts, and the contents of files.
 */
extern const struct protocol e2b_sandbox_protocol, e2b_files_protocol;
/* The third is Connect RPC to a sandbox. */
extern const struct protocol e2b_filesystem_protocol, e2b_process_protocol;

/* Clients look for these very words, to tell an ended sandbox from an unreachable one. */
#define E2B_SANDBOX_GONE "The sandbox was not found"
#define E2B_SANDBOX_PAUSED E2B_SANDBOX_GONE " running: it is paused, and connect resumes it"

/* Refuses a feature that E2B has and Cordon lacks. */
int e2b_refuse_feature(struct error *err, const char *field, const char *feature);
