/* How a route answers. Nothing is sent until the handler returns, and if it fails, what it set is
 * dropped. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/strings.h"

struct request;

enum piece_result {
    PIECE_MORE,
    PIECE_LAST,
    /* What it follows has moved before it said anything of it. The request is located and answered
     * again, and the body of that answer goes on from here. */
    PIECE_MOVED,
};

/* Appends the next piece of a streamed answer to `out`, which is sent at once; the headers go with
 * the first. It must block while it has nothing to add, for as long as it likes: adding nothing
 * only has it called again, unless the client has hung up. Returns an enum piece_result, or a
 * negative errno to cut the connection. Its state belongs in request_attach(). */
typedef int piece_source(struct request *request, struct buffer *out, struct error *err);

/* These return 0, for a handler to return. A `media_type` must outlive the request. */
int respond_empty(struct request *request, unsigned status);
/* Takes over `value`. */
int respond_json(struct request *request, unsigned status, json_t *value);
/* Takes over the contents of `content`. */
int respond_buffer(struct request *request, unsigned status, const char *media_type,
                   struct buffer *content);
/* `content` must outlive the request, as an asset does. */
int respond_bytes(struct request *request, unsigned status, const char *media_type,
                  struct bytes content);
/* Takes over `fd`, which must be a regular file. */
int respond_file(struct request *request, const char *media_type, int fd, int64_t offset,
                 int64_t size);
int respond_stream(struct request *request, unsigned status, const char *media_type,
                   piece_source *source);

/* This is respond_file() for what a program or a user made. A browser saves it, or shows it in
 * <img>, but never runs it or renders it as a page. */
int respond_download(struct request *request, const char *path, const char *media_type, int fd,
                     int64_t offset, int64_t size);

/* Adds a header. Cache-Control is "no-store" unless it is set here. */
void respond_header(struct request *request, const char *name, const char *value);

unsigned http_status_of(enum error_kind kind);
/* Returns the name that clients see, such as "invalid_request". */
const char *problem_code_of(enum error_kind kind);

/* Routes do not use the rest. */

enum answer_kind { ANSWER_BYTES, ANSWER_FILE, ANSWER_STREAM };

struct answer {
    enum answer_kind kind;
    unsigned status; /* It is 0 until there is an answer. */
    const char *media_type;
    struct strings headers; /* Names and values alternate. */
    struct buffer owned;
    struct bytes unsent; /* The content, or what is left of a stream's piece. */
    struct {
        int fd;
        int64_t offset, size;
    } file;
    int64_t stream_size;  /* It is SIZE_UNKNOWN, unless a relay knows it. */
    bool is_relayed;      /* It is another server's, and gets none of our usual headers. */
    piece_source *source; /* It is NULL after the last piece. */
};

void answer_clear(struct answer *answer);
