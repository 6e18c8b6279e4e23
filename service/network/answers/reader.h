/* Reads an HTTP/1 answer from a server that cannot be trusted. The parsing is done by a confined
 * process, which starts with the first answer: see parser.c. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/strings.h"

struct answer_reader {
    int link;               /* It is readable when answer_reader_advance() has something. */
    int status;             /* It is 0 until the head has come, and then 101 or 200 to 599. */
    struct strings headers; /* These are well formed, as in http_headers.h. */
    int64_t body_size;      /* It is negative unless the head has a Content-Length. */
    bool has_ended;
};

/* From here on the caller may write to `server`, which is non-blocking, but must not read it. It
 * does not know the request's method, so for HEAD, read no further than the head. */
int answer_reader_open(struct answer_reader *reader, int server, struct error *err);
void answer_reader_close(struct answer_reader *reader);

/* Takes the head, a piece to add to `body`, or the end. The body of a 101 is all that the server
 * sends after it. Returns -EAGAIN if nothing has come. A broken answer is ERROR_CONFLICT, with a
 * message that never quotes it. */
int answer_reader_advance(struct answer_reader *reader, struct buffer *body, struct error *err);

/* Ends the parser, if it was ever started. Call it after the last reader has closed. */
void answer_parser_stop(void);
