#include "network/gateway/mirror/cache.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"

#define DRAFT_PREFIX "draft-"

enum { BLOCK_BYTES = 4096 };

static int directory_fd = -1;
static int64_t capacity;
/* The lock guards `used`, and every change to the directory but the making of a draft. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int64_t used;
static _Atomic int64_t *shown_used;

struct entry {
    char key[SHA256_HEX_SIZE];
    struct timespec used_at;
};

static int64_t space_for(int64_t size)
{
    return roundup(size, BLOCK_BYTES);
}

static void count_locked(int64_t bytes)
{
    *shown_used = used += bytes;
}

static int64_t space_of(const char *name)
{
    struct stat status;
    return fstatat(directory_fd, name, &status, 0) < 0 ? 0 : space_for(status.st_size);
}

static void remove_locked(const char *name)
{
    int64_t space = space_of(name);
    if (unlinkat(directory_fd, name, 0) == 0)
        count_locked(-space);
}

static int compare_use(const void *left, const void *right)
{
    const struct timespec *a = &((const struct entry *)left)->used_at;
    const struct timespec *b = &((const struct entry *)right)->used_at;
    int64_t difference = a->tv_sec != b->tv_sec ? a->tv_sec - b->tv_sec : a->tv_nsec - b->tv_nsec;
    return (difference > 0) - (difference < 0);
}

/* It frees a tenth more than it must, so that the directory is seldom read. It also counts afresh,
 * since an operator may have deleted files. */
static void make_room_locked(int64_t wanted)
{
    auto_buffer struct buffer list = {0};
    auto_directory DIR *directory = directory_open_at(directory_fd, ".");
    struct stat status;
    count_locked(-used);
    for (const char *name; directory && (name = directory_next(directory));) {
        if (fstatat(directory_fd, name, &status, 0) < 0 || !S_ISREG(status.st_mode))
            continue;
        count_locked(space_for(status.st_size));
        struct entry entry = {.used_at = status.st_atim};
        if (snprintf(entry.key, sizeof entry.key, "%s", name) == SHA256_HEX_SIZE - 1)
            buffer_add(&list, &entry, sizeof entry);
    }
    struct entry *entries = (void *)list.data;
    size_t count = list.size / sizeof *entries;
    if (count)
        qsort(entries, count, sizeof *entries, compare_use);
    for (size_t i = 0; i < count && used + wanted > capacity - capacity / 10; i++)
        remove_locked(entries[i].key);
}

void cache_open(const char *path, int64_t max_bytes, _Atomic int64_t *used_bytes)
{
    LOCK(&lock);
    directory_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    capacity = max_bytes;
    shown_used = used_bytes;
    auto_directory DIR *directory = directory_open_at(directory_fd, ".");
    for (const char *name; directory && (name = directory_next(directory));)
        if (bytes_start_with(bytes_of(name), DRAFT_PREFIX))
            (void)unlinkat(directory_fd, name, 0);
    make_room_locked(0);
}

/* The time of last access orders the entries, and that of the last change is their age. */
int cache_find(const char *key, int64_t max_age_seconds)
{
    auto_close int fd = openat(directory_fd, key, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 ||
        (max_age_seconds != ANY_AGE && labs(time(NULL) - status.st_mtime) > max_age_seconds))
        return -1;
    (void)futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}});
    return take_fd(&fd);
}

struct cache_draft cache_begin(void)
{
    struct cache_draft draft = {.name = DRAFT_PREFIX};
    random_hex(draft.name + strlen(DRAFT_PREFIX), sizeof draft.name - sizeof DRAFT_PREFIX);
    draft.fd = openat(directory_fd, draft.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return draft;
}

/* The file grows under the lock, so that a new count includes what is about to be written. */
static bool reserve(struct cache_draft *draft, int64_t size)
{
    int64_t more = space_for(size) - space_for(draft->size);
    if (size > capacity / 2) /* One file must not drive out all others. */
        return false;
    LOCK(&lock);
    if (used + more > capacity)
        make_room_locked(more);
    if (used + more > capacity || ftruncate(draft->fd, size) < 0)
        return false;
    count_locked(more);
    draft->size = size;
    return true;
}

void cache_append(struct cache_draft *draft, struct bytes piece)
{
    if (draft->fd >= 0 &&
        (!reserve(draft, draft->size + (int64_t)piece.size) || write_all(draft->fd, piece) < 0))
        cache_abandon(draft);
}

void cache_commit(struct cache_draft *draft, const char *key, bool is_durable)
{
    if (draft->fd < 0 || (is_durable && fdatasync(draft->fd) < 0))
        return;
    LOCK(&lock);
    int64_t replaced = space_of(key);
    if (renameat(directory_fd, draft->name, directory_fd, key) < 0)
        return;
    count_locked(-replaced);
    close_fd(&draft->fd);
}

void cache_abandon(struct cache_draft *draft)
{
    if (draft->fd < 0)
        return;
    close_fd(&draft->fd);
    LOCK(&lock);
    remove_locked(draft->name);
}
