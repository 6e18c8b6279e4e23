/* Asks the model about one program. Long code is sent in parts, which are retried separately and
 * share one deadline. */
#pragma once

#include <stdint.h>

#include "analysis/llm/chat.h"
#include "analysis/llm/prompt.h"

struct inquiry {
    /* The kind is FAILURE_NONE if every part was judged, or if any part was blocked. */
    struct failure failure;
    bool answered;        /* At least one part was judged, even if another failed. */
    struct answer answer; /* This is the strictest of the parts' answers. */
    struct token_count tokens;
    size_t parts;
    int64_t retry_after_us; /* The delay that the endpoint last asked for, or 0. */
};

/* The endpoint must be open. This blocks for at most `config.llm_timeout_ms`. */
void inquire(const struct subject *subject, struct inquiry *ret);
/* Asks about a harmless program, to find out whether the endpoint works. */
void inquire_as_probe(struct inquiry *ret);
