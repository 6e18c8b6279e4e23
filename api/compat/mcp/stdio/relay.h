/* Carries messages to the service's /mcp, many at once, and prints its responses. It adds what the
 * HTTP transport asks for and stdio has not: the headers, and closing a request to cancel it. */
#pragma once

#include <jansson.h>

#include "api/compat/mcp/stdio/upstream.h"
#include "base/ids.h"

struct relay {
    const struct upstream *upstream;
    CURLM *multi;
    struct errand *errands; /* the messages on their way */
    char client[ID_SIZE];   /* see cancellations.h */
    char *version;          /* what `initialize` agreed on, or NULL */
    bool is_unheard;        /* standard output is closed */
};

void relay_init(struct relay *relay, const struct upstream *upstream);
void relay_free(struct relay *relay);

/* One line of the client's. */
void relay_send(struct relay *relay, struct bytes line);
/* Does what can be done without waiting. To wait, poll `multi`. */
void relay_advance(struct relay *relay);
/* Cancels every request, and takes a moment at most to tell the service. */
void relay_cancel_all(struct relay *relay);
/* Takes over a response. */
void relay_print(struct relay *relay, json_t *response);
