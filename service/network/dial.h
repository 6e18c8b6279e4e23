/* Makes every connection that leaves the host on a program's behalf. */
#pragma once

#include <curl/curl.h>

#include "network/addresses.h"

struct dialer {
    struct address_policy addresses;
    const char *proxy, *no_proxy; /* They are as in the variables, and may be empty. */
};

/* Fills in the proxy from https_proxy and no_proxy, in either case. */
void dialer_read_proxy(struct dialer *dialer);

/* Returns a connected, non-blocking TCP socket, or fails as address_check() does, or with the
 * reason why the host cannot be reached. It gives up with -ECANCELED once `cancel_fd` is readable,
 * which may be -1. */
int dial(const struct dialer *dialer, const char *host, int port, int cancel_fd, struct error *err);

/* Has a curl handle get each of its connections from `connect`, which returns a socket or -1. The
 * handle then resolves no name and uses no proxy of its own. */
struct socket_source {
    int (*connect)(void *context);
    void *context;
};
void dial_instead_of_curl(CURL *easy, const struct socket_source *source);

/* Adds `easy` to `multi` and performs it. It ends with CURLE_ABORTED_BY_CALLBACK once `cancel_fd`
 * is readable, or when `on_idle` returns false. That may be NULL, and is called whenever a transfer
 * has stood still for IDLE_MS. The caller removes the handle. */
enum { IDLE_MS = 100 };
CURLcode perform_until_cancelled(CURLM *multi, CURL *easy, int cancel_fd,
                                 bool (*on_idle)(void *context), void *context);
