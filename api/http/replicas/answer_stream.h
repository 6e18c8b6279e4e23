/* Takes apart one answer of another replica, as its bytes arrive. This is a pure function of them.
 * It reads what libmicrohttpd writes, and refuses the rest of HTTP's forms. */
#pragma once

#include "network/answers/reader.h"

/* A zeroed one is at the start of an answer. */
struct answer_stream {
    bool is_for_head; /* The request's method was HEAD. */
    enum { AT_HEAD, AT_CHUNK_SIZE, IN_CHUNK, AT_CHUNK_END, AT_LAST_LINE, IN_BODY, IN_REST } place;
    int64_t left; /* These bytes of the chunk or the body have yet to come. */
};

/* Moves what it can from `input` to `answer` and `body`. Returns 1 if that was a head, some of the
 * body or the end, 0 if it needs more, and -EPROTO. After "100 Continue", the status is still 0. */
int answer_stream_take(struct answer_stream *stream, struct buffer *input,
                       struct answer_reader *answer, struct buffer *body);

/* Whether only the end of the connection ends this answer. */
static inline bool answer_stream_takes_rest(const struct answer_stream *stream)
{
    return stream->place == IN_REST;
}
