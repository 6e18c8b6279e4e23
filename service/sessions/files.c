/* Reading, listing and changing a session's files from outside its sandbox. The program can change
 * them at any moment, so every step is taken as the sandbox's user and follows no link. */
#include "sessions/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/json.h"
#include "base/media.h"
#include "sandbox/files.h"
#include "sandbox/layout.h"
#include "sessions/memory.h"
#include "sessions/use.h"

/* Refusals */

static const struct {
    int errnum;
    enum error_kind kind;
    const char *text;
} refusals[] = {
    {ENOENT, ERROR_NOT_FOUND, "does not exist"},
    {EEXIST, ERROR_CONFLICT, "exists already"},
    {ENOTEMPTY, ERROR_CONFLICT, "is a directory that is not empty"},
    {EROFS, ERROR_FORBIDDEN,
     "is outside /workspace, /home/user and the session's other files, in a read-only folder of "
     "the system"},
    {EACCES, ERROR_FORBIDDEN, "is in a directory whose permissions forbid this"},
    {EPERM, ERROR_FORBIDDEN, "has permissions that forbid this"},
    {ELOOP, ERROR_INVALID_REQUEST, "is or leads through a symbolic link, and none is followed"},
    {EISDIR, ERROR_INVALID_REQUEST, "is a directory"},
    {ENOTDIR, ERROR_INVALID_REQUEST, "is not a directory, or leads through a file or a link"},
    {EINVAL, ERROR_INVALID_REQUEST, "is not something that this can be done to"},
    {EBUSY, ERROR_INVALID_REQUEST, "is a directory that the session needs"},
    {EXDEV, ERROR_INVALID_REQUEST, "is on another mount: only a file can move to or from /dev/shm"},
    {ENAMETOOLONG, ERROR_INVALID_REQUEST, "has too long a name, or is nested too deeply"},
    {ETXTBSY, ERROR_CONFLICT, "is a program that is running"},
    {E2BIG, ERROR_TOO_LARGE, "holds more than 10,000 entries, or 2 MiB of paths and attributes"},
};

/* Turns `result`, a negative errno, into a message for the caller. */
static int refuse_file(const struct session *session, const char *path, int result,
                       struct error *err)
{
    if (result == -ENOSPC || result == -EFBIG)
        return error_set(err, ERROR_TOO_LARGE, ENOSPC, NULL,
                         "%.400s does not fit in the session's limits.disk_mb of %" PRId64 ".",
                         path, session->limits.of[LIMIT_DISK_MB]);
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        if (refusals[i].errnum == -result)
            return error_set(err, refusals[i].kind, -result, NULL, "%.400s %s.", path,
                             refusals[i].text);
    return fail(err, -result, "cannot use %.400s: %m", path);
}

/* Uploads. One has no name until it is whole, so a broken one leaves nothing behind. */

struct upload {
    struct session *session;
    char *path;
    int file;
};

static int open_unnamed(const struct session *session, const char *path, int64_t size)
{
    if (size > session->limits.of[LIMIT_DISK_MB] * MIB)
        return -ENOSPC;
    return sandbox_open_unnamed(session->ready.sandbox, path);
}

int upload_begin(struct session *session, const char *path, int64_t size, struct upload **ret,
                 struct error *err)
{
    int r = session_use(session, ACTIVITY_FILES, err);
    if (r < 0)
        return r;
    struct upload *upload = NEW(struct upload);
    *upload = (struct upload){session, xstrdup(path), open_unnamed(session, path, size)};
    if (upload->file >= 0) {
        *ret = upload;
        return 0;
    }
    r = refuse_file(session, path, upload->file, err);
    upload_free(upload);
    return as_failure(r);
}

int upload_set_attributes(struct upload *upload, json_t *attributes, struct error *err)
{
    AS_SANDBOX_USER;
    const char *name;
    json_t *value;
    json_object_foreach(attributes, name, value)
    {
        if (fsetxattr(upload->file, name, json_string_value(value), json_string_length(value), 0) ==
            0)
            continue;
        if (errno == EOPNOTSUPP)
            return refuse(err, ERROR_INVALID_REQUEST,
                          "A file's metadata needs Linux 6.6 or later on the service's host, with "
                          "extended attributes for tmpfs.");
        return refuse_file(upload->session, upload->path, -errno, err);
    }
    return 0;
}

static int append(const struct upload *upload, struct bytes piece, struct error *err)
{
    int r = session_check_sandbox(upload->session, err);
    if (r >= 0)
        r = session_account_upload(upload->session, (int64_t)piece.size, err);
    if (r < 0)
        return r;
    r = write_all(upload->file, piece);
    return r < 0 ? refuse_file(upload->session, upload->path, r, err) : 0;
}

int upload_write(struct upload *upload, struct bytes piece, struct error *err)
{
    int r = append(upload, piece, err);
    /* The disk is not to stay full while the rest of a refused body is read and thrown away. */
    if (r < 0)
        close_fd(&upload->file);
    return r;
}

/* A script is made executable, as it is among a call's input files. */
static mode_t mode_for(int file)
{
    char start[3] = "";
    return pread(file, start, 2, 0) == 2 && !strcmp(start, "#!") ? 0755 : 0644;
}

#define INTERIM_PREFIX ".upload-"
enum { INTERIM_DIGITS = 16 };

bool is_interim_name(const char *name)
{
    return bytes_start_with(bytes_of(name), INTERIM_PREFIX) &&
           strspn(name + strlen(INTERIM_PREFIX), "0123456789abcdef") == INTERIM_DIGITS;
}

static int give_name(const struct upload *upload)
{
    AS_SANDBOX_USER;
    const char *name = NULL;
    auto_close int parent =
        sandbox_open_parent(upload->session->ready.sandbox, upload->path, true, &name);
    if (parent < 0)
        return parent;
    /* A link cannot replace a file, and a rename can. */
    char source[40], digits[INTERIM_DIGITS + 1];
    (void)snprintf(source, sizeof source, "/proc/self/fd/%d", upload->file);
    random_hex(digits, INTERIM_DIGITS);
    bool replaces = fstatat(parent, name, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0;
    auto_free char *interim =
        xformat(INTERIM_PREFIX "%s%s", digits, replaces ? INTERIM_REPLACES : "");
    if (fchmod(upload->file, mode_for(upload->file)) < 0 ||
        linkat(AT_FDCWD, source, parent, interim, AT_SYMLINK_FOLLOW) < 0)
        return -errno;
    int r = renameat(parent, interim, parent, name) < 0 ? -errno : 0;
    if (r < 0)
        (void)unlinkat(parent, interim, 0);
    return r;
}

int upload_finish(struct upload *upload, struct stat *ret, struct error *err)
{
    int r = session_check_sandbox(upload->session, err);
    if (r < 0)
        return r;
    r = give_name(upload);
    if (r >= 0 && fstat(upload->file, ret) < 0)
        r = -errno;
    close_fd(&upload->file); /* A file that is open for writing cannot be run. */
    return r < 0 ? refuse_file(upload->session, upload->path, r, err) : 0;
}

void upload_free(struct upload *upload)
{
    if (!upload)
        return;
    close_fd(&upload->file);
    (void)session_account(upload->session);
    session_end_activity(upload->session, ACTIVITY_FILES);
    free(upload->path);
    free(upload);
}

int session_write_file(struct session *session, const char *path, struct bytes content,
                       struct stat *ret, struct error *err)
{
    struct upload *upload = NULL;
    int r = upload_begin(session, path, (int64_t)content.size, &upload, err);
    if (r >= 0)
        r = upload_write(upload, content, err);
    if (r >= 0)
        r = upload_finish(upload, ret, err);
    upload_free(upload);
    return r;
}

/* Reading, removing and moving */

char *session_path(const char *base, const char *path)
{
    char *whole = xformat("%s/%s", path[0] == '/' ? "" : base, path);
    path_normalize(whole);
    return whole;
}

static int open_bounded(const struct session *session, const char *path, int64_t *ret_size)
{
    auto_close int file = sandbox_open(session->ready.sandbox, path, O_RDONLY);
    struct stat status;
    if (file < 0)
        return file;
    if (fstat(file, &status) < 0 || fcntl(file, F_SETFL, 0) < 0)
        return -errno;
    if (status.st_size > session->limits.of[LIMIT_DISK_MB] * MIB) /* Only a sparse file can be. */
        return -EFBIG;
    *ret_size = status.st_size;
    return take_fd(&file);
}

int session_open_file(struct session *session, const char *path, int64_t *ret_size,
                      struct error *err)
{
    USE_SESSION_FILES(session, r, err);
    if (r < 0)
        return r;
    r = open_bounded(session, path, ret_size);
    return r < 0 ? refuse_file(session, path, r, err) : r;
}

int session_open_directory(struct session *session, const char *path, struct error *err)
{
    USE_SESSION_FILES(session, r, err);
    if (r < 0)
        return r;
    r = sandbox_open(session->ready.sandbox, path, O_RDONLY | O_DIRECTORY);
    return r < 0 ? refuse_file(session, path, r, err) : r;
}

/* Calls `change` on the last name of `path`, in its directory and as the sandbox's user. */
static int change_entry(struct session *session, const char *path, bool creates_parents,
                        int (*change)(int parent, const char *name), struct error *err)
{
    USE_SESSION_FILES(session, r, err);
    if (r < 0)
        return r;
    AS_SANDBOX_USER;
    const char *name = NULL;
    auto_close int parent =
        sandbox_open_parent(session->ready.sandbox, path, creates_parents, &name);
    r = parent < 0 ? parent : change(parent, name);
    return r < 0 ? refuse_file(session, path, r, err) : 0;
}

static int make_directory(int parent, const char *name)
{
    return mkdirat(parent, name, 0755) < 0 ? -errno : 0;
}

static int remove_entry(int parent, const char *name)
{
    if (!strcmp(name, "."))
        return -EBUSY;
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    return remove_tree_at(parent, name);
}

int session_make_directory(struct session *session, const char *path, struct error *err)
{
    return change_entry(session, path, true, make_directory, err);
}

int session_remove(struct session *session, const char *path, struct error *err)
{
    return change_entry(session, path, false, remove_entry, err);
}

/* /dev/shm is a mount of its own, so nothing can be renamed to or from it. */
static int copy_file(struct session *session, const char *from, const char *to, struct error *err)
{
    enum { PIECE_BYTES = 1 << 20 };
    int64_t size = 0;
    auto_close int source = open_bounded(session, from, &size);
    if (source < 0)
        return refuse_file(session, source == -EISDIR ? to : from,
                           source == -EISDIR ? -EXDEV : source, err);
    struct upload *upload = NULL;
    auto_free char *piece = xcalloc(PIECE_BYTES, 1);
    int r = upload_begin(session, to, size, &upload, err);
    for (ssize_t got; r >= 0 && (got = read(source, piece, PIECE_BYTES)) != 0;)
        r = got < 0 ? refuse_file(session, from, -errno, err)
                    : upload_write(upload, (struct bytes){piece, (size_t)got}, err);
    struct stat status;
    if (r >= 0)
        r = upload_finish(upload, &status, err);
    upload_free(upload);
    return r;
}

static int rename_entry(const struct sandbox *sandbox, const char *from, const char *to,
                        const char **ret_culprit)
{
    AS_SANDBOX_USER;
    const char *old_name = NULL, *new_name = NULL;
    struct stat status;
    *ret_culprit = from;
    auto_close int old_parent = sandbox_open_parent(sandbox, from, false, &old_name);
    if (old_parent < 0 || fstatat(old_parent, old_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return old_parent < 0 ? old_parent : -errno;
    *ret_culprit = to;
    auto_close int new_parent = sandbox_open_parent(sandbox, to, true, &new_name);
    if (new_parent < 0)
        return new_parent;
    return renameat(old_parent, old_name, new_parent, new_name) < 0 ? -errno : 0;
}

int session_move(struct session *session, const char *from, const char *to, struct error *err)
{
    USE_SESSION_FILES(session, r, err);
    if (r < 0)
        return r;
    const char *culprit = NULL;
    r = rename_entry(session->ready.sandbox, from, to, &culprit);
    if (r != -EXDEV)
        return r < 0 ? refuse_file(session, culprit, r, err) : 0;
    r = copy_file(session, from, to, err);
    return r < 0 ? r : session_remove(session, from, err);
}

/* Listings */

enum { MAX_ENTRIES = 10000, MAX_DEPTH = 32, MAX_PATH_BYTES = 2 << 20 };

int64_t file_modified_at(const struct stat *status)
{
    /* A program can set any time, and not every one can be written in RFC 3339. */
    struct timespec time = status->st_mtim;
    bool is_plausible = time.tv_sec > 0 && time.tv_sec < UINT32_MAX;
    return is_plausible ? (int64_t)time.tv_sec * 1000000 + time.tv_nsec / 1000 : 1;
}

json_t *session_describe_file(const char *shown_path, const struct stat *status)
{
    return json_pack("{s:o, s:I, s:s, s:o}", "path", json_of_text(shown_path), "size",
                     (json_int_t)status->st_size, "media_type", media_type_of(shown_path, false),
                     "modified_at", json_of_time(file_modified_at(status)));
}

static int add_file(void *files, const struct walked_file *file)
{
    if (json_object_size(files) == MAX_ENTRIES)
        return -E2BIG;
    (void)json_object_set_new_nocheck(files, file->path,
                                      session_describe_file(file->path, &file->status));
    return 0;
}

static int compare_texts(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void sort_names(struct strings *names)
{
    if (names->count)
        qsort(names->items, names->count, sizeof *names->items, compare_texts);
}

int session_list_files(struct session *session, json_t **ret, struct error *err)
{
    USE_SESSION_FILES(session, r, err);
    if (r < 0)
        return r;
    json_auto_t *by_path = json_object();
    r = sandbox_walk(session->ready.sandbox, SANDBOX_WORKSPACE, add_file, by_path);
    if (r < 0)
        return refuse_file(session, SANDBOX_WORKSPACE, r, err);

    auto_strings struct strings paths = {0};
    for (void *at = json_object_iter(by_path); at; at = json_object_iter_next(by_path, at))
        strings_add(&paths, json_object_iter_key(at));
    sort_names(&paths);
    *ret = json_array();
    for (size_t i = 0; i < paths.count; i++)
        (void)json_array_append(*ret, json_object_get(by_path, paths.items[i]));
    return 0;
}

struct listing {
    const struct sandbox *sandbox;
    entry_visitor *visit;
    void *context;
    size_t count, path_bytes;
};

/* Returns NULL if it has none. */
static json_t *read_attributes(int parent, const char *name)
{
    auto_free char *path = xformat("/proc/self/fd/%d/%s", parent, name);
    char names[ATTRIBUTES_MAX_BYTES * 2], value[ATTRIBUTES_MAX_BYTES];
    ssize_t size = llistxattr(path, names, sizeof names);
    json_t *attributes = size > 0 ? json_object() : NULL;
    ssize_t room = ATTRIBUTES_MAX_BYTES;
    for (const char *one = names; one < names + MAX(size, 0); one += strlen(one) + 1) {
        ssize_t got = lgetxattr(path, one, value, sizeof value);
        if (got < 0 || got + (ssize_t)strlen(one) > room)
            continue;
        room -= got + (ssize_t)strlen(one);
        (void)json_object_set_new(attributes, one,
                                  json_of_bytes((struct bytes){value, (size_t)got}));
    }
    return attributes;
}

size_t file_entry_size(const struct file_entry *entry)
{
    size_t size = strlen(entry->path) + (entry->link_target ? strlen(entry->link_target) : 0);
    const char *name;
    json_t *value;
    json_object_foreach(entry->attributes, name, value)
    {
        size += strlen(name) + json_string_length(value);
    }
    return size;
}

int file_entry_visit(int parent, const char *name, const char *path, entry_visitor *visit,
                     void *context)
{
    struct file_entry entry = {path};
    if (fstatat(parent, name, &entry.status, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    auto_free char *target = S_ISLNK(entry.status.st_mode) ? xcalloc(PATH_MAX + 1, 1) : NULL;
    if (target && readlinkat(parent, name, target, PATH_MAX) >= 0)
        entry.link_target = target;
    json_auto_t *attributes = read_attributes(parent, name);
    entry.attributes = attributes;
    visit(context, &entry);
    return S_ISDIR(entry.status.st_mode);
}

static void visit_and_count(void *context, const struct file_entry *entry)
{
    struct listing *listing = context;
    listing->path_bytes += file_entry_size(entry);
    listing->visit(listing->context, entry);
}

int session_stat(struct session *session, const char *path, entry_visitor *visit, void *context,
                 struct error *err)
{
    USE_SESSION_FILES(session, r, err);
    if (r < 0)
        return r;
    AS_SANDBOX_USER;
    const char *name = NULL;
    auto_close int parent = sandbox_open_parent(session->ready.sandbox, path, false, &name);
    r = parent < 0 ? parent : file_entry_visit(parent, name, path, visit, context);
    return r < 0 ? refuse_file(session, path, r, err) : 0;
}

static int read_names(struct listing *listing, int directory, struct strings *names)
{
    int fd = fcntl(directory, F_DUPFD_CLOEXEC, 0);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries) {
        close_fd(&fd);
        return -errno;
    }
    for (const struct dirent *entry; listing->count <= MAX_ENTRIES && (entry = readdir(entries));) {
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
            continue;
        strings_add(names, entry->d_name);
        listing->count++;
    }
    (void)closedir(entries);
    sort_names(names);
    return listing->count > MAX_ENTRIES ? -E2BIG : 0;
}

static int list_directory(struct listing *listing, const char *path, int depth)
{
    auto_close int directory = sandbox_open(listing->sandbox, path, O_RDONLY | O_DIRECTORY);
    auto_strings struct strings names = {0};
    int r = directory < 0 ? directory : read_names(listing, directory, &names);
    for (size_t i = 0; r >= 0 && i < names.count; i++) {
        auto_free char *inner = xformat("%s/%s", path[1] ? path : "", names.items[i]);
        if (listing->path_bytes > MAX_PATH_BYTES)
            return -E2BIG;
        /* What the program removes or locks meanwhile is left out. */
        if (file_entry_visit(directory, names.items[i], inner, visit_and_count, listing) == 1 &&
            depth > 1 && list_directory(listing, inner, depth - 1) == -E2BIG)
            r = -E2BIG;
    }
    return r;
}

int session_list_directory(struct session *session, const char *path, int depth,
                           entry_visitor *visit, void *context, struct error *err)
{
    USE_SESSION_FILES(session, r, err);
    if (r < 0)
        return r;
    AS_SANDBOX_USER;
    struct listing listing = {session->ready.sandbox, visit, context};
    r = list_directory(&listing, path, depth < MAX_DEPTH ? depth : MAX_DEPTH);
    return r < 0 ? refuse_file(session, path, r, err) : 0;
}
