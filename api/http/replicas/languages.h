/* Replicas may have different languages, and only one that has a language can validate its jobs. */
#pragma once

#include "api/http/server/request.h"

/* Takes the refusal of a body of /execute or /batch. If it is about a language, and another replica
 * has all that the body names, it becomes -EREMOTE and the request goes there. */
int pass_on_for_language(struct request *request, const json_t *body, int refusal,
                         struct error *err);
