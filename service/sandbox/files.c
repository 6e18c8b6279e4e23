#include "sandbox/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "sandbox/layout.h"

enum { WALK_MAX_DEPTH = 64 };

static _Thread_local bool is_sandbox_user;

/* A tmpfs of the sandbox's user namespace has no id for root, so it cannot hold a file of
 * root's. File system ids belong to a thread, so the change affects no other. */
bool sandbox_user_enter(void)
{
    if (is_sandbox_user || geteuid() != 0)
        return false;
    (void)setfsgid(sandbox_host_gid());
    (void)setfsuid(sandbox_host_uid());
    is_sandbox_user = true;
    return true;
}

void sandbox_user_leave(const bool *has_switched)
{
    if (!*has_switched)
        return;
    (void)setfsuid(0);
    (void)setfsgid(getegid());
    is_sandbox_user = false;
}

int open_beneath(int dir_fd, const char *path, int flags)
{
    struct open_how how = {
        .flags = (unsigned)(flags | O_CLOEXEC | (flags & O_PATH ? 0 : O_NONBLOCK | O_NOCTTY)),
        .mode = flags & O_CREAT ? 0644 : 0,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV,
    };
    int fd = (int)syscall(SYS_openat2, dir_fd, path, &how, sizeof how);
    return fd >= 0 ? fd : errno == ENXIO ? -EINVAL : -errno;
}

void change_mode(int handle, mode_t mode)
{
    char path[40];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
    (void)chmod(path, mode);
}

/* A program may lock itself out, as with `chmod -R 644`, and its files are still its output. */
static int unlock_directory(int handle)
{
    const mode_t needed = S_IRUSR | S_IXUSR;
    struct stat status;
    if (handle >= 0 && fstat(handle, &status) == 0 && (status.st_mode & needed) != needed)
        change_mode(handle, status.st_mode | needed);
    return handle;
}

static int open_despite_mode(int dir_fd, const char *name, int flags)
{
    int fd = open_beneath(dir_fd, name, flags);
    if (fd != -EACCES)
        return flags & O_DIRECTORY ? unlock_directory(fd) : fd;
    auto_close int handle = open_beneath(dir_fd, name, O_PATH);
    struct stat status;
    if (handle < 0 || fstat(handle, &status) < 0)
        return -EACCES;
    if (S_ISDIR(status.st_mode))
        return open_beneath(unlock_directory(handle), ".", flags);
    change_mode(handle, status.st_mode | S_IRUSR | S_IWUSR);
    fd = open_beneath(dir_fd, name, flags);
    change_mode(handle, status.st_mode);
    return fd;
}

int open_checked(int dir_fd, const char *name, int flags)
{
    auto_close int fd = open_despite_mode(dir_fd, name, flags);
    struct stat status;
    if (fd < 0 || flags & O_DIRECTORY)
        return take_fd(&fd);
    if (fstat(fd, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? -EISDIR : -EINVAL;
    return take_fd(&fd);
}

/* Their mount points need this check: the kernel guards those only from processes in the same mount
 * namespace, and would let the server remove one. */
bool is_in_system(const struct sandbox *sandbox, const char *path)
{
    if (!path[1] || is_in_private_tree(path))
        return false;
    const char *name = path + (path_is_within(path, "/home") ? strlen("/home/") : 1);
    auto_free char *folder = xmemdup(path + 1, (size_t)(strchrnul(name, '/') - path - 1));
    struct stat status;
    return fstatat(sandbox_root_fd(sandbox), folder, &status, AT_SYMLINK_NOFOLLOW) == 0 ||
           (errno != ENOENT && errno != ENAMETOOLONG);
}

int sandbox_open_mount(const struct sandbox *sandbox, const char *path)
{
    AS_SANDBOX_USER;
    /* The outer root is read-only, so the path to either mount can be trusted. */
    const char *mount = path_is_within(path, SANDBOX_SHM) ? SANDBOX_SHM : OUTER_DISK;
    int handle = openat(sandbox_root_fd(sandbox), mount + 1, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return handle < 0 ? -errno : handle;
}

int sandbox_open_parent(const struct sandbox *sandbox, const char *path, bool create,
                        const char **ret_name)
{
    if (is_in_system(sandbox, path))
        return -EROFS;
    AS_SANDBOX_USER;
    bool is_shm = path_is_within(path, SANDBOX_SHM);
    auto_close int directory = unlock_directory(sandbox_open_mount(sandbox, path));
    if (directory < 0)
        return directory;
    const char *rest = is_shm ? path + strlen(SANDBOX_SHM) : path;
    rest += *rest == '/';
    /* A directory that must stay is named from within, so nothing can be done to its entry. */
    bool stays = !path[1] || is_permanent_directory(path);
    for (const char *end; *rest && (*(end = strchrnul(rest, '/')) || stays); rest = end + !!*end) {
        auto_free char *name = xmemdup(rest, (size_t)(end - rest));
        int inner = open_beneath(directory, name, O_PATH | O_DIRECTORY);
        if (inner == -ENOENT && create) {
            if (mkdirat(directory, name, 0755) < 0 && errno != EEXIST)
                return -errno;
            inner = open_beneath(directory, name, O_PATH | O_DIRECTORY);
        }
        close_fd(&directory);
        directory = unlock_directory(inner);
        if (inner < 0)
            return inner;
    }
    if (!stays && (!*rest || !strcmp(rest, "..")))
        return -EINVAL;
    *ret_name = stays ? "." : rest;
    return take_fd(&directory);
}

int sandbox_open(const struct sandbox *sandbox, const char *path, int flags)
{
    AS_SANDBOX_USER;
    const char *name = NULL;
    auto_close int parent = sandbox_open_parent(sandbox, path, flags & O_CREAT, &name);
    return parent < 0 ? parent : open_checked(parent, name, flags);
}

int sandbox_open_unnamed(const struct sandbox *sandbox, const char *path)
{
    if (is_in_system(sandbox, path))
        return -EROFS;
    AS_SANDBOX_USER;
    /* A file can be linked only within its own mount. */
    const char *place = writable_place_of(path);
    if (!place || !is_permanent_directory(place))
        place = "/";
    auto_close int directory = sandbox_open(sandbox, place, O_RDONLY | O_DIRECTORY);
    if (directory < 0)
        return directory;
    int file = openat(directory, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    return file < 0 ? -errno : file;
}

int sandbox_temporary_file(const struct sandbox *sandbox)
{
    if (sandbox_has_cgroup(sandbox)) {
        int fd = memfd_create("temporary", MFD_CLOEXEC);
        return fd < 0 ? -errno : fd;
    }
    AS_SANDBOX_USER;
    int fd =
        openat(sandbox_root_fd(sandbox), &SHARED_MAPPINGS[1], O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    return fd < 0 ? -errno : fd;
}

int sandbox_write_file(const struct sandbox *sandbox, const char *path, struct bytes content)
{
    auto_close int fd = sandbox_open(sandbox, path, O_WRONLY | O_CREAT | O_TRUNC);
    if (fd < 0)
        return fd;
    /* The mode is set again because the server's umask must not affect the sandbox's files. */
    (void)fchmod(fd, bytes_start_with(content, "#!") ? 0755 : 0644);
    return write_all(fd, content);
}

struct walk {
    int (*visit)(void *context, const struct walked_file *file);
    void *context;
    struct buffer path;
    bool incomplete;
};

static int walk_directory(struct walk *walk, int fd, int depth);

static bool is_npm_install(int dir_fd, const char *name)
{
    if (strcmp(name, "node_modules") != 0)
        return false;
    auto_close int inner = open_checked(dir_fd, name, O_RDONLY | O_DIRECTORY);
    return inner >= 0 &&
           fstatat(inner, ".package-lock.json", &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0;
}

static int walk_entry(struct walk *walk, int dir_fd, const struct dirent *entry, int depth)
{
    struct walked_file file = {.path = walk->path.data, .dir_fd = dir_fd, .name = entry->d_name};
    if (entry->d_type == DT_REG) {
        if (fstatat(dir_fd, file.name, &file.status, AT_SYMLINK_NOFOLLOW) < 0 ||
            !S_ISREG(file.status.st_mode))
            return 0;
        return walk->visit(walk->context, &file);
    }
    if (entry->d_type != DT_DIR || !strcmp(file.name, "__pycache__") ||
        is_npm_install(dir_fd, file.name))
        return 0;
    if (depth == WALK_MAX_DEPTH || walk->path.size > PATH_MAX) {
        walk->incomplete = true;
        return 0;
    }
    buffer_add_text(&walk->path, "/");
    int inner = open_checked(dir_fd, file.name, O_RDONLY | O_DIRECTORY);
    walk->incomplete |= inner < 0 && inner != -ENOENT && inner != -EXDEV;
    return inner < 0 ? 0 : walk_directory(walk, inner, depth + 1);
}

/* This closes `fd`. */
static int walk_directory(struct walk *walk, int fd, int depth)
{
    DIR *directory = fdopendir(fd);
    if (!directory) {
        close_fd(&fd);
        return -errno;
    }
    size_t prefix = walk->path.size;
    int r = 0;
    for (const struct dirent *entry; r >= 0 && (entry = readdir(directory));) {
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
            continue;
        buffer_resize(&walk->path, prefix);
        buffer_add_text(&walk->path, entry->d_name);
        r = walk_entry(walk, fd, entry, depth);
    }
    (void)closedir(directory);
    return r;
}

int sandbox_walk(const struct sandbox *sandbox, const char *directory,
                 int (*visit)(void *context, const struct walked_file *file), void *context)
{
    AS_SANDBOX_USER;
    int fd = sandbox_open(sandbox, directory, O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return fd;
    struct walk walk = {visit, context};
    int r = walk_directory(&walk, fd, 0);
    buffer_free(&walk.path);
    return r < 0 ? r : walk.incomplete;
}

int walked_file_read(const struct walked_file *file, size_t max, struct buffer *out)
{
    if ((size_t)file->status.st_size > max)
        return -EFBIG;
    auto_close int fd = open_checked(file->dir_fd, file->name, O_RDONLY);
    if (fd < 0)
        return fd;
    size_t size = (size_t)file->status.st_size;
    ssize_t got = read(fd, buffer_reserve(out, size), size);
    if (got < 0)
        return -errno;
    buffer_resize(out, out->size + (size_t)got);
    return 0;
}
