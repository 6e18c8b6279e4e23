/* The verdict in what a model wrote: found leniently, validated strictly. Pure functions. */
#pragma once

#include "analysis/findings.h"
#include "analysis/llm/failure.h"
#include "base/buffer.h"

struct answer {
    enum level level;
    enum action action;
    double confidence;
    const char *category; /* one of `category_names`, or NULL */
    char reason[400];
    char quote[120]; /* what the model says it copied from the code; or empty */
};

/* `message` is what the model was asked, and `secret`, if not NULL, is kept out of the results. */
bool answer_parse(struct bytes content, const char *message, const char *secret, struct answer *ret,
                  struct failure *failure);

bool answer_is_stricter(const struct answer *answer, const struct answer *other);

/* Copies an endpoint's words as one line of whole characters, with `secret` blanked. */
void copy_foreign_text(char *out, size_t size, struct bytes text, const char *secret);
