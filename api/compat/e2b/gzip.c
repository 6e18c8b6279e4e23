#include "api/compat/e2b/gzip.h"

#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/alloc.h"

enum { GZIP_FORMAT = 16 + MAX_WBITS };

struct gzip {
    z_stream stream;
    gzip_writer *write;
    void *context;
    bool is_whole;
    unsigned char out[64 << 10];
};

struct gzip *gzip_new(gzip_writer *write, void *context)
{
    struct gzip *gzip = NEW(struct gzip);
    gzip->write = write;
    gzip->context = context;
    (void)inflateInit2(&gzip->stream, GZIP_FORMAT); /* If this fails, so does inflate(). */
    return gzip;
}

static int refuse_damaged(const char *cause, struct error *err)
{
    return refuse_field(err, "Content-Encoding", "the body is not whole gzip data (%s)", cause);
}

int gzip_add(struct gzip *gzip, struct bytes piece, struct error *err)
{
    z_stream *stream = &gzip->stream;
    stream->next_in = (const unsigned char *)piece.data;
    stream->avail_in = (unsigned)piece.size;
    for (bool has_more = false; stream->avail_in || has_more;) {
        if (gzip->is_whole) /* Several members may follow each other. */
            (void)inflateReset(stream);
        stream->next_out = gzip->out;
        stream->avail_out = sizeof gzip->out;
        int status = inflate(stream, Z_NO_FLUSH);
        if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
            return refuse_damaged(stream->msg ? stream->msg : zError(status), err);
        gzip->is_whole = status == Z_STREAM_END;
        has_more = !gzip->is_whole && !stream->avail_out;
        struct bytes out = {(const char *)gzip->out, sizeof gzip->out - stream->avail_out};
        int r = out.size ? gzip->write(gzip->context, out, err) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

int gzip_finish(const struct gzip *gzip, struct error *err)
{
    return gzip->is_whole ? 0 : refuse_damaged("it ends too soon", err);
}

void gzip_free(struct gzip *gzip)
{
    if (gzip)
        (void)inflateEnd(&gzip->stream);
    free(gzip);
}
