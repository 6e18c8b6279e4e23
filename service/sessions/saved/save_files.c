/* Reads a sandbox's files into an image. A background process may be changing them meanwhile, so a
 * name can vanish or become something else at any step. The walk is breadth first, with the tree's
 * own list as its queue, so depth costs neither stack nor descriptors. */
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/wire.h"
#include "sandbox/files.h"
#include "sandbox/layout.h"
#include "sessions/file_versions.h"
#include "sessions/saved/file_tree.h"

/* The list is in the service's memory. This much holds the names of a million files. */
enum { MAX_TEXT_BYTES = 128 * MIB };

struct saving {
    const struct disk *disk;
    struct image_writer *writer;
    const struct file_cache *old_cache;
    struct file_cache cache;
    struct file_tree *tree;
    json_t *lost;
    json_t *first_names;    /* It maps an inode with several names to its first entry. */
    struct buffer unlocked; /* the indexes of directories whose modes are to be put back */
    char *piece;            /* room for one chunk */
};

static bool is_gone(int result)
{
    return result == -ENOENT || result == -ENOTDIR || result == -ELOOP || result == -EISDIR ||
           result == -EINVAL;
}

/* More was read than would fit the disk again. */
static int refuse_changing(struct error *err)
{
    return refuse(err, ERROR_CONFLICT,
                  "The session's files kept changing while they were being saved. Stop the "
                  "process that writes them, and try again.");
}

static int64_t add_text(struct file_tree *tree, const char *text)
{
    int64_t offset = (int64_t)tree->text.size;
    buffer_add(&tree->text, text, strlen(text) + 1);
    return offset;
}

static void describe(const struct stat *status, struct tree_entry *entry)
{
    entry->mode = status->st_mode;
    entry->size = S_ISREG(status->st_mode) ? status->st_size : 0;
    entry->accessed_s = status->st_atim.tv_sec;
    entry->accessed_ns = status->st_atim.tv_nsec;
    entry->modified_s = status->st_mtim.tv_sec;
    entry->modified_ns = status->st_mtim.tv_nsec;
}

/* Contents */

/* File times advance in ticks, so a change within the tick of the last one would not show. Only a
 * large file is worth waiting for. A time of access far ahead was set by the program. */
static bool has_settled_times(const struct stat *status)
{
    int64_t now = clock_us(CLOCK_REALTIME_COARSE) * 1000;
    bool is_access_real = status->st_atim.tv_sec > 0 && status->st_atim.tv_sec <= time(NULL) + 1;
    int64_t latest =
        MAX(nanoseconds(status->st_ctim), is_access_real ? nanoseconds(status->st_atim) : 0);
    return latest < now || (status->st_blocks * DEV_BSIZE >= MIB && await_tick_after(latest));
}

/* The kernel grants a read lease only then. Should a writer come before it is given up, the signal
 * is one that the service ignores. */
static bool has_no_writer(int file)
{
    return fcntl(file, F_SETSIG, SIGURG) == 0 && fcntl(file, F_SETLEASE, F_RDLCK) == 0 &&
           fcntl(file, F_SETLEASE, F_UNLCK) == 0;
}

static int open_content(int directory, const char *name, struct stat *status, bool *ret_may_cache)
{
    AS_SANDBOX_USER;
    auto_close int file = open_checked(directory, name, O_RDONLY | O_NOATIME);
    if (file < 0)
        return file;
    if (fstat(file, status) < 0)
        return -errno;
    *ret_may_cache = has_settled_times(status) && has_no_writer(file);
    return take_fd(&file);
}

/* Holes are skipped, so the work is bound by what the file holds and not by its length. */
static int read_extents(struct saving *saving, int file, struct tree_entry *entry,
                        struct error *err)
{
    struct file_tree *tree = saving->tree;
    int64_t max_bytes = sandbox_limits(saving->disk->sandbox)->of[LIMIT_DISK_MB] * MIB;
    for (off_t at = 0, hole = 0; at < entry->size;) {
        if (at >= hole && ((at = lseek(file, at, SEEK_DATA)) < 0 || at >= entry->size ||
                           (hole = lseek(file, at, SEEK_HOLE)) <= at))
            break;
        size_t wanted = (size_t)MIN(MIN(hole, entry->size) - at, CHUNK_BYTES);
        ssize_t got = TEMP_FAILURE_RETRY(pread(file, saving->piece, wanted, at));
        if (got <= 0)
            return got ? fail(err, errno, "cannot read a file of the session: %m") : 0;
        if ((tree->content_bytes += got) > max_bytes)
            return refuse_changing(err);
        struct extent extent = {at};
        int r = image_add_chunk(saving->writer, (struct bytes){saving->piece, (size_t)got},
                                &extent.digest, err);
        if (r < 0)
            return r;
        buffer_add(&tree->extents, &extent, sizeof extent);
        entry->extent_count++;
        at += got;
    }
    return 0;
}

static int reuse_extents(struct saving *saving, const struct cached_file *cached,
                         struct tree_entry *entry, struct error *err)
{
    const struct extent *extents = extent_at(&saving->old_cache->extents, cached->first_extent);
    entry->extent_count = cached->extent_count;
    saving->tree->content_bytes += cached->content_bytes;
    buffer_add(&saving->tree->extents, extents, (size_t)cached->extent_count * sizeof *extents);
    int r = 0;
    for (int64_t i = 0; r >= 0 && i < cached->extent_count; i++)
        r = image_reuse_chunk(saving->writer, &extents[i].digest, err);
    return r;
}

/* Returns 1 if the file is gone. `status` is renewed, since the name may be another file's now. */
static int save_content(struct saving *saving, int directory, const char *name, struct stat *status,
                        struct tree_entry *entry, struct error *err)
{
    int64_t bytes_before = saving->tree->content_bytes;
    const struct cached_file *cached = file_cache_find(saving->old_cache, status);
    bool may_cache = cached;
    auto_close int file = cached ? -1 : open_content(directory, name, status, &may_cache);
    if (!cached && file < 0)
        return is_gone(file) ? 1 : fail(err, -file, "cannot open a file of the session: %m");
    describe(status, entry);
    entry->first_extent = (int64_t)(saving->tree->extents.size / sizeof(struct extent));
    int r =
        cached ? reuse_extents(saving, cached, entry, err) : read_extents(saving, file, entry, err);
    if (r >= 0 && may_cache)
        file_cache_add(&saving->cache, status, entry, saving->tree->content_bytes - bytes_before);
    return MIN(r, 0);
}

/* Entries */

/* Returns 1 if the link is gone. */
static int save_target(struct file_tree *tree, int directory, const char *name,
                       struct tree_entry *entry)
{
    AS_SANDBOX_USER;
    char target[PATH_MAX + 1] = "";
    if (readlinkat(directory, name, target, PATH_MAX) <= 0)
        return 1;
    entry->target = add_text(tree, target);
    return 0;
}

/* It is for the last entry. A program can set only user attributes and access control lists, and
 * such a list holds ids of the host. Others, such as SELinux's labels, are the kernel's own. */
static void save_xattrs(struct saving *saving, int directory, const char *name)
{
    AS_SANDBOX_USER;
    struct file_tree *tree = saving->tree;
    auto_free char *path = path_through(directory, name);
    char *names = saving->piece, *value = saving->piece + XATTR_LIST_MAX;
    ssize_t size = llistxattr(path, names, XATTR_LIST_MAX);
    const char *loss = size < 0 && errno == E2BIG ? "only its extended attributes: too many" : NULL;
    for (const char *one = names; one < names + MAX(size, 0); one += strlen(one) + 1) {
        if (bytes_start_with(bytes_of(one), "system.posix_acl"))
            loss = "only its access control list";
        if (!bytes_start_with(bytes_of(one), "user."))
            continue;
        ssize_t got = lgetxattr(path, one, value, XATTR_SIZE_MAX);
        if (got < 0 && errno == EACCES)
            loss = "only its extended attributes: its mode forbids reading them";
        if (got < 0)
            continue;
        wire_add_integer(&tree->xattrs, tree_count(tree) - 1);
        wire_add_text(&tree->xattrs, one);
        wire_add(&tree->xattrs, (struct bytes){value, (size_t)got});
    }
    if (loss)
        note_lost_file(saving->lost, tree, tree_count(tree) - 1, loss);
}

struct inode_key {
    char text[24];
};

static struct inode_key key_of(const struct stat *status)
{
    struct inode_key key;
    (void)snprintf(key.text, sizeof key.text, "%ju", (uintmax_t)status->st_ino);
    return key;
}

static int save_entry(struct saving *saving, int64_t parent, int directory, const char *name,
                      struct stat *status, struct error *err)
{
    struct file_tree *tree = saving->tree;
    struct tree_entry entry = {.parent = parent, .same_as = NO_ENTRY};
    describe(status, &entry);
    bool has_other_names = !S_ISDIR(status->st_mode) && status->st_nlink > 1;
    const json_t *first =
        has_other_names ? json_object_get(saving->first_names, key_of(status).text) : NULL;
    int r = 0;
    if (first)
        entry.same_as = json_integer_value(first);
    else if (S_ISREG(status->st_mode))
        r = save_content(saving, directory, name, status, &entry, err);
    else if (S_ISLNK(status->st_mode))
        r = save_target(tree, directory, name, &entry);
    if (r)
        return MIN(r, 0);

    if (has_other_names && !first)
        (void)json_object_set_new(saving->first_names, key_of(status).text,
                                  json_integer(tree_count(tree)));
    entry.name = add_text(tree, name);
    buffer_add(&tree->entries, &entry, sizeof entry);
    if (!first && !S_ISLNK(entry.mode))
        save_xattrs(saving, directory, name);
    if (tree->text.size + tree->xattrs.size > MAX_TEXT_BYTES)
        return refuse(
            err, ERROR_CONFLICT,
            "The names, link targets and extended attributes of the session's files take more "
            "than 128 MiB, which is more than can be saved.");
    return 0;
}

/* Directories */

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static int open_for_listing(struct saving *saving, int64_t index)
{
    const mode_t needed = S_IRUSR | S_IXUSR;
    auto_close int handle = disk_open_directory(saving->disk, saving->tree, index);
    if (handle < 0)
        return handle;
    mode_t mode = (mode_t)tree_entry(saving->tree, index)->mode;
    if ((mode & needed) != needed) {
        change_mode(handle, mode | needed);
        buffer_add(&saving->unlocked, &index, sizeof index);
    }
    return open_beneath(handle, ".", O_RDONLY | O_DIRECTORY | O_NOATIME);
}

struct listing {
    DIR *directory;
    struct strings names;
    struct stat *statuses; /* A mode of 0 marks a name to pass over. */
};

static void listing_free(struct listing *listing)
{
    directory_close(&listing->directory);
    strings_free(&listing->names);
    free(listing->statuses);
}

static int list_directory(struct saving *saving, int64_t index, struct listing *listing)
{
    AS_SANDBOX_USER;
    auto_close int fd = open_for_listing(saving, index);
    if (fd < 0 || !(listing->directory = fdopendir(fd)))
        return fd < 0 ? fd : -errno;
    int directory = take_fd(&fd);
    struct strings *names = &listing->names;
    for (const char *name; (name = directory_next(listing->directory));)
        strings_add(names, name);
    if (!names->count)
        return 0;
    qsort((void *)names->items, names->count, sizeof *names->items, compare_names);

    /* The system's folders are at the top of the root and of /home. */
    bool is_near_top = index == MOUNT_ROOT || tree_entry(saving->tree, index)->parent == MOUNT_ROOT;
    auto_free char *path = is_near_top ? tree_path(saving->tree, index) : NULL;
    listing->statuses = xcalloc(names->count, sizeof *listing->statuses);
    for (size_t i = 0; i < names->count; i++) {
        auto_free char *inner = path ? xformat("%s/%s", path, names->items[i]) : NULL;
        /* A name that is renamed during the listing can come twice. */
        bool is_repeat = i && !strcmp(names->items[i], names->items[i - 1]);
        if (!is_repeat && !(inner && is_in_system(saving->disk->sandbox, inner)))
            (void)fstatat(directory, names->items[i], &listing->statuses[i], AT_SYMLINK_NOFOLLOW);
    }
    return 0;
}

static int save_directory(struct saving *saving, int64_t index, struct error *err)
{
    __attribute__((cleanup(listing_free))) struct listing listing = {0};
    int r = list_directory(saving, index, &listing);
    if (r == -ENAMETOOLONG) {
        /* It could not be opened by its path to restore it, either. */
        tree_entry(saving->tree, index)->mode = 0;
        note_lost_file(saving->lost, saving->tree, index, "its path is longer than 4,095 bytes");
        return 0;
    }
    if (r < 0)
        return is_gone(r) ? 0 : fail(err, -r, "cannot list a directory of the session: %m");
    for (size_t i = 0; r >= 0 && i < listing.names.count; i++)
        if (listing.statuses[i].st_mode)
            r = save_entry(saving, index, dirfd(listing.directory), listing.names.items[i],
                           &listing.statuses[i], err);
    return r;
}

static int add_mounts(struct saving *saving, struct error *err)
{
    for (int mount = 0; mount < MOUNT_COUNT; mount++) {
        struct stat status;
        if (fstat(saving->disk->mounts[mount], &status) < 0)
            return fail(err, errno, "cannot examine the session's files: %m");
        struct tree_entry entry = {NO_ENTRY, add_text(saving->tree, ""), .same_as = NO_ENTRY};
        describe(&status, &entry);
        buffer_add(&saving->tree->entries, &entry, sizeof entry);
    }
    return 0;
}

/* The deepest go first, while the way to them is still open. */
static void lock_again(const struct saving *saving)
{
    AS_SANDBOX_USER;
    const int64_t *indexes = (const void *)saving->unlocked.data;
    for (size_t i = saving->unlocked.size / sizeof *indexes; i--;) {
        auto_close int handle = disk_open_directory(saving->disk, saving->tree, indexes[i]);
        if (handle >= 0)
            change_mode(handle, (mode_t)tree_entry(saving->tree, indexes[i])->mode);
    }
}

int file_tree_save(const struct disk *disk, struct image_writer *writer, struct file_cache *cache,
                   struct file_tree *tree, json_t *lost, struct error *err)
{
    json_auto_t *first_names = json_object();
    auto_free char *piece = xrealloc(NULL, CHUNK_BYTES, 1);
    struct saving saving = {disk,         writer,      cache,         .tree = tree,
                            .lost = lost, first_names, .piece = piece};
    int64_t max_entries = disk_max_files(sandbox_limits(disk->sandbox)->of[LIMIT_DISK_MB] * MIB);
    int r = add_mounts(&saving, err);
    for (int64_t index = 0; r >= 0 && index < tree_count(tree); index++) {
        if (tree_count(tree) > max_entries)
            r = refuse_changing(err);
        else if (S_ISDIR(tree_entry(tree, index)->mode))
            r = save_directory(&saving, index, err);
    }
    lock_again(&saving);
    buffer_free(&saving.unlocked);

    if (r < 0) {
        file_cache_free(&saving.cache);
        return r;
    }
    file_cache_finish(&saving.cache, tree);
    file_cache_free(cache);
    *cache = saving.cache;
    return 0;
}
