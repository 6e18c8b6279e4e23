#pragma once

#include "schema/fields.h"
#include "sessions/sessions.h"

/* The context that a run_code body means, as {"id", "language"}. A `language` means the first
 * context, which keeps a state for each. */
int e2b_choose_context(struct session *session, struct fields body, json_t **ret,
                       struct error *err);
