/* What saving and restoring files share: paths, the sandbox's mounts, and the cache. */
#include "sessions/saved/file_tree.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "sandbox/files.h"
#include "sandbox/layout.h"

void file_tree_free(struct file_tree *tree)
{
    buffer_free(&tree->entries);
    buffer_free(&tree->extents);
    buffer_free(&tree->text);
    buffer_free(&tree->xattrs);
}

void note_lost(json_t *lost, const char *name, const char *reason)
{
    (void)json_array_append_new(
        lost, json_pack("{s:o, s:o}", "name", json_of_text(name), "reason", json_of_text(reason)));
}

/* Returns "./a/b" for the entry's path within its mount. */
static char *path_in_mount(const struct file_tree *tree, int64_t index, enum mount *ret_mount)
{
    size_t size = 1;
    for (int64_t at = index; at >= MOUNT_COUNT; at = tree_entry(tree, at)->parent)
        size += 1 + strlen(tree->text.data + tree_entry(tree, at)->name);
    char *path = xcalloc(size + 1, 1);
    for (; index >= MOUNT_COUNT; index = tree_entry(tree, index)->parent) {
        struct bytes name = bytes_of(tree->text.data + tree_entry(tree, index)->name);
        size -= name.size;
        memcpy(path + size, name.data, name.size);
        path[--size] = '/';
    }
    path[0] = '.';
    *ret_mount = (enum mount)index;
    return path;
}

char *tree_path(const struct file_tree *tree, int64_t index)
{
    enum mount mount;
    auto_free char *path = path_in_mount(tree, index, &mount);
    return xformat("%s%s", mount == MOUNT_SHM ? SANDBOX_SHM : "", path + 1);
}

char *path_through(int directory, const char *name)
{
    return xformat("/proc/self/fd/%d/%s", directory, name);
}

void note_lost_file(json_t *lost, const struct file_tree *tree, int64_t index, const char *reason)
{
    enum { MAX_LOST_FILES = 100, MAX_SHOWN_BYTES = 200 };
    if (json_array_size(lost) >= MAX_LOST_FILES)
        return;
    auto_free char *path = tree_path(tree, index);
    auto_free char *shown =
        xformat("%.*s%s", MAX_SHOWN_BYTES, path, strlen(path) > MAX_SHOWN_BYTES ? "…" : "");
    note_lost(lost, shown, reason);
}

/* Mounts */

int disk_open(struct disk *disk, const struct sandbox *sandbox, struct error *err)
{
    if (disk->sandbox)
        return 0;
    auto_close int root = sandbox_open_mount(sandbox, "/");
    auto_close int shm = root < 0 ? root : sandbox_open_mount(sandbox, SANDBOX_SHM);
    if (shm < 0)
        return fail(err, -shm, "cannot reach the session's files: %m");
    *disk = (struct disk){sandbox, {take_fd(&root), take_fd(&shm)}};
    return 0;
}

void disk_close(struct disk *disk)
{
    for (int mount = 0; disk->sandbox && mount < MOUNT_COUNT; mount++)
        close_fd(&disk->mounts[mount]);
    disk->sandbox = NULL;
}

int disk_open_directory(const struct disk *disk, const struct file_tree *tree, int64_t index)
{
    /* Opening "." would need a permission that the directory may lack. */
    if (index < MOUNT_COUNT) {
        int copy = fcntl(disk->mounts[index], F_DUPFD_CLOEXEC, 0);
        return copy < 0 ? -errno : copy;
    }
    enum mount mount;
    auto_free char *path = path_in_mount(tree, index, &mount);
    return open_beneath(disk->mounts[mount], path, O_PATH | O_DIRECTORY);
}

/* The cache. A write changes a file's time of change, unless it goes through a shared mapping.
 * Making a mapping changes the time of access, since a session's disk is mounted with strictatime.
 * So a file is unchanged if both times are, and nobody had it open for writing when they were read.
 */

void file_cache_add(struct file_cache *cache, const struct stat *status,
                    const struct tree_entry *entry, int64_t content_bytes)
{
    struct cached_file file = {status->st_ino,      status->st_ctim,     status->st_atim,
                               entry->first_extent, entry->extent_count, content_bytes};
    buffer_add(&cache->files, &file, sizeof file);
}

static int compare_inodes(const void *left, const void *right)
{
    uint64_t a = ((const struct cached_file *)left)->inode;
    uint64_t b = ((const struct cached_file *)right)->inode;
    return (a > b) - (a < b);
}

void file_cache_finish(struct file_cache *cache, const struct file_tree *tree)
{
    if (!cache->files.size)
        return;
    qsort(cache->files.data, cache->files.size / sizeof(struct cached_file),
          sizeof(struct cached_file), compare_inodes);
    buffer_add(&cache->extents, tree->extents.data, tree->extents.size);
}

static bool is_same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

const struct cached_file *file_cache_find(const struct file_cache *cache, const struct stat *status)
{
    const struct cached_file *file =
        bsearch(&(struct cached_file){status->st_ino}, buffer_bytes(&cache->files).data,
                cache->files.size / sizeof *file, sizeof *file, compare_inodes);
    bool is_unchanged = file && is_same_time(file->changed, status->st_ctim) &&
                        is_same_time(file->accessed, status->st_atim);
    return is_unchanged ? file : NULL;
}

void file_cache_free(struct file_cache *cache)
{
    buffer_free(&cache->files);
    buffer_free(&cache->extents);
}
