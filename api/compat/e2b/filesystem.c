/* The filesystem.Filesystem service: all that is done to files but reading and writing them. */
#include "api/compat/e2b/connect.h"
#include "api/compat/e2b/entries.h"
#include "api/compat/e2b/errors.h"
#include "api/compat/e2b/paths.h"
#include "api/compat/e2b/tokens.h"
#include "base/json.h"
#include "sessions/files.h"

static void add_entry(void *entries, const struct file_entry *entry)
{
    (void)json_array_append_new(entries, e2b_describe_entry(entry));
}

static int respond_entry(struct request *request, const char *path, struct error *err)
{
    json_auto_t *entries = json_array();
    int r = session_stat(request->state, path, add_entry, entries, err);
    if (r < 0)
        return e2b_file_result(r, err);
    return respond_json(request, 200, json_pack("{s:O}", "entry", json_array_get(entries, 0)));
}

static int read_only_path(struct request *request, char **ret, struct error *err)
{
    json_auto_t *body = NULL;
    int r = body_object(request, &body, err);
    return r < 0 ? r
                 : e2b_read_path(e2b_directory(request->state), (struct fields){body}, "path", ret,
                                 err);
}

static int stat_entry(struct request *request, struct error *err)
{
    auto_free char *path = NULL;
    int r = read_only_path(request, &path, err);
    return r < 0 ? r : respond_entry(request, path, err);
}

static int list_directory(struct request *request, struct error *err)
{
    json_auto_t *body = NULL, *entries = json_array();
    auto_free char *path = NULL;
    int64_t depth = 1;
    int r = body_object(request, &body, err);
    if (r >= 0)
        r = e2b_read_path(e2b_directory(request->state), (struct fields){body}, "path", &path, err);
    if (r >= 0)
        r = field_integer((struct fields){body}, "depth", 0, INT32_MAX, &depth, err);
    if (r >= 0)
        r = session_list_directory(request->state, path, (int)depth, add_entry, entries, err);
    return r < 0 ? e2b_file_result(r, err)
                 : respond_json(request, 200, json_pack("{s:O}", "entries", entries));
}

static void keep_mode(void *mode, const struct file_entry *entry)
{
    *(mode_t *)mode = entry->status.st_mode;
}

/* Clients take "already_exists" to mean that the directory is there. */
static int refuse_existing(struct request *request, const char *path, struct error *err)
{
    mode_t mode = 0;
    int r = session_stat(request->state, path, keep_mode, &mode, err);
    if (r < 0)
        return r;
    if (!S_ISDIR(mode))
        return refuse(err, ERROR_INVALID_REQUEST, "%.400s exists, and is not a directory.", path);
    return connect_respond_error(request, 409, "already_exists", "The directory exists already.");
}

static int make_directory(struct request *request, struct error *err)
{
    auto_free char *path = NULL;
    int r = read_only_path(request, &path, err);
    if (r < 0)
        return r;
    r = session_make_directory(request->state, path, err);
    if (r == -EEXIST)
        return refuse_existing(request, path, err);
    return r < 0 ? e2b_file_result(r, err) : respond_entry(request, path, err);
}

static int remove_entry(struct request *request, struct error *err)
{
    auto_free char *path = NULL;
    int r = read_only_path(request, &path, err);
    if (r >= 0)
        r = session_remove(request->state, path, err);
    return r < 0 && err->kind != ERROR_NOT_FOUND ? e2b_file_result(r, err)
                                                 : respond_json(request, 200, json_object());
}

static int move_entry(struct request *request, struct error *err)
{
    json_auto_t *body = NULL;
    auto_free char *source = NULL;
    auto_free char *destination = NULL;
    int r = body_object(request, &body, err);
    if (r >= 0)
        r = e2b_read_path(e2b_directory(request->state), (struct fields){body}, "source", &source,
                          err);
    if (r >= 0)
        r = e2b_read_path(e2b_directory(request->state), (struct fields){body}, "destination",
                          &destination, err);
    if (r >= 0)
        r = session_move(request->state, source, destination, err);
    return r < 0 ? e2b_file_result(r, err) : respond_entry(request, destination, err);
}

static const struct route routes[] = {
    SANDBOX_ROUTE("POST", "/filesystem.Filesystem/Stat", stat_entry),
    SANDBOX_ROUTE("POST", "/filesystem.Filesystem/ListDir", list_directory),
    SANDBOX_ROUTE("POST", "/filesystem.Filesystem/MakeDir", make_directory),
    SANDBOX_ROUTE("POST", "/filesystem.Filesystem/Remove", remove_entry),
    SANDBOX_ROUTE("POST", "/filesystem.Filesystem/Move", move_entry),
};
ROUTES(routes, e2b_filesystem_protocol);
