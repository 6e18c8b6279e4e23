/* Writes an image's files into a sandbox in which nothing has run, so nothing races with this. Each
 * entry is made by its one name in a directory that was opened without following a link. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/thread.h"
#include "base/wire.h"
#include "host/isolation.h"
#include "sandbox/files.h"
#include "sandbox/landlock.h"
#include "sandbox/layout.h"
#include "sessions/file_versions.h"
#include "sessions/saved/file_tree.h"

enum { MAX_EXTENTS_AHEAD = 512 };

/* The contents of extents that follow each other. Small files are read many at a time, since each
 * read may be a round trip to the database. */
struct read_ahead {
    int64_t first;
    size_t count, ends[MAX_EXTENTS_AHEAD];
    struct buffer contents;
};

struct restoring {
    struct disk disk;
    const struct image *image;
    const struct file_tree *tree;
    struct file_cache *cache;
    bool *is_left_out; /* for each entry */
    struct read_ahead ahead;
    int64_t latest_change_ns;
    struct wire_reader xattrs; /* those that are still to be set */
    json_t *lost;
    struct error *err;
    int result;
};

static const char *name_of(const struct file_tree *tree, const struct tree_entry *entry)
{
    return tree->text.data + entry->name;
}

static int fail_at(const struct restoring *restoring, int64_t index, int result, struct error *err)
{
    if (result == -ENOSPC)
        return error_set(err, ERROR_CONFLICT, ENOSPC, NULL,
                         "The saved files do not fit in the session's limits.disk_mb of %" PRId64
                         ".",
                         sandbox_limits(restoring->disk.sandbox)->of[LIMIT_DISK_MB]);
    auto_free char *path = tree_path(restoring->tree, index);
    return fail(err, -result, "cannot restore %.400s: %m", path);
}

static int set_attributes(int directory, const char *name, const struct tree_entry *entry)
{
    const struct timespec times[] = {{entry->accessed_s, entry->accessed_ns},
                                     {entry->modified_s, entry->modified_ns}};
    /* The mode comes last, since a directory is named from within, and may forbid that. */
    if (utimensat(directory, name, times, AT_SYMLINK_NOFOLLOW) < 0 ||
        (!S_ISLNK(entry->mode) && fchmodat(directory, name, entry->mode & ALLPERMS, 0) < 0))
        return -errno;
    return 0;
}

/* It comes before the entry's own mode, which may forbid it. */
static void set_xattrs(struct restoring *restoring, int directory, int64_t index)
{
    bool has_failed = false;
    for (struct wire_reader next = restoring->xattrs; next.rest.size; restoring->xattrs = next) {
        int64_t owner = wire_read_integer(&next);
        const char *name = wire_read_text(&next);
        struct bytes value = wire_read(&next);
        if (owner > index || next.broken)
            break;
        if (owner < index) /* That entry was left out. */
            continue;
        AS_SANDBOX_USER;
        auto_free char *path =
            path_through(directory, name_of(restoring->tree, tree_entry(restoring->tree, index)));
        has_failed |= lsetxattr(path, name, value.data, value.size, 0) < 0;
    }
    if (has_failed)
        note_lost_file(restoring->lost, restoring->tree, index,
                       "only its extended attributes: the disk would not take them");
}

static int create_file(int directory, const char *name)
{
    AS_SANDBOX_USER;
    return open_beneath(directory, name, O_WRONLY | O_CREAT | O_EXCL);
}

static int finish_file(struct restoring *restoring, int directory, int file,
                       const struct tree_entry *entry, int64_t content_bytes)
{
    AS_SANDBOX_USER;
    struct stat status;
    int r = ftruncate(file, entry->size) < 0
                ? -errno
                : set_attributes(directory, name_of(restoring->tree, entry), entry);
    if (r >= 0 && fstat(file, &status) == 0) {
        file_cache_add(restoring->cache, &status, entry, content_bytes);
        restoring->latest_change_ns = nanoseconds(status.st_ctim);
    }
    return r;
}

/* Reads about CHUNK_BYTES, from an extent of that entry on. */
static int read_ahead(struct restoring *restoring, int64_t index, int64_t first, struct error *err)
{
    const struct file_tree *tree = restoring->tree;
    struct read_ahead *ahead = &restoring->ahead;
    struct digest digests[MAX_EXTENTS_AHEAD];
    ahead->first = first;
    ahead->count = 0;
    for (int64_t bytes = 0;
         bytes < CHUNK_BYTES && ahead->count < MAX_EXTENTS_AHEAD && index < tree_count(tree);) {
        const struct tree_entry *entry = tree_entry(tree, index);
        int64_t next = first + (int64_t)ahead->count;
        if (next < entry->first_extent || next >= entry->first_extent + entry->extent_count) {
            index++;
            continue;
        }
        const struct extent *extent = extent_at(&tree->extents, next);
        digests[ahead->count++] = extent->digest;
        bytes += entry->size - extent->offset;
    }
    buffer_resize(&ahead->contents, 0);
    return image_read_chunks(restoring->image, digests, ahead->count, &ahead->contents, ahead->ends,
                             err);
}

static int read_extent(struct restoring *restoring, int64_t index, int64_t extent,
                       struct bytes *ret, struct error *err)
{
    const struct read_ahead *ahead = &restoring->ahead;
    bool is_read = extent >= ahead->first && extent < ahead->first + (int64_t)ahead->count;
    int r = is_read ? 0 : read_ahead(restoring, index, extent, err);
    if (r < 0)
        return r;
    int64_t at = extent - ahead->first;
    size_t start = at ? ahead->ends[at - 1] : 0;
    *ret = (struct bytes){buffer_bytes(&ahead->contents).data + start, ahead->ends[at] - start};
    return 0;
}

static int restore_file(struct restoring *restoring, int directory, int64_t index,
                        struct error *err)
{
    const struct tree_entry *entry = tree_entry(restoring->tree, index);
    auto_close int file = create_file(directory, name_of(restoring->tree, entry));
    int r = file;
    if (r >= 0)
        set_xattrs(restoring, directory, index);
    int64_t content_bytes = 0;
    for (int64_t i = 0; r >= 0 && i < entry->extent_count; i++) {
        const struct extent *extent = extent_at(&restoring->tree->extents, entry->first_extent + i);
        struct bytes piece = {0};
        r = read_extent(restoring, index, entry->first_extent + i, &piece, err);
        if (r < 0)
            return r;
        r = lseek(file, extent->offset, SEEK_SET) < 0 ? -errno : write_all(file, piece);
        content_bytes += (int64_t)piece.size;
    }
    if (r >= 0)
        r = finish_file(restoring, directory, file, entry, content_bytes);
    return r < 0 ? fail_at(restoring, index, r, err) : 0;
}

/* Makes anything that has no content of its own. */
static int create_node(const struct restoring *restoring, int directory,
                       const struct tree_entry *entry)
{
    AS_SANDBOX_USER;
    const struct file_tree *tree = restoring->tree;
    const char *name = name_of(tree, entry);
    if (entry->same_as != NO_ENTRY) {
        const struct tree_entry *first = tree_entry(tree, entry->same_as);
        auto_close int from = disk_open_directory(&restoring->disk, tree, first->parent);
        if (from < 0)
            return from;
        return linkat(from, name_of(tree, first), directory, name, 0) < 0 ? -errno : 0;
    }
    /* A directory gets its mode and times once all is in it. Some come with the sandbox. */
    if (S_ISDIR(entry->mode))
        return mkdirat(directory, name, S_IRWXU) < 0 && errno != EEXIST ? -errno : 0;
    int r = S_ISLNK(entry->mode) ? symlinkat(tree->text.data + entry->target, directory, name)
                                 : mknodat(directory, name, entry->mode & S_IFMT, 0);
    return r < 0 ? -errno : set_attributes(directory, name, entry);
}

/* A folder that the session made may since have become one that the service shows from the host. */
static bool must_leave_out(const struct restoring *restoring, int64_t index, json_t *lost)
{
    const struct tree_entry *entry = tree_entry(restoring->tree, index);
    if (!entry->mode || restoring->is_left_out[entry->parent])
        return true;
    bool has_lost_its_file = entry->same_as != NO_ENTRY && restoring->is_left_out[entry->same_as];
    bool is_near_top = entry->parent == MOUNT_ROOT ||
                       tree_entry(restoring->tree, entry->parent)->parent == MOUNT_ROOT;
    auto_free char *path =
        is_near_top || has_lost_its_file ? tree_path(restoring->tree, index) : NULL;
    if (has_lost_its_file)
        note_lost(lost, path, "it is a hard link into what is now a folder of the system");
    else if (is_near_top && is_in_system(restoring->disk.sandbox, path))
        note_lost(lost, path, "that is now a read-only folder of the system");
    else
        return false;
    return true;
}

static int open_directory(const struct restoring *restoring, int64_t index)
{
    AS_SANDBOX_USER;
    return disk_open_directory(&restoring->disk, restoring->tree, index);
}

static int restore_entries(struct restoring *restoring, struct error *err)
{
    auto_close int directory = -1;
    int64_t opened = NO_ENTRY;
    for (int64_t index = MOUNT_COUNT; index < tree_count(restoring->tree); index++) {
        const struct tree_entry *entry = tree_entry(restoring->tree, index);
        if ((restoring->is_left_out[index] = must_leave_out(restoring, index, restoring->lost)))
            continue;
        if (entry->parent != opened) {
            close_fd(&directory);
            directory = open_directory(restoring, opened = entry->parent);
        }
        bool has_content = S_ISREG(entry->mode) && entry->same_as == NO_ENTRY;
        int r = directory < 0 || has_content ? directory : create_node(restoring, directory, entry);
        if (r < 0)
            return fail_at(restoring, index, r, err);
        if (S_ISDIR(entry->mode))
            set_xattrs(restoring, directory, index);
        if (has_content && (r = restore_file(restoring, directory, index, err)) < 0)
            return r;
    }
    return 0;
}

/* The deepest go first, while the way to them is still open. */
static int finish_directories(const struct restoring *restoring, struct error *err)
{
    AS_SANDBOX_USER;
    for (int64_t index = tree_count(restoring->tree); index--;) {
        const struct tree_entry *entry = tree_entry(restoring->tree, index);
        if (!S_ISDIR(entry->mode) || restoring->is_left_out[index])
            continue;
        auto_close int directory = open_directory(restoring, index);
        int r = directory < 0 ? directory : set_attributes(directory, ".", entry);
        if (r < 0)
            return fail_at(restoring, index, r, err);
    }
    return 0;
}

/* The session may have removed one of these, or put a file in its place. */
static void remove_optional_directories(const struct disk *disk)
{
    AS_SANDBOX_USER;
    for (int i = 0; i < WRITABLE_PLACE_COUNT; i++)
        if (!is_permanent_directory(writable_places[i]))
            (void)unlinkat(disk->mounts[MOUNT_ROOT], writable_places[i] + 1, AT_REMOVEDIR);
}

/* Without root, the sandbox's user is the service's own on the host. So the kernel is told that
 * this thread may write, make and remove files only on the sandbox's disk. The database's files
 * are open already. Before its second version, Landlock would also forbid hard links. */
static int confine_thread(const struct disk *disk, struct error *err)
{
    if (isolation.landlock_abi < 2)
        return 0;
    const uint64_t changes =
        (ACCESS_UP_TO_REFER | (isolation.landlock_abi >= 3 ? ACCESS_TRUNCATE : 0)) &
        ~(LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR);
    struct ruleset_attributes attributes = {.handled_files = changes};
    auto_close int ruleset =
        (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0);
    long r = ruleset;
    for (int mount = 0; r >= 0 && mount < MOUNT_COUNT; mount++)
        r = syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH,
                    &(struct landlock_path_beneath_attr){changes, disk->mounts[mount]}, 0);
    if (r < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
        return fail(err, errno, "cannot confine the thread that restores files: %m");
    return 0;
}

/* It has a thread of its own, since a confinement cannot be undone. */
static void *restore_confined(void *argument)
{
    struct restoring *restoring = argument;
    int r = confine_thread(&restoring->disk, restoring->err);
    if (r >= 0) {
        remove_optional_directories(&restoring->disk);
        r = restore_entries(restoring, restoring->err);
    }
    restoring->result = r < 0 ? r : finish_directories(restoring, restoring->err);
    return NULL;
}

int file_tree_restore(const struct sandbox *sandbox, const struct image *image,
                      const struct file_tree *tree, struct file_cache *cache, json_t *lost,
                      struct error *err)
{
    auto_free bool *is_left_out = xcalloc((size_t)tree_count(tree), sizeof(bool));
    struct restoring restoring = {
        .image = image,
        .tree = tree,
        .cache = cache,
        .is_left_out = is_left_out,
        .xattrs = {buffer_bytes(&tree->xattrs)},
        .lost = lost,
        .err = err,
    };
    int r = disk_open(&restoring.disk, sandbox, err);
    if (r < 0)
        return r;
    pthread_t thread;
    r = thread_start("restore-files", restore_confined, &restoring, &thread, err);
    if (r >= 0) {
        (void)pthread_join(thread, NULL);
        r = restoring.result;
    }
    disk_close(&restoring.disk);
    buffer_free(&restoring.ahead.contents);

    /* From the next tick on, any change to a file shows in its times. */
    if (r >= 0 && await_tick_after(restoring.latest_change_ns))
        file_cache_finish(cache, tree);
    else
        file_cache_free(cache);
    return r;
}
