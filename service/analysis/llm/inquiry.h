/* Having the model judge one subject: its parts, their retries, and one deadline for them all. */
#pragma once

#include <stdint.h>

#include "analysis/llm/chat.h"
#include "analysis/llm/prompt.h"

struct inquiry {
    struct failure failure; /* FAILURE_NONE if every part was judged, or one was blocked */
    bool answered;          /* some part was, even if another failed */
    struct answer answer;   /* the strictest */
    struct token_count tokens;
    size_t parts;
    int64_t retry_after_us; /* what the endpoint last asked for, or 0 */
};

/* Between endpoint_open() and endpoint_close(). Blocks for at most `config.llm_timeout_ms`. */
void inquire(const struct subject *subject, struct inquiry *ret);
/* The same, for a harmless program. */
void inquire_as_probe(struct inquiry *ret);
