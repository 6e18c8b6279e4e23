/* The contents of files, over plain HTTP. Uploads go straight into the sandbox. */
#include "sessions/files.h"

#include <ctype.h>
#include <linux/limits.h>
#include <microhttpd.h>

#include "api/compat/e2b/entries.h"
#include "api/compat/e2b/errors.h"
#include "api/compat/e2b/gzip.h"
#include "api/compat/e2b/multipart.h"
#include "api/compat/e2b/paths.h"
#include "api/compat/e2b/tokens.h"
#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"

enum { MAX_FILES = 10000 };

static int get_file(struct request *request, struct error *err)
{
    auto_free char *path = NULL;
    int r = e2b_read_path(e2b_directory(request->state), (struct fields){request->query}, "path",
                          &path, err);
    if (r < 0)
        return r;
    int64_t size = 0;
    int fd = session_open_file(request->state, path, &size, err);
    if (fd < 0)
        return e2b_file_result(fd, err);
    return respond_download(request, path, "application/octet-stream", fd, 0, size);
}

struct writing {
    struct request *request;
    struct session *session;
    struct multipart *multipart; /* It is NULL if the body is the file itself. */
    struct gzip *gzip;           /* It is NULL unless that is compressed. */
    json_t *attributes;          /* Every file of the request gets these. */
    struct upload *upload;       /* The file that is being written, or NULL. */
    json_t *written;
};

static void release_writing(void *state)
{
    struct writing *writing = state;
    multipart_free(writing->multipart);
    gzip_free(writing->gzip);
    json_decref(writing->attributes);
    upload_free(writing->upload);
    json_decref(writing->written);
    session_release(writing->session);
    free(writing);
}

static int finish_file(struct writing *writing, struct error *err)
{
    struct stat status;
    int r = writing->upload ? upload_finish(writing->upload, &status, err) : 0;
    upload_free(TAKE(writing->upload));
    return r;
}

/* The `path` parameter names a single file. Several are named by their parts. */
static int choose_path(const struct writing *writing, const char *filename, char **ret,
                       struct error *err)
{
    const char *named = request_parameter(writing->request, "path");
    size_t earlier = json_array_size(writing->written);
    if (named && earlier)
        return refuse_field(err, "path", "names one file, and the body has several");
    if (earlier == MAX_FILES)
        return refuse_field(err, "file", "expected at most %d files", MAX_FILES);
    named = named ? named : filename;
    if (!*named || !utf8_is_valid(bytes_of(named)))
        return refuse_field(err, "path",
                            "expected a path in UTF-8, here or as the part's filename");
    *ret = e2b_path(e2b_directory(writing->session), named);
    /* The answer will hold the path, its last name and the metadata. */
    struct file_entry entry = {*ret, .attributes = writing->attributes};
    return body_hold(writing->request, 2 * (int64_t)file_entry_size(&entry), err);
}

static int begin_file(void *state, const char *filename, struct error *err)
{
    struct writing *writing = state;
    auto_free char *path = NULL;
    int r = choose_path(writing, filename, &path, err);
    if (r >= 0)
        r = finish_file(writing, err);
    int64_t size =
        writing->multipart || writing->gzip ? SIZE_UNKNOWN : writing->request->declared_size;
    if (r >= 0)
        r = upload_begin(writing->session, path, size, &writing->upload, err);
    if (r >= 0)
        r = upload_set_attributes(writing->upload, writing->attributes, err);
    if (r < 0)
        return r;
    (void)json_array_append_new(writing->written,
                                json_pack("{s:s, s:s, s:s, s:o*}", "name", e2b_last_name(path),
                                          "path", path, "type", "file", "metadata",
                                          e2b_describe_metadata(writing->attributes)));
    return 0;
}

static int add_content(void *state, struct bytes piece, struct error *err)
{
    const struct writing *writing = state;
    return upload_write(writing->upload, piece, err);
}

#define METADATA_HEADER "X-Metadata-"

struct metadata_reading {
    json_t *attributes;
    struct error *err;
    int result;
};

/* A header's name has no letter case of its own, so a key is kept in lower case, as at E2B. */
static enum MHD_Result read_metadata_header(void *context,
                                            __attribute__((unused)) enum MHD_ValueKind kind,
                                            const char *name, const char *value)
{
    struct metadata_reading *reading = context;
    if (strncasecmp(name, METADATA_HEADER, strlen(METADATA_HEADER)) != 0)
        return MHD_YES;
    const char *key = name + strlen(METADATA_HEADER);
    auto_free char *attribute = xformat(E2B_ATTRIBUTE_PREFIX "%s", key);
    for (char *letter = attribute; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    if (!*key || strlen(attribute) > XATTR_NAME_MAX ||
        json_object_set_new(reading->attributes, attribute, json_string(value ? value : "")) < 0)
        reading->result =
            refuse_field(reading->err, "metadata", "expected keys of 1 to %zu bytes, and UTF-8",
                         XATTR_NAME_MAX - strlen(E2B_ATTRIBUTE_PREFIX));
    return reading->result < 0 ? MHD_NO : MHD_YES;
}

static int read_metadata(const struct request *request, json_t *attributes, struct error *err)
{
    struct metadata_reading reading = {attributes, err};
    (void)MHD_get_connection_values(request->transport, MHD_HEADER_KIND, read_metadata_header,
                                    &reading);
    if (file_entry_size(&(struct file_entry){"", .attributes = attributes}) > ATTRIBUTES_MAX_BYTES)
        return refuse_field(err, "metadata", "expected at most %d bytes of keys and values",
                            ATTRIBUTES_MAX_BYTES);
    return reading.result;
}

static int begin_body(struct writing *writing, struct error *err)
{
    static const char raw[] = "application/octet-stream";
    struct request *request = writing->request;
    const char *type = request_header(request, "Content-Type");
    if (type && !strncasecmp(type, raw, strlen(raw))) {
        writing->gzip = body_is_gzip(request) ? gzip_new(add_content, writing) : NULL;
        return begin_file(writing, "", err);
    }
    /* The disk bounds what a file inflates to, and nothing would bound the rest of a form. */
    if (body_is_gzip(request))
        return refuse_field(err, "Content-Encoding", "gzip needs the Content-Type %s", raw);
    return multipart_open(request, (struct multipart_reader){begin_file, add_content, writing},
                          &writing->multipart, err);
}

static int begin_writing(struct request *request, struct error *err)
{
    struct writing *writing = NEW(struct writing);
    *writing = (struct writing){request, TAKE(request->state), .attributes = json_object(),
                                .written = json_array()};
    request_attach(request, writing, release_writing);
    int r = read_metadata(request, writing->attributes, err);
    return r < 0 ? r : e2b_file_result(begin_body(writing, err), err);
}

static int receive_piece(struct request *request, struct bytes piece, struct error *err)
{
    struct writing *writing = request->state;
    if (writing->multipart)
        return e2b_file_result(multipart_add(writing->multipart, piece, err), err);
    return writing->gzip ? gzip_add(writing->gzip, piece, err) : add_content(writing, piece, err);
}

static int finish_writing(struct request *request, struct error *err)
{
    struct writing *writing = request->state;
    int r = writing->multipart ? multipart_finish(writing->multipart, err) : 0;
    if (writing->gzip)
        r = gzip_finish(writing->gzip, err);
    if (r >= 0)
        r = finish_file(writing, err);
    return r < 0 ? e2b_file_result(r, err)
                 : respond_json(request, 200, json_incref(writing->written));
}

#define FILE_ROUTES(pattern)                                                                    \
    {"GET",                                                                                     \
     pattern,                                                                                   \
     ACCESS_CUSTOM,                                                                             \
     get_file,                                                                                  \
     .authenticate = e2b_open_files,                                                            \
     .locate = e2b_locate_files},                                                               \
    {                                                                                           \
        "POST", pattern, ACCESS_CUSTOM, finish_writing,                                         \
            .authenticate = e2b_open_files, .locate = e2b_locate_files, .begin = begin_writing, \
            .receive = receive_piece, .takes_form = true, .takes_gzip = true                    \
    }

/* Clients leave E2B_SANDBOX_URL's path out of the URLs that they sign. */
static const struct route routes[] = {FILE_ROUTES("/e2b/files"), FILE_ROUTES("/files")};
ROUTES(routes, e2b_files_protocol);
