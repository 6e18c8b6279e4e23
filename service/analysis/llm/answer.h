/* Extracts the verdict from a model's reply. It may stand anywhere in the text, but its fields are
 * validated strictly. */
#pragma once

#include "analysis/findings.h"
#include "analysis/llm/failure.h"
#include "base/buffer.h"

struct answer {
    enum level level;
    enum action action;
    double confidence;
    const char *category; /* This is one of `category_names`, or NULL. */
    char reason[400];
    char quote[120]; /* The model says that it copied this from the code. It may be empty. */
};

/* `message` is what the model was asked, and `secret`, if not NULL, is kept out of the results. */
bool answer_parse(struct bytes content, const char *message, const char *secret, struct answer *ret,
                  struct failure *failure);

bool answer_is_stricter(const struct answer *answer, const struct answer *other);

/* Copies text from the endpoint as one line of whole characters, with `secret` hidden. */
void copy_untrusted_text(char *out, size_t size, struct bytes text, const char *secret);
