/* One kept-alive connection to a running service, with the key from CORDON_API_KEY. */
#pragma once

#include <jansson.h>

#include "base/error.h"

struct remote;

/* On the main thread; afterwards one thread at a time may use it. */
struct remote *remote_open(const char *url);
void remote_close(struct remote *remote);

/* `body` may be NULL. Any answer but a 2xx with JSON is a failure. */
int remote_call(struct remote *remote, const char *method, const char *path, const json_t *body,
                json_t **ret, struct error *err);
