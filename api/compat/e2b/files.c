/* The contents of files, over plain HTTP. Uploads go straight into the sandbox. */
#include "sessions/files.h"

#include "api/compat/e2b/errors.h"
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
    int r = e2b_read_path((struct fields){request->query}, "path", &path, err);
    if (r < 0)
        return r;
    int64_t size = 0;
    int fd = session_open_file(request->state, path, &size, err);
    if (fd < 0)
        return fd;
    return respond_download(request, path, "application/octet-stream", fd, 0, size);
}

struct writing {
    struct request *request;
    struct session *session;
    struct multipart *multipart;
    struct upload *upload; /* The file that is being written, or NULL. */
    json_t *written;
};

static void release_writing(void *state)
{
    struct writing *writing = state;
    multipart_free(writing->multipart);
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
    *ret = e2b_path(named);
    /* The answer will hold the path and its last name. */
    return body_hold(writing->request, 2 * (int64_t)strlen(*ret), err);
}

static int begin_file(void *state, const char *filename, struct error *err)
{
    struct writing *writing = state;
    auto_free char *path = NULL;
    int r = choose_path(writing, filename, &path, err);
    if (r >= 0)
        r = finish_file(writing, err);
    if (r >= 0)
        r = upload_begin(writing->session, path, SIZE_UNKNOWN, &writing->upload, err);
    if (r < 0)
        return r;
    (void)json_array_append_new(
        writing->written,
        json_pack("{s:s, s:s, s:s}", "name", e2b_last_name(path), "path", path, "type", "file"));
    return 0;
}

static int add_content(void *state, struct bytes piece, struct error *err)
{
    const struct writing *writing = state;
    return upload_write(writing->upload, piece, err);
}

static int begin_writing(struct request *request, struct error *err)
{
    struct writing *writing = NEW(struct writing);
    *writing = (struct writing){request, TAKE(request->state), .written = json_array()};
    request_attach(request, writing, release_writing);
    return multipart_open(request, (struct multipart_reader){begin_file, add_content, writing},
                          &writing->multipart, err);
}

static int receive_piece(struct request *request, struct bytes piece, struct error *err)
{
    const struct writing *writing = request->state;
    return multipart_add(writing->multipart, piece, err);
}

static int finish_writing(struct request *request, struct error *err)
{
    struct writing *writing = request->state;
    int r = multipart_finish(writing->multipart, err);
    if (r >= 0)
        r = finish_file(writing, err);
    return r < 0 ? r : respond_json(request, 200, json_incref(writing->written));
}

static const struct route routes[] = {
    SANDBOX_ROUTE("GET", "/files", get_file),
    SANDBOX_ROUTE("POST", "/files", finish_writing, .begin = begin_writing,
                  .receive = receive_piece, .takes_form = true),
};
ROUTES(routes, e2b_files_protocol);
