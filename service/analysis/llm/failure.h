/* Why the model gave no verdict. */
#pragma once

#include <stdbool.h>

enum failure_kind {
    FAILURE_NONE,
    /* The endpoint is at fault, so these would happen with any code. */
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
    bool is_transient; /* The same request may succeed a little later. */
    /* This text is Cordon's own, so it is safe to log and to show to any caller. */
    char cause[FAILURE_TEXT_SIZE];
    /* This is what the endpoint said, if anything, without the key. It may quote the code. */
    char detail[FAILURE_TEXT_SIZE];
};

/* Overwrites all of `failure`. It always returns false, so that a caller can return its result. */
bool failure_set(struct failure *failure, enum failure_kind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

static inline bool failure_is_of_endpoint(const struct failure *failure)
{
    return failure->kind >= FAILURE_TIMEOUT && failure->kind <= FAILURE_STATUS;
}

/* Returns the cause and the detail as one sentence, which the caller frees. */
char *failure_describe(const struct failure *failure);
