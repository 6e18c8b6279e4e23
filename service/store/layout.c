#include "store/layout.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/io.h"

int create_private_file(int directory_fd, const char *name)
{
    int fd = openat(directory_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE_MODE);
    if (fd < 0)
        return -errno;
    /* A file that root makes in another user's directory would lock that user's server out. */
    struct stat directory;
    if (geteuid() == 0 && fstat(directory_fd, &directory) == 0)
        (void)!fchown(fd, directory.st_uid, directory.st_gid);
    return fd;
}

bool directory_has_entries(int parent_fd, const char *name)
{
    /* The final dot follows a link, which an operator may have put there to use another disk. */
    auto_free char *path = xformat("%s/.", name);
    auto_directory DIR *directory = directory_open_at(parent_fd, path);
    if (!directory)
        return errno != ENOENT;
    for (const char *entry; (entry = directory_next(directory));)
        if (strcmp(entry, "lost+found") != 0)
            return true;
    return false;
}

int data_directory_open(struct error *err)
{
    int r = make_directories(config.data_dir, PRIVATE_DIRECTORY_MODE);
    if (r < 0)
        return fail(err, -r, "cannot create it: %m");
    int fd = open(config.data_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? fail(err, errno, "cannot open it: %m") : fd;
}

/* A record lock is not inherited by children, and ends with the process however that dies. */
int data_directory_claim(int directory_fd, struct error *err)
{
    auto_close int lock_fd = openat(directory_fd, SERVER_LOCK_FILE,
                                    O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, PRIVATE_FILE_MODE);
    if (lock_fd < 0)
        return fail(err, errno, "cannot open " SERVER_LOCK_FILE ": %m");
    struct flock lock = {.l_type = F_WRLCK};
    if (fcntl(lock_fd, F_SETLK, &lock) == 0)
        return take_fd(&lock_fd);
    if (errno != EAGAIN && errno != EACCES)
        return fail(err, errno, "cannot lock " SERVER_LOCK_FILE ": %m");
    (void)fcntl(lock_fd, F_GETLK, &lock);
    return fail(err, EBUSY,
                "it is already in use by another server (process %d); stop that one, or use"
                " another --data-dir",
                lock.l_pid);
}
