#include "environments/directories.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/codec.h"
#include "base/config.h"
#include "base/io.h"
#include "base/log.h"
#include "sandbox/template.h"
#include "store/layout.h"

enum { RANDOM_DIGITS = 16, MOST_DEPTH = 64, BLOCK_BYTES = 512 };
enum { LEAST_ENTRY_BYTES = 4096 }; /* so that a flood of empty files counts too */

static char *home_path;
static int home_fd = -1;

int directories_open(struct error *err)
{
    auto_free char *path = xformat("%s/environments", config.data_dir);
    (void)mkdir(path, PRIVATE_DIRECTORY_MODE);
    home_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    home_path = home_fd < 0 ? NULL : realpath(path, NULL);
    return home_path ? 0 : fail(err, errno, "cannot open %s: %m", path);
}

void directories_close(void)
{
    close_fd(&home_fd);
    free(TAKE(home_path));
}

static int open_directory(int parent_fd, const char *name)
{
    return openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Stops at the first negative result, and returns it. */
static int each_entry(int parent_fd, const char *name,
                      int (*visit)(int dir_fd, const char *name, void *context), void *context)
{
    int fd = open_directory(parent_fd, name);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory) {
        close_fd(&fd);
        return -errno;
    }
    int r = 0;
    for (const struct dirent *entry; r >= 0 && (entry = readdir(directory));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            r = visit(fd, entry->d_name, context);
    (void)closedir(directory);
    return r;
}

static int remove_unless_wanted(__attribute__((unused)) int dir_fd, const char *name, void *wanted)
{
    if (!strings_contain(wanted, name) && strcmp(name, "lost+found") != 0)
        directory_remove(name);
    return 0;
}

void directories_sweep(const struct strings *wanted)
{
    (void)each_entry(home_fd, ".", remove_unless_wanted, (void *)wanted);
}

static char *unique_name(const char *stem)
{
    char digits[RANDOM_DIGITS + 1];
    random_hex(digits, RANDOM_DIGITS);
    return xformat("%s.%s", stem, digits);
}

int directory_create(const char *environment, char **ret_name, struct error *err)
{
    auto_free char *name = unique_name(environment);
    if (mkdirat(home_fd, name, 0755) < 0)
        return fail(err, errno, "cannot make a directory for the environment: %m");
    /* Whatever the umask, so that it stays readable under another --sandbox-uid. */
    if (fchmodat(home_fd, name, 0755, 0) < 0 ||
        fchownat(home_fd, name, sandbox_host_uid(), sandbox_host_gid(), AT_SYMLINK_NOFOLLOW) < 0) {
        int r = fail(err, errno, "cannot give the environment's directory to the sandbox: %m");
        directory_remove(name);
        return r;
    }
    *ret_name = TAKE(name);
    return 0;
}

bool directory_exists(const char *name)
{
    auto_close int fd = open_directory(home_fd, name);
    return fd >= 0;
}

char *directory_path(const char *name)
{
    return xformat("%s/%s", home_path, name);
}

struct survey {
    int64_t bytes, most;
    int depth;
};

static int measure_entry(int dir_fd, const char *name, void *context)
{
    struct survey *survey = context;
    struct stat status;
    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : -errno;
    survey->bytes += MAX((int64_t)status.st_blocks * BLOCK_BYTES, LEAST_ENTRY_BYTES);
    if (survey->bytes > survey->most)
        return -EDQUOT;
    /* A socket or a pipe would let the runs of an environment talk to each other. */
    if (!S_ISDIR(status.st_mode))
        return S_ISREG(status.st_mode) || S_ISLNK(status.st_mode) ? 0 : -ENODEV;
    if (survey->depth == MOST_DEPTH)
        return -ENAMETOOLONG;
    survey->depth++;
    int r = each_entry(dir_fd, name, measure_entry, survey);
    survey->depth--;
    bool was_replaced = r == -ENOENT || r == -ENOTDIR || r == -ELOOP;
    return was_replaced ? 0 : r;
}

int directory_measure(const char *name, int64_t most, int64_t *ret_bytes, struct error *err)
{
    struct survey survey = {.most = most};
    int r = measure_entry(home_fd, name, &survey);
    if (r == -ENODEV)
        return fail(err, -r, "it made a socket or a named pipe, which no environment may hold");
    if (r == -ENAMETOOLONG)
        return fail(err, -r, "it nested directories more than %d deep", MOST_DEPTH);
    if (r < 0 && r != -EDQUOT)
        return fail(err, -r, "cannot measure what it wrote: %m");
    *ret_bytes = survey.bytes;
    return 0;
}

int directory_sync(const char *name, struct error *err)
{
    auto_close int fd = open_directory(home_fd, name);
    return fd < 0 || syncfs(fd) < 0 ? fail(err, errno, "cannot write it to the disk: %m") : 0;
}

struct loosening {
    int depth;
    struct strings *trees; /* those in environments/ that are still to be removed */
};

/* A build can leave what remove_tree_at() cannot take: directories without permissions, and nesting
 * without end. The first are opened up, and the second is cut into trees of their own. */
static int loosen_entry(int dir_fd, const char *name, void *context)
{
    const struct loosening *outer = context;
    struct stat status;
    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(status.st_mode))
        return 0;
    bool is_closed = (status.st_mode & S_IRWXU) != S_IRWXU;
    if (is_closed && fchmodat(dir_fd, name, S_IRWXU, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    if (outer->depth < MOST_DEPTH)
        return each_entry(dir_fd, name, loosen_entry,
                          &(struct loosening){outer->depth + 1, outer->trees});
    auto_free char *tree = unique_name(".cut");
    if (renameat(dir_fd, name, home_fd, tree) < 0)
        return -errno;
    strings_add(outer->trees, tree);
    return 0;
}

void directory_remove(const char *name)
{
    auto_strings struct strings trees = {0};
    strings_add(&trees, name);
    for (size_t i = 0; i < trees.count; i++) {
        int r = loosen_entry(home_fd, trees.items[i], &(struct loosening){.trees = &trees});
        if (r >= 0)
            r = remove_tree_at(home_fd, trees.items[i]);
        if (r < 0)
            log_warning("cannot remove environments/%s: %s", trees.items[i], strerrordesc_np(-r));
    }
}
