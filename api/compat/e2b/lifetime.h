/* How long a sandbox runs, and what becomes of it then. */
#pragma once

#include "schema/fields.h"
#include "sessions/sessions.h"

/* Reads `timeout`, which is in seconds. */
int e2b_read_timeout(struct fields fields, int64_t *ret_ms, struct error *err);
/* Reads `pausedRetentionSeconds`. Null is for ever, and the default is as long as the service
 * allows. */
int e2b_read_retention(struct fields fields, int64_t *ret_ms, struct error *err);
/* Reads those, and the rest of what a new sandbox's body says of its life. */
int e2b_read_lifetime(struct fields fields, struct lifetime *ret, struct error *err);
void e2b_describe_lifetime(const struct session_info *info, json_t *sandbox);
