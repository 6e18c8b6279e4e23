/* Sends one request to a caller's URL, signed as the Standard Webhooks specification says. The
 * service makes it itself, so the URL is held to --allow-callback and its address is checked. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

/* Checks --allow-callback. Call it after gateway_start(). */
int webhook_start(struct error *err);
void webhook_stop(void);

/* These two name `field` in a refusal. The first looks up no name, so it is quick. */
int webhook_check_url(const char *url, const char *field, struct error *err);
int webhook_check_secret(const char *secret, const char *field, struct error *err);

struct webhook {
    const char *url;
    const char *secret; /* This may be NULL. */
    const char *id;     /* It is the same for every attempt, so that a receiver can drop repeats. */
    struct bytes body;  /* This is JSON. */
    int cancel_fd;      /* The request is given up when this becomes readable. */
    const char *method; /* NULL means POST. */
    int64_t timeout_ms; /* 0 means 20 seconds. */
};

struct webhook_reply {
    long status;
    int64_t retry_after_ms; /* This is 0 if the receiver did not say. */
};

/* Succeeds on any HTTP answer. Redirects are not followed. */
int webhook_send(const struct webhook *webhook, struct webhook_reply *ret, struct error *err);
