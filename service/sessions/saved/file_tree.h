/* A session's writable files as an image holds them: a list of entries, whose contents are chunks.
 *
 * The service makes the list itself and the store authenticates it, so a program decides only what
 * is in its own files and what they are called. Both directions work as the sandbox's user, stay
 * within its two writable mounts, and follow no link. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "sandbox/sandbox.h"
#include "store/images.h"

/* The next two structs are stored as they are in memory, so they must never change. */
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "stored entries are little-endian");

enum { NO_ENTRY = -1 };

struct tree_entry {
    int64_t parent;       /* an earlier entry, or NO_ENTRY for the top of a mount */
    int64_t name, target; /* offsets in the tree's text; only a symbolic link has a target */
    int64_t same_as;      /* the earlier entry of which this is a hard link, or NO_ENTRY */
    int64_t mode, size;
    int64_t accessed_s, accessed_ns, modified_s, modified_ns;
    int64_t first_extent, extent_count; /* What they do not cover is a hole. */
};

struct extent {
    int64_t offset;
    struct digest digest;
};

/* The first entries are the tops of these mounts. The members of a directory follow each other. */
enum mount { MOUNT_ROOT, MOUNT_SHM, MOUNT_COUNT };

struct file_tree {
    struct buffer entries, extents, text;
    struct buffer xattrs; /* The wire fields ENTRY NAME VALUE for each, in the entries' order. */
    int64_t content_bytes;
};
void file_tree_free(struct file_tree *tree);
#define auto_file_tree __attribute__((cleanup(file_tree_free)))

static inline int64_t tree_count(const struct file_tree *tree)
{
    return (int64_t)(tree->entries.size / sizeof(struct tree_entry));
}

static inline struct tree_entry *tree_entry(const struct file_tree *tree, int64_t index)
{
    return (struct tree_entry *)(void *)tree->entries.data + index;
}

static inline const struct extent *extent_at(const struct buffer *extents, int64_t index)
{
    return (const struct extent *)(const void *)buffer_bytes(extents).data + index;
}

/* Returns the entry's absolute path, to free(). */
char *tree_path(const struct file_tree *tree, int64_t index);

/* Handles on the tops of a sandbox's writable mounts. They still work after it has been killed. */
struct disk {
    const struct sandbox *sandbox; /* NULL until it is opened */
    int mounts[MOUNT_COUNT];
};
/* It does nothing to one that is open. */
int disk_open(struct disk *disk, const struct sandbox *sandbox, struct error *err);
void disk_close(struct disk *disk);
/* Returns an O_PATH handle on a directory of the tree, or a negative errno. */
int disk_open_directory(const struct disk *disk, const struct file_tree *tree, int64_t index);

/* Remembers which chunks a sandbox's files had when they were last saved or restored, so that one
 * that has not been touched since need not be read again. */
struct file_cache {
    struct buffer files, extents;
};
struct cached_file {
    uint64_t inode;
    struct timespec changed, accessed;
    int64_t first_extent, extent_count, content_bytes;
};
/* Adds a file whose extents are those of `entry`. file_cache_finish() must follow the last. */
void file_cache_add(struct file_cache *cache, const struct stat *status,
                    const struct tree_entry *entry, int64_t content_bytes);
void file_cache_finish(struct file_cache *cache, const struct file_tree *tree);
/* Returns NULL unless the file is as it was. */
const struct cached_file *file_cache_find(const struct file_cache *cache,
                                          const struct stat *status);
void file_cache_free(struct file_cache *cache);

/* Adds the files' contents to the image, fills the empty `tree`, and renews `cache`. What cannot be
 * carried is appended to `lost` as {"name", "reason"}. */
int file_tree_save(const struct disk *disk, struct image_writer *writer, struct file_cache *cache,
                   struct file_tree *tree, json_t *lost, struct error *err);
/* No program may have run in the sandbox yet. It fills the empty `cache`. */
int file_tree_restore(const struct sandbox *sandbox, const struct image *image,
                      const struct file_tree *tree, struct file_cache *cache, json_t *lost,
                      struct error *err);

/* The calls for extended attributes take no directory. This path leads to the name in one. */
char *path_through(int directory, const char *name);
/* Notes a loss at that entry, unless the list is long already. */
void note_lost_file(json_t *lost, const struct file_tree *tree, int64_t index, const char *reason);

/* Appends {"name", "reason"} to an array. */
void note_lost(json_t *lost, const char *name, const char *reason);
