/* Builds the model's prompt. The code is placed between marker lines with a random tag, so that it
 * cannot pose as instructions. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/strings.h"

struct source {
    const char *path; /* This is NULL for the request's `code`. */
    const char *language;
    struct bytes text;
};

/* What is to be judged. */
struct subject {
    struct bytes context;
    const struct source *sources;
    size_t source_count;
    struct bytes network; /* This lists what the code may reach, and is empty if that is nothing. */
};

enum { PROMPT_MAX_PARTS = 64, PROMPT_MIN_ROOM = 512 };

/* The system message. It never varies, so endpoints can cache it. */
extern const char prompt_instructions[];
/* Returns the JSON Schema of the answer that the instructions ask for. */
json_t *prompt_answer_schema(void);

/* Returns how many bytes of code usually fit in a prompt of that many tokens. */
size_t prompt_room(int tokens);
/* Returns how many tokens the whole prompt with this message usually takes. */
int prompt_estimate_tokens(const char *message);

/* Adds user messages of about `room` bytes, at least PROMPT_MIN_ROOM, that together hold every
 * byte of every source. False if that takes more than PROMPT_MAX_PARTS. */
bool prompt_split(const struct subject *subject, size_t room, struct strings *messages);

/* Whether an endpoint that counted `prompt_tokens` seems to have dropped some of `message`. */
bool prompt_was_cut(const char *message, long long prompt_tokens);
