/* A denial is something that the sandbox refused, with a hint on what to do instead. */
#pragma once

#include "exec/outcome.h"
#include "sandbox/protocol.h"

/* Counts a denial, which is untrusted, `count` times in `denials`. Returns its entry
 * if that is new. Returns NULL if it is known, a runtime's own probing, malformed, or one too
 * many. */
struct counted_denial *denials_add(struct denials *denials, const struct denial *denial,
                                   int64_t count, const struct limits *limits);
