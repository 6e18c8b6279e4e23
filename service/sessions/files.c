/* Reading and changing a session's files. Listings are in listings.c, and uploads in uploads.c. */
#include "sessions/files.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "sandbox/files.h"
#include "sandbox/layout.h"
#include "sessions/file_errors.h"

char *session_path(const char *base, const char *path)
{
    char *whole = xformat("%s/%s", path[0] == '/' ? "" : base, path);
    path_normalize(whole);
    return whole;
}

static int open_bounded(const struct session *session, const char *path, int64_t *ret_size)
{
    auto_close int file = sandbox_open(session->seat.sandbox, path, O_RDONLY);
    struct stat status;
    if (file < 0)
        return file;
    if (fstat(file, &status) < 0 || fcntl(file, F_SETFL, 0) < 0)
        return -errno;
    if (status.st_size > session->limits.of[LIMIT_DISK_MB] * MIB) /* it is sparse */
        return -EFBIG;
    *ret_size = status.st_size;
    return take_fd(&file);
}

int session_open_file(struct session *session, const char *path, int64_t *ret_size,
                      struct error *err)
{
    int r = session_touch(session, err);
    if (r < 0)
        return r;
    r = open_bounded(session, path, ret_size);
    return r < 0 ? refuse_file(session, path, r, err) : r;
}

/* Calls `change` on the last name of `path`, in its directory and as the sandbox's user. */
static int change_entry(struct session *session, const char *path, bool creates_parents,
                        int (*change)(int parent, const char *name), struct error *err)
{
    int r = session_touch(session, err);
    if (r < 0)
        return r;
    AS_SANDBOX_USER;
    const char *name = NULL;
    auto_close int parent =
        sandbox_open_parent(session->seat.sandbox, path, creates_parents, &name);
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

/* The writable places are mounts of their own, between which nothing can be renamed. */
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
    int r = session_touch(session, err);
    if (r < 0)
        return r;
    const char *culprit = NULL;
    r = rename_entry(session->seat.sandbox, from, to, &culprit);
    if (r != -EXDEV)
        return r < 0 ? refuse_file(session, culprit, r, err) : 0;
    r = copy_file(session, from, to, err);
    return r < 0 ? r : session_remove(session, from, err);
}
