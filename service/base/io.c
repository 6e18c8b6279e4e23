#include "base/io.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"

int write_all(int fd, struct bytes data)
{
    while (data.size) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, data.data, data.size));
        if (written < 0)
            return -errno;
        data = bytes_after(data, (size_t)written);
    }
    return 0;
}

int read_all(int fd, size_t max, struct buffer *out)
{
    for (size_t total = 0;;) {
        size_t room = 4096 + total / 2;
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, buffer_reserve(out, room), room));
        if (got <= 0)
            return got ? -errno : 0;
        buffer_resize(out, out->size + (size_t)got);
        total += (size_t)got;
        if (total > max)
            return -EFBIG;
    }
}

int64_t copy_all(int from_fd, int to_fd)
{
    enum { STEP_BYTES = 16 << 20 };
    int64_t total = 0;
    ssize_t copied = 0;
    while ((copied = TEMP_FAILURE_RETRY(sendfile(to_fd, from_fd, NULL, STEP_BYTES))) > 0)
        total += copied;
    return copied < 0 ? -errno : total;
}

int read_file_at(int dir_fd, const char *path, size_t max, struct buffer *out)
{
    auto_close int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : read_all(fd, max, out);
}

int write_setting_at(int dir_fd, const char *path, const char *value)
{
    auto_close int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -errno : write_all(fd, bytes_of(value));
}

int make_directories(const char *path, unsigned mode)
{
    if (!*path)
        return -ENOENT;
    auto_free char *partial = xstrdup(path);
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(partial, mode); /* The last mkdir() reports any failure. */
        *slash = '/';
    }
    return mkdir(path, mode) < 0 && errno != EEXIST ? -errno : 0;
}

DIR *directory_open_at(int dir_fd, const char *name)
{
    int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory)
        close_fd(&fd);
    return directory;
}

const char *directory_next(DIR *directory)
{
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return entry->d_name;
    return NULL;
}

void directory_close(DIR **directory)
{
    int saved = errno;
    if (*directory)
        (void)closedir(TAKE(*directory));
    errno = saved;
}

static int remove_within(int dir_fd, const char *name, int depth)
{
    if (unlinkat(dir_fd, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return -errno;
    if (!depth)
        return -ENAMETOOLONG;
    auto_directory DIR *directory = directory_open_at(dir_fd, name);
    if (!directory)
        return -errno;
    (void)fchmod(dirfd(directory), S_IRWXU); /* Its creator may have left it read-only. */
    for (const char *entry; (entry = directory_next(directory));) {
        int r = remove_within(dirfd(directory), entry, depth - 1);
        if (r < 0)
            return r;
    }
    return unlinkat(dir_fd, name, AT_REMOVEDIR) < 0 ? -errno : 0;
}

int remove_tree_at(int dir_fd, const char *name)
{
    /* Each level holds a descriptor, and an untrusted program may have made the tree, so the depth
     * is limited. */
    enum { MAX_DEPTH = 256 };
    return remove_within(dir_fd, name, MAX_DEPTH);
}

int sealable_file(const char *name)
{
    int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return fd < 0 ? -errno : fd;
}

int seal_file(int fd, struct bytes content)
{
    int r = write_all(fd, content);
    if (r < 0)
        return r;
    if (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL) < 0 ||
        lseek(fd, 0, SEEK_SET) < 0)
        return -errno;
    return 0;
}

int sealed_file(const char *name, struct bytes content)
{
    auto_close int fd = sealable_file(name);
    int r = fd < 0 ? fd : seal_file(fd, content);
    return r < 0 ? r : take_fd(&fd);
}

int shared_file(const char *name, size_t size)
{
    auto_close int fd = sealable_file(name);
    if (fd < 0 || ftruncate(fd, (off_t)size) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return -errno;
    return take_fd(&fd);
}

int await_fd(int fd, short events, int64_t deadline)
{
    struct pollfd watched = {.fd = fd, .events = events};
    long ready = TEMP_FAILURE_RETRY(poll(&watched, 1, ms_until(deadline)));
    return ready < 0 ? -errno : ready ? 0 : -ETIMEDOUT;
}
