/* HTTP to `config.llm_url`. A caller drives its own transfers, on a line that it borrows from a
 * pool; connections stay with the line, and so are reused without being shared between threads. */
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
/* Sleeps until the deadline. False if it was cut short by endpoint_abort(). */
bool endpoint_pause(int64_t deadline);
/* After every line is back. */
void endpoint_close(void);

struct line;

struct transfer {
    struct buffer request;
    /* Once line_await() has returned it: */
    struct failure failure; /* FAILURE_NONE if there is an HTTP answer */
    long status;
    struct buffer body;
    int64_t retry_after_us; /* or 0 */

    void *handle; /* libcurl's, while it is under way */
};

struct line *line_borrow(void);
/* After every transfer on it is cleared. */
void line_return(struct line *line);

/* Starts to post the transfer's request. The transfer must stay where it is. */
void line_send(struct line *line, struct transfer *transfer);
/* A transfer that has ended; NULL at the deadline or after endpoint_abort(). */
struct transfer *line_await(struct line *line, int64_t deadline);
/* Gives the transfer up if it is under way, and leaves it zeroed. */
void line_clear(struct line *line, struct transfer *transfer);
