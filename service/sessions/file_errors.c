#include "sessions/file_errors.h"

#include <inttypes.h>

#include "base/cleanup.h"

static const struct {
    int errnum;
    enum error_kind kind;
    const char *text;
} refusals[] = {
    {ENOENT, ERROR_NOT_FOUND, "does not exist"},
    {EEXIST, ERROR_CONFLICT, "exists already"},
    {ENOTEMPTY, ERROR_CONFLICT, "is a directory that is not empty"},
    {EROFS, ERROR_FORBIDDEN, "is outside /workspace, /home/user, /tmp and /dev/shm"},
    {EACCES, ERROR_FORBIDDEN, "is in a directory whose permissions forbid this"},
    {EPERM, ERROR_FORBIDDEN, "has permissions that forbid this"},
    {ELOOP, ERROR_INVALID_REQUEST, "is or leads through a symbolic link, and none is followed"},
    {EISDIR, ERROR_INVALID_REQUEST, "is a directory"},
    {ENOTDIR, ERROR_INVALID_REQUEST, "is not a directory, or leads through a file or a link"},
    {EINVAL, ERROR_INVALID_REQUEST, "is not something that this can be done to"},
    {EBUSY, ERROR_INVALID_REQUEST, "is a writable place itself"},
    {EXDEV, ERROR_INVALID_REQUEST, "is in another writable place, to which only a file can move"},
    {ENAMETOOLONG, ERROR_INVALID_REQUEST, "has too long a name, or is nested too deeply"},
    {ETXTBSY, ERROR_CONFLICT, "is a program that is running"},
    {E2BIG, ERROR_TOO_LARGE, "holds more than 10,000 entries, or 2 MiB of paths"},
};

int refuse_file(const struct session *session, const char *path, int result, struct error *err)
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
