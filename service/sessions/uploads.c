/* An upload is a file with no name until it is whole, so a broken one leaves nothing behind. */
#include <fcntl.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "sandbox/files.h"
#include "sandbox/layout.h"
#include "sessions/file_errors.h"
#include "sessions/files.h"
#include "sessions/memory.h"

struct upload {
    struct session *session;
    char *path;
    int file;
};

static int open_nameless(const struct session *session, const char *path, int64_t size)
{
    const char *place = writable_place_of(path);
    if (!place)
        return -EROFS;
    if (size > session->limits.of[LIMIT_DISK_MB] * MIB)
        return -ENOSPC;
    AS_SANDBOX_USER;
    auto_close int directory = sandbox_open(session->seat.sandbox, place, O_RDONLY | O_DIRECTORY);
    if (directory < 0)
        return directory;
    int file = openat(directory, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    return file < 0 ? -errno : file;
}

int upload_begin(struct session *session, const char *path, int64_t size, struct upload **ret,
                 struct error *err)
{
    int r = session_begin_activity(session, err);
    if (r < 0)
        return r;
    struct upload *upload = NEW(struct upload);
    *upload = (struct upload){session, xstrdup(path), open_nameless(session, path, size)};
    if (upload->file >= 0) {
        *ret = upload;
        return 0;
    }
    r = refuse_file(session, path, upload->file, err);
    upload_free(upload);
    return as_failure(r);
}

static int append(const struct upload *upload, struct bytes piece, struct error *err)
{
    int r = session_check(upload->session, err);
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

/* As for a call's input files: a script can be run. */
static mode_t mode_for(int file)
{
    char start[3] = "";
    return pread(file, start, 2, 0) == 2 && !strcmp(start, "#!") ? 0755 : 0644;
}

static int give_name(const struct upload *upload)
{
    AS_SANDBOX_USER;
    const char *name = NULL;
    auto_close int parent =
        sandbox_open_parent(upload->session->seat.sandbox, upload->path, true, &name);
    if (parent < 0)
        return parent;
    /* A link cannot replace a file, and a rename can. */
    char source[40], interim[32] = ".upload-";
    (void)snprintf(source, sizeof source, "/proc/self/fd/%d", upload->file);
    random_hex(interim + strlen(interim), 16);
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
    int r = session_check(upload->session, err);
    if (r < 0)
        return r;
    r = give_name(upload);
    if (r >= 0 && fstat(upload->file, ret) < 0)
        r = -errno;
    close_fd(&upload->file); /* or the file could not be run until this upload is freed */
    return r < 0 ? refuse_file(upload->session, upload->path, r, err) : 0;
}

void upload_free(struct upload *upload)
{
    if (!upload)
        return;
    close_fd(&upload->file);
    (void)session_account(upload->session);
    session_end_activity(upload->session);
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
