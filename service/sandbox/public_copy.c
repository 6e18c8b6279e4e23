#include "sandbox/public_copy.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"

static int copy_file(int source, const struct stat *status, int dir_fd, const char *name)
{
    auto_close int copy = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                 status->st_mode & S_IXOTH ? 0755 : 0644);
    if (copy < 0)
        return errno == EEXIST ? 0 : -1;
    for (ssize_t sent; (sent = sendfile(copy, source, NULL, INT_MAX / 2)) != 0;)
        if (sent < 0)
            return -1;
    return 0;
}

/* Fontconfig and others check their caches against these times. */
static int copy_times(const struct stat *status, int dir_fd, const char *name)
{
    return utimensat(dir_fd, name, (struct timespec[]){status->st_atim, status->st_mtim},
                     AT_SYMLINK_NOFOLLOW);
}

static int copy_member(int from, int to, const char *name)
{
    char target[PATH_MAX];
    ssize_t size = readlinkat(from, name, target, sizeof target - 1);
    if (size > 0) {
        target[size] = '\0';
        return symlinkat(target, to, name) < 0 && errno != EEXIST ? -1 : 0;
    }
    auto_close int source = openat(from, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (source < 0)
        return errno == EACCES || errno == ENOENT || errno == ENXIO ? 0 : -1;
    return copy_public(source, to, name);
}

static int copy_directory(int source, int dir_fd, const char *name)
{
    if (mkdirat(dir_fd, name, 0755) < 0 && errno != EEXIST)
        return -1;
    auto_close int copy = openat(dir_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    auto_directory DIR *members = copy < 0 ? NULL : directory_open_at(source, ".");
    if (!members)
        return errno == EACCES ? 0 : -1;
    for (const char *member; (member = directory_next(members));)
        if (copy_member(source, copy, member) < 0)
            return -1;
    return 0;
}

int copy_public(int source, int dir_fd, const char *name)
{
    struct stat status;
    if (fstat(source, &status) < 0)
        return -1;
    int r = 0;
    if (S_ISREG(status.st_mode) && status.st_mode & S_IROTH)
        r = copy_file(source, &status, dir_fd, name);
    else if (S_ISDIR(status.st_mode) && status.st_mode & S_IROTH && status.st_mode & S_IXOTH)
        r = copy_directory(source, dir_fd, name);
    else
        return 0;
    return r < 0 ? r : copy_times(&status, dir_fd, name);
}
