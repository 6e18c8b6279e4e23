#include "environments/directories.h"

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

enum { RANDOM_DIGITS = 16, MAX_DEPTH = 64, BLOCK_BYTES = 512 };
/* Each entry counts as at least this much, so that a flood of empty files reaches the limit too. */
enum { MIN_ENTRY_BYTES = 4096 };

static char *root_path;
static int root_fd = -1;

int directories_open(const char *root, struct error *err)
{
    auto_free char *path = xformat("%s/%s", config.data_dir, root);
    (void)mkdir(path, PRIVATE_DIRECTORY_MODE);
    root_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    root_path = root_fd < 0 ? NULL : realpath(path, NULL);
    return root_path ? 0 : fail(err, errno, "cannot open %s: %m", path);
}

void directories_close(void)
{
    close_fd(&root_fd);
    free(TAKE(root_path));
}

/* Calls `visit` for each entry of a directory. Stops at the first negative result, and returns
 * it. */
static int each_entry(int parent_fd, const char *name,
                      int (*visit)(int dir_fd, const char *name, void *context), void *context)
{
    auto_directory DIR *directory = directory_open_at(parent_fd, name);
    int r = directory ? 0 : -errno;
    for (const char *entry; directory && r >= 0 && (entry = directory_next(directory));)
        r = visit(dirfd(directory), entry, context);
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
    (void)each_entry(root_fd, ".", remove_unless_wanted, (void *)wanted);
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
    if (mkdirat(root_fd, name, 0755) < 0)
        return fail(err, errno, "cannot make a directory for the environment: %m");
    /* The mode is set regardless of the umask, so that the files stay readable if --sandbox-uid
     * changes. */
    if (fchmodat(root_fd, name, 0755, 0) < 0 ||
        fchownat(root_fd, name, sandbox_host_uid(), sandbox_host_gid(), AT_SYMLINK_NOFOLLOW) < 0) {
        int r = fail(err, errno, "cannot give the environment's directory to the sandbox: %m");
        directory_remove(name);
        return r;
    }
    *ret_name = TAKE(name);
    return 0;
}

int directory_rename(const char *name, const char *new_name, struct error *err)
{
    if (renameat(root_fd, name, root_fd, new_name) < 0)
        return fail(err, errno, "cannot rename the environment's directory: %m");
    return 0;
}

bool directory_exists(const char *name)
{
    auto_directory DIR *directory = directory_open_at(root_fd, name);
    return directory != NULL;
}

char *directory_path(const char *name)
{
    return xformat("%s/%s", root_path, name);
}

struct tree_size {
    int64_t bytes, max_bytes;
    int depth;
};

static int measure_entry(int dir_fd, const char *name, void *context)
{
    struct tree_size *tree_size = context;
    struct stat status;
    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : -errno;
    tree_size->bytes += MAX((int64_t)status.st_blocks * BLOCK_BYTES, MIN_ENTRY_BYTES);
    if (tree_size->bytes > tree_size->max_bytes)
        return -EDQUOT;
    /* A socket or a pipe would let the runs of an environment talk to each other. */
    if (!S_ISDIR(status.st_mode))
        return S_ISREG(status.st_mode) || S_ISLNK(status.st_mode) ? 0 : -ENODEV;
    if (tree_size->depth == MAX_DEPTH)
        return -ENAMETOOLONG;
    tree_size->depth++;
    int r = each_entry(dir_fd, name, measure_entry, tree_size);
    tree_size->depth--;
    bool was_replaced = r == -ENOENT || r == -ENOTDIR || r == -ELOOP;
    return was_replaced ? 0 : r;
}

int directory_measure(const char *name, int64_t max_bytes, int64_t *ret_bytes, struct error *err)
{
    struct tree_size tree_size = {.max_bytes = max_bytes};
    int r = measure_entry(root_fd, name, &tree_size);
    if (r == -ENODEV)
        return fail(err, -r, "it made a socket or a named pipe, which no environment may hold");
    if (r == -ENAMETOOLONG)
        return fail(err, -r, "it nested directories more than %d deep", MAX_DEPTH);
    if (r < 0 && r != -EDQUOT)
        return fail(err, -r, "cannot measure what it wrote: %m");
    *ret_bytes = tree_size.bytes;
    return 0;
}

int directory_sync(const char *name, struct error *err)
{
    auto_directory DIR *directory = directory_open_at(root_fd, name);
    if (!directory || syncfs(dirfd(directory)) < 0)
        return fail(err, errno, "cannot write it to the disk: %m");
    return 0;
}

struct removal {
    int depth;
    struct strings *trees; /* The names in environments/ that are still to be removed. */
};

/* remove_tree_at() fails on directories without permissions and on very deep nesting, and a build
 * can leave both. This restores the permissions, and moves each subtree that is too deep up into
 * environments/, where it is removed separately. */
static int prepare_removal(int dir_fd, const char *name, void *context)
{
    const struct removal *outer = context;
    struct stat status;
    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(status.st_mode))
        return 0;
    bool is_closed = (status.st_mode & S_IRWXU) != S_IRWXU;
    if (is_closed && fchmodat(dir_fd, name, S_IRWXU, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    if (outer->depth < MAX_DEPTH)
        return each_entry(dir_fd, name, prepare_removal,
                          &(struct removal){outer->depth + 1, outer->trees});
    auto_free char *tree = unique_name(".cut");
    if (renameat(dir_fd, name, root_fd, tree) < 0)
        return -errno;
    strings_add(outer->trees, tree);
    return 0;
}

void directory_remove(const char *name)
{
    auto_strings struct strings trees = {0};
    strings_add(&trees, name);
    for (size_t i = 0; i < trees.count; i++) {
        int r = prepare_removal(root_fd, trees.items[i], &(struct removal){.trees = &trees});
        if (r >= 0)
            r = remove_tree_at(root_fd, trees.items[i]);
        if (r < 0)
            log_warning("cannot remove %s/%s: %s", root_path, trees.items[i], strerrordesc_np(-r));
    }
}
