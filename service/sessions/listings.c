#include <dirent.h>
#include <fcntl.h>
#include <limits.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/media.h"
#include "sandbox/files.h"
#include "sandbox/layout.h"
#include "sessions/file_errors.h"
#include "sessions/files.h"

enum { MOST_ENTRIES = 10000, MOST_DEPTH = 32, MOST_PATH_BYTES = 2 << 20 };

json_t *session_describe_file(const char *shown_path, const struct stat *status)
{
    /* A program can set any time, and not every one can be written in RFC 3339. */
    struct timespec time = status->st_mtim;
    bool is_plausible = time.tv_sec > 0 && time.tv_sec < UINT32_MAX;
    int64_t modified = is_plausible ? (int64_t)time.tv_sec * 1000000 + time.tv_nsec / 1000 : 1;
    return json_pack("{s:o, s:I, s:s, s:o}", "path", json_of_text(shown_path), "size",
                     (json_int_t)status->st_size, "media_type", media_type_of(shown_path, false),
                     "modified_at", json_of_time(modified));
}

static int add_file(void *files, const struct walked_file *file)
{
    if (json_object_size(files) == MOST_ENTRIES)
        return -E2BIG;
    (void)json_object_set_new_nocheck(files, file->path,
                                      session_describe_file(file->path, &file->status));
    return 0;
}

static int compare_texts(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void sort_names(struct strings *names)
{
    if (names->count)
        qsort(names->items, names->count, sizeof *names->items, compare_texts);
}

int session_list_files(struct session *session, json_t **ret, struct error *err)
{
    int r = session_touch(session, err);
    if (r < 0)
        return r;
    json_auto_t *by_path = json_object();
    r = sandbox_walk(session->seat.sandbox, SANDBOX_WORKSPACE, add_file, by_path);
    if (r < 0)
        return refuse_file(session, SANDBOX_WORKSPACE, r, err);

    auto_strings struct strings paths = {0};
    for (void *at = json_object_iter(by_path); at; at = json_object_iter_next(by_path, at))
        strings_add(&paths, json_object_iter_key(at));
    sort_names(&paths);
    *ret = json_array();
    for (size_t i = 0; i < paths.count; i++)
        (void)json_array_append(*ret, json_object_get(by_path, paths.items[i]));
    return 0;
}

struct listing {
    const struct sandbox *sandbox;
    entry_visitor *visit;
    void *context;
    size_t count, path_bytes;
};

/* Returns 1 for a directory. */
static int visit_entry(const struct listing *listing, int parent, const char *name,
                       const char *path)
{
    struct file_entry entry = {path};
    if (fstatat(parent, name, &entry.status, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    auto_free char *target = S_ISLNK(entry.status.st_mode) ? xcalloc(PATH_MAX + 1, 1) : NULL;
    if (target && readlinkat(parent, name, target, PATH_MAX) >= 0)
        entry.link_target = target;
    listing->visit(listing->context, &entry);
    return S_ISDIR(entry.status.st_mode);
}

int session_stat(struct session *session, const char *path, entry_visitor *visit, void *context,
                 struct error *err)
{
    int r = session_touch(session, err);
    if (r < 0)
        return r;
    AS_SANDBOX_USER;
    const char *name = NULL;
    auto_close int parent = sandbox_open_parent(session->seat.sandbox, path, false, &name);
    r = parent < 0 ? parent
                   : visit_entry(&(struct listing){NULL, visit, context}, parent, name, path);
    return r < 0 ? refuse_file(session, path, r, err) : 0;
}

static int read_names(struct listing *listing, int directory, struct strings *names)
{
    int fd = fcntl(directory, F_DUPFD_CLOEXEC, 0);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries) {
        close_fd(&fd);
        return -errno;
    }
    for (const struct dirent *entry;
         listing->count <= MOST_ENTRIES && (entry = readdir(entries));) {
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
            continue;
        strings_add(names, entry->d_name);
        listing->count++;
    }
    (void)closedir(entries);
    sort_names(names);
    return listing->count > MOST_ENTRIES ? -E2BIG : 0;
}

static int list_directory(struct listing *listing, const char *path, int depth)
{
    auto_close int directory = sandbox_open(listing->sandbox, path, O_RDONLY | O_DIRECTORY);
    auto_strings struct strings names = {0};
    int r = directory < 0 ? directory : read_names(listing, directory, &names);
    for (size_t i = 0; r >= 0 && i < names.count; i++) {
        auto_free char *inner = xformat("%s/%s", path, names.items[i]);
        listing->path_bytes += strlen(inner);
        if (listing->path_bytes > MOST_PATH_BYTES)
            return -E2BIG;
        /* What the program removes or locks meanwhile is left out. */
        if (visit_entry(listing, directory, names.items[i], inner) == 1 && depth > 1 &&
            list_directory(listing, inner, depth - 1) == -E2BIG)
            r = -E2BIG;
    }
    return r;
}

int session_list_directory(struct session *session, const char *path, int depth,
                           entry_visitor *visit, void *context, struct error *err)
{
    int r = session_touch(session, err);
    if (r < 0)
        return r;
    AS_SANDBOX_USER;
    struct listing listing = {session->seat.sandbox, visit, context};
    r = list_directory(&listing, path, depth < MOST_DEPTH ? depth : MOST_DEPTH);
    return r < 0 ? refuse_file(session, path, r, err) : 0;
}
