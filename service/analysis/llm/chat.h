/* Writes requests and reads replies of the chat-completions protocol, allowing for the ways in
 * which its servers differ. It does no I/O. */
#pragma once

#include "analysis/llm/answer.h"

/* Changes to the request that some endpoints need, as their replies reveal. They combine as
 * bits. */
enum quirk {
    QUIRK_NO_JSON_MODE = 1 << 0,
    QUIRK_COMPLETION_TOKENS = 1 << 1,
    QUIRK_NO_TEMPERATURE = 1 << 2,
    /* llama.cpp, Ollama and LM Studio hold a model to the answer's form only if they get its
     * schema. Some vendors refuse one, and so does a local proxy in front of them. */
    QUIRK_SCHEMA = 1 << 3,
    QUIRK_NO_SCHEMA = 1 << 4,
};

struct question {
    const char *model, *message;
    int answer_tokens;
    unsigned quirks;
    const char *secret; /* The API key, which is kept out of every result, or NULL. */
};

struct token_count {
    long long prompt, completion; /* These are 0 if the endpoint does not report them. */
};

struct chat_reply {
    struct failure failure; /* The kind is FAILURE_NONE if there is an answer. */
    struct answer answer;
    struct token_count tokens;
    unsigned wanted_quirks;   /* The quirks that the endpoint needs and the question lacked. */
    bool was_still_reasoning; /* The model used up the answer's tokens before it had answered. */
    bool context_ran_out;     /* The context that all of the endpoint's requests share was full. */
};

void chat_write_request(const struct question *question, struct buffer *out);
void chat_read_reply(const struct question *question, long status, struct bytes body,
                     struct chat_reply *ret);
