/* Why the model gave no verdict. */
#pragma once

#include <stdbool.h>

enum failure_kind {
    FAILURE_NONE,
    /* The endpoint's state: these would meet any code. */
    FAILURE_TIMEOUT,
    FAILURE_CONNECTION,
    FAILURE_CREDENTIALS,
    FAILURE_QUOTA,
    FAILURE_STATUS,
    /* These may be due to the code that was sent. */
    FAILURE_REJECTED,
    FAILURE_TOO_LONG,
    FAILURE_REPLY,
    /* The service did not wait for an answer. */
    FAILURE_SUSPENDED,
    FAILURE_ABORTED,
};
extern const char *const failure_kind_names[]; /* NULL-ended */

enum { FAILURE_TEXT_SIZE = 300 };

struct failure {
    enum failure_kind kind;
    bool passing; /* the same request may succeed a little later */
    /* In our own words, so it can be logged and shown to any caller. */
    char cause[FAILURE_TEXT_SIZE];
    /* What the endpoint said, without the key; or empty. It can quote the code. */
    char detail[FAILURE_TEXT_SIZE];
};

/* Replaces the whole of `failure`. Returns false, for its caller to return. */
bool failure_set(struct failure *failure, enum failure_kind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

static inline bool failure_is_endpoints(const struct failure *failure)
{
    return failure->kind >= FAILURE_TIMEOUT && failure->kind <= FAILURE_STATUS;
}

/* Cause and detail as one sentence, to free(). */
char *failure_describe(const struct failure *failure);
