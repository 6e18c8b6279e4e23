/* The service words its advice for the native API: "Raise limits.memory_mb", "send it in `files`".
 * Callers of another protocol cannot send those fields. So each protocol says what its callers can
 * do about each topic, and that takes the place of the clause that names the field. */
#pragma once

#include "base/buffer.h"
#include "base/limits.h"

enum advice_topic {
    ADVICE_HOSTS,       /* how to ask for a host that the operator allows */
    ADVICE_NETWORK_OFF, /* how the caller has turned off pip and npm */
    ADVICE_INPUT,       /* how to get data in without a network */
    ADVICE_OUTPUT,      /* where to write a file */
    ADVICE_PACKAGES,    /* how to get a package without pip */
    ADVICE_SESSIONS,    /* how to make room for another session */
    ADVICE_TOPIC_COUNT,
};

/* Each text is whole sentences. Where one is NULL, the caller is told what the operator can do, or
 * nothing. ADVICE_NATIVE keeps the service's words, for a protocol that has that field. */
struct advice {
    const char *limits[LIMIT_COUNT]; /* how to get more */
    const char *topics[ADVICE_TOPIC_COUNT];
    /* The words that go before the name of an environment, as in "To import x, WORDS "name"". It is
     * NULL if the caller cannot choose one. */
    const char *environment;
};
#define ADVICE_NATIVE ""

/* Appends a message of the service, reworded. It must not be a program's own text. */
void advice_reword(struct buffer *out, const char *message, const struct advice *advice);
