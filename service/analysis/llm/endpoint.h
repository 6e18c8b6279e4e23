/* Sends HTTP requests to `config.llm_url`. Each caller borrows a client from a pool and drives its
 * own transfers. Connections stay with the client, so they are reused but never shared between
 * threads. */
#pragma once

#include <stdint.h>

#include "analysis/llm/failure.h"
#include "base/buffer.h"
#include "base/error.h"

/* Checks the URL and the key. It sends nothing. */
int endpoint_open(struct error *err);
bool endpoint_is_loopback(void);
/* Ends every wait, now and from now on. */
void endpoint_abort(void);
bool endpoint_is_aborted(void);
/* Sleeps until the deadline. Returns false if endpoint_abort() cut the sleep short. */
bool endpoint_pause(int64_t deadline);
/* Call this after every client has been returned. */
void endpoint_close(void);

struct http_client;

struct transfer {
    struct buffer request;
    /* The next four are set once http_client_await() has returned the transfer. */
    struct failure failure; /* The kind is FAILURE_NONE if an HTTP response arrived. */
    long status;
    struct buffer body;
    int64_t retry_after_us; /* This is 0 if the endpoint asked for no delay. */

    void *handle; /* This is libcurl's handle while the transfer is under way. */
};

struct http_client *http_client_borrow(void);
/* Call this after every transfer of the client has been cleared. */
void http_client_return(struct http_client *client);

/* Starts to post the transfer's request. The transfer must not move in memory meanwhile. */
void http_client_send(struct http_client *client, struct transfer *transfer);
/* Returns a transfer that has ended, or NULL at the deadline or after endpoint_abort(). */
struct transfer *http_client_await(struct http_client *client, int64_t deadline);
/* Cancels the transfer if it is under way, and leaves it zeroed. */
void http_client_clear(struct http_client *client, struct transfer *transfer);
