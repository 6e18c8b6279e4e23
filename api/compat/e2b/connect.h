/* Connect RPC with the JSON codec. A unary call is plain JSON. In a stream, each message is framed
 * by a flag byte and a 4-byte big-endian length, and a last frame tells how the call ended. */
#pragma once

#include "api/http/server/request.h"

enum { CONNECT_KEEPALIVE_MS = 5000 };

#define CONNECT_STREAM_TYPE "application/connect+json"

/* Gives the message of a body that is one frame. This is a pure function of untrusted bytes. */
int connect_unframe(struct bytes body, struct bytes *ret, struct error *err);
/* Reads the one message with which a client opens a stream. */
int connect_read_message(struct request *request, json_t **ret, struct error *err);

/* Returns the size of the frame that starts with these bytes, or while its header is not whole yet,
 * the size of that. */
size_t connect_frame_size(struct bytes start);
/* Reads Connect-Timeout-Ms. It gives 0 for none. */
int connect_read_timeout(const struct request *request, int64_t *ret_ms, struct error *err);

/* Takes over `message`. */
void connect_add_message(struct buffer *out, json_t *message);
/* Adds a message that is JSON text already. */
void connect_add_text(struct buffer *out, struct bytes text);
/* Adds the last frame. `code` is NULL for success. */
void connect_add_end(struct buffer *out, const char *code, const char *message);

/* Answers in the form that the request expects. A stream has status 200 even for an error. */
int connect_respond_error(struct request *request, unsigned status, const char *code,
                          const char *message);
