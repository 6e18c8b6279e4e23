/* Stops callers from waiting on an endpoint that keeps failing.
 *
 * A few failures in a row start a probe with a harmless program. Only its failure suspends the
 * calls, so no caller can switch the model off for others by sending code that makes it fail.
 * Probes then go on, ever more slowly, until one gets through. */
#pragma once

#include "analysis/llm/inquiry.h"

/* False while calls are suspended, and then `failure` says why. */
bool breaker_admits(struct failure *failure);
void breaker_record(const struct inquiry *inquiry);
/* Whether the last call or probe that reached for the endpoint got no verdict. */
bool breaker_sees_failure(void);
/* After endpoint_abort(), and after the last call has returned. */
void breaker_stop(void);
