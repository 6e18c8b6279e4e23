/* The chat-completions protocol, as its many servers speak it. Pure functions. */
#pragma once

#include "analysis/llm/answer.h"

/* What some endpoints need, as their replies show. A set of them is an `unsigned`. */
enum quirk {
    QUIRK_NO_JSON_MODE = 1 << 0,
    QUIRK_COMPLETION_TOKENS = 1 << 1,
    QUIRK_NO_TEMPERATURE = 1 << 2,
    /* Without a schema, llama.cpp does not hold a model to JSON. Vendors refuse the field. */
    QUIRK_SCHEMA = 1 << 3,
};

struct question {
    const char *model, *message;
    int answer_tokens;
    unsigned quirks;
    const char *secret; /* the key, or NULL: no result holds it */
};

struct token_count {
    long long prompt, completion; /* 0 if the endpoint does not say */
};

struct chat_reply {
    struct failure failure; /* FAILURE_NONE if there is an answer */
    struct answer answer;
    struct token_count tokens;
    unsigned wanted_quirks; /* those that the question lacked */
};

void chat_write_request(const struct question *question, struct buffer *out);
void chat_read_reply(const struct question *question, long status, struct bytes body,
                     struct chat_reply *ret);
