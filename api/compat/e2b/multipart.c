#include "api/compat/e2b/multipart.h"

#include <microhttpd.h>

#include "base/alloc.h"
#include "base/cleanup.h"

enum { PARSER_BUFFER_BYTES = 64 << 10 };

struct multipart {
    struct MHD_PostProcessor *parser; /* It is NULL once the body has ended. */
    struct multipart_reader reader;
    char *filename;    /* The current part's, as sent. It is NULL before the first. */
    bool has_content;  /* Some of the current part has been read. */
    struct error *err; /* It is set only while the parser runs. */
    int result;
};

char *multipart_unescape(const char *filename)
{
    static const struct {
        const char *escaped, *plain;
    } escapes[] = {{"%22", "\""}, {"%0A", "\n"}, {"%0D", "\r"}, {"%09", "\t"}, {"\\\\", "\\"}};
    struct buffer name = {0};
    while (*filename) {
        size_t i = 0;
        while (i < COUNT_OF(escapes) &&
               strncmp(filename, escapes[i].escaped, strlen(escapes[i].escaped)) != 0)
            i++;
        bool is_escape = i < COUNT_OF(escapes);
        buffer_add(&name, is_escape ? escapes[i].plain : filename, 1);
        filename += is_escape ? strlen(escapes[i].escaped) : 1;
    }
    return buffer_take(&name);
}

/* The parser does not announce a new part, so it is known by a piece at offset 0. An empty piece
 * may come before the first bytes of the same part. */
static int take_piece(struct multipart *multipart, const char *filename, uint64_t offset,
                      struct bytes piece)
{
    const struct multipart_reader *reader = &multipart->reader;
    if (!offset && (!multipart->filename || multipart->has_content ||
                    strcmp(multipart->filename, filename) != 0)) {
        free(multipart->filename);
        multipart->filename = xstrdup(filename);
        multipart->has_content = false;
        auto_free char *plain = multipart_unescape(filename);
        int r = reader->begin_file(reader->context, plain, multipart->err);
        if (r < 0)
            return r;
    }
    multipart->has_content |= piece.size > 0;
    return piece.size ? reader->add_content(reader->context, piece, multipart->err) : 0;
}

/* The parser decodes nothing, and a file under another name would be lost without a word. */
static int check_part(bool is_named_file, const char *encoding, struct error *err)
{
    if (!is_named_file)
        return refuse_field(err, "file", "every part that holds a file must have this name");
    encoding = encoding ? encoding + strspn(encoding, " \t") : "binary";
    if (strcasecmp(encoding, "binary") != 0 && strcasecmp(encoding, "8bit") != 0 &&
        strcasecmp(encoding, "7bit") != 0)
        return refuse_field(err, "Content-Transfer-Encoding",
                            "%s is not supported; send the file as it is", encoding);
    return 0;
}

static enum MHD_Result on_piece(void *context, enum MHD_ValueKind kind, const char *name,
                                const char *filename, const char *media_type, const char *encoding,
                                const char *data, uint64_t offset, size_t size)
{
    (void)kind;
    (void)media_type;
    struct multipart *multipart = context;
    bool is_file = name && !strcmp(name, "file");
    if (multipart->err && multipart->result >= 0 && (is_file || filename))
        multipart->result = check_part(is_file, encoding, multipart->err);
    if (multipart->err && multipart->result >= 0 && is_file)
        multipart->result =
            take_piece(multipart, filename ? filename : "", offset, (struct bytes){data, size});
    return multipart->result < 0 ? MHD_NO : MHD_YES;
}

static int refuse_malformed(struct error *err)
{
    return refuse(err, ERROR_INVALID_REQUEST,
                  "The body must be whole multipart/form-data, with a part named \"file\" for each "
                  "file, or else the file itself as application/octet-stream");
}

int multipart_open(struct request *request, struct multipart_reader reader, struct multipart **ret,
                   struct error *err)
{
    static const char wanted[] = MHD_HTTP_POST_ENCODING_MULTIPART_FORMDATA;
    const char *type = request_header(request, "Content-Type");
    auto_free struct multipart *multipart = NEW(struct multipart);
    multipart->reader = reader;
    if (type && !strncasecmp(type, wanted, strlen(wanted)))
        multipart->parser =
            MHD_create_post_processor(request->transport, PARSER_BUFFER_BYTES, on_piece, multipart);
    if (!multipart->parser)
        return refuse_malformed(err);
    *ret = TAKE(multipart);
    return 0;
}

int multipart_add(struct multipart *multipart, struct bytes piece, struct error *err)
{
    multipart->err = err;
    enum MHD_Result parsed = MHD_post_process(multipart->parser, piece.data, piece.size);
    multipart->err = NULL;
    if (multipart->result < 0)
        return multipart->result;
    return parsed == MHD_YES ? 0 : refuse_malformed(err);
}

int multipart_finish(struct multipart *multipart, struct error *err)
{
    bool is_whole = MHD_destroy_post_processor(TAKE(multipart->parser)) == MHD_YES;
    return is_whole && multipart->filename ? 0 : refuse_malformed(err);
}

void multipart_free(struct multipart *multipart)
{
    if (!multipart)
        return;
    if (multipart->parser)
        (void)MHD_destroy_post_processor(multipart->parser);
    free(multipart->filename);
    free(multipart);
}
