#include "sessions/directory_watch.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "sandbox/files.h"
#include "sandbox/layout.h"

enum {
    /* These three bound all the watches of a session together. */
    MAX_DIRECTORIES = 8192,
    MAX_PATH_BYTES = 2 << 20,
    MAX_STEPS = 500000,

    MAX_CHANGES = 10000,
    MAX_CHANGE_BYTES = 1 << 20,
    /* Entries can be much larger than changes, so those past this many bytes wait for a next call.
     */
    MAX_TAKEN_BYTES = 4 << 20,
    EVENTS = IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_ONLYDIR | IN_EXCL_UNLINK,
};

struct directory_watch {
    struct notifier *notifier;
    int top;
    char *path;
    bool is_recursive;
    /* It maps watch descriptors to relative paths. Each but the top's "" ends with a slash. */
    json_t *directories;
    struct buffer changes; /* Each is a byte for its kind, and its name with a NUL. */
    size_t change_count, last_change;
    /* An upload has just left its interim name, and the event for its real name has this cookie. */
    uint32_t upload_cookie;
    bool upload_is_new;
    bool has_failed;
    struct error failure;
};

/* The kernel's quotas are for the service's whole user, whose other programs need some too. */

static _Atomic int64_t instances_in_use, directories_in_use;

static bool take_of_quota(_Atomic int64_t *used, const char *setting)
{
    auto_buffer struct buffer text = {0};
    bool is_known = read_file_at(AT_FDCWD, setting, 64, &text) >= 0 && text.size;
    if (++*used <= (is_known ? strtoll(text.data, NULL, 10) / 2 : INT64_MAX))
        return true;
    --*used;
    return false;
}

static int refuse_past_quota(const char *setting, struct error *err)
{
    return refuse(err, ERROR_BUSY,
                  "The service watches as much as its host allows. Stop another watcher, or have "
                  "the operator raise fs.inotify.%s.",
                  setting);
}

int notifier_open(struct notifier *ret, struct error *err)
{
    if (!take_of_quota(&instances_in_use, "/proc/sys/fs/inotify/max_user_instances"))
        return refuse_past_quota("max_user_instances", err);
    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (fd < 0) {
        instances_in_use--;
        return errno == EMFILE ? refuse_past_quota("max_user_instances", err)
                               : fail(err, errno, "cannot watch files: %m");
    }
    *ret = (struct notifier){fd, json_object()};
    return 0;
}

void notifier_close(struct notifier *notifier)
{
    close_fd(&notifier->fd);
    json_decref(notifier->users);
    instances_in_use--;
}

/* The queue of changes */

static int refuse_too_fast(struct error *err)
{
    return refuse(err, ERROR_BUSY,
                  "The directory changed faster than its watcher was read, so later changes were "
                  "missed. List the directory, and watch it anew.");
}

static int add_change(struct directory_watch *watch, enum change_kind kind, const char *name,
                      struct error *err)
{
    struct buffer *changes = &watch->changes;
    const char *last = watch->change_count ? changes->data + watch->last_change : NULL;
    if (last && *last == (char)kind && !strcmp(last + 1, name))
        return 0;
    if (watch->change_count == MAX_CHANGES || changes->size > MAX_CHANGE_BYTES)
        return refuse_too_fast(err);
    watch->last_change = changes->size;
    watch->change_count++;
    buffer_add(changes, &(char){(char)kind}, 1);
    buffer_add(changes, name, strlen(name) + 1);
    return 0;
}

/* The watched directories */

struct key {
    char text[16];
};

static struct key key_of(int descriptor)
{
    struct key key;
    (void)snprintf(key.text, sizeof key.text, "%d", descriptor);
    return key;
}

static void forget_directory(struct directory_watch *watch, int descriptor)
{
    struct notifier *notifier = watch->notifier;
    struct key key = key_of(descriptor);
    const json_t *path = json_object_get(watch->directories, key.text);
    if (!path)
        return;
    notifier->directory_count--;
    notifier->path_bytes -= (int64_t)json_string_length(path);
    (void)json_object_del(watch->directories, key.text);
    json_t *users = json_object_get(notifier->users, key.text);
    (void)json_integer_set(users, json_integer_value(users) - 1);
    if (json_integer_value(users))
        return;
    (void)json_object_del(notifier->users, key.text);
    (void)inotify_rm_watch(notifier->fd, descriptor);
    directories_in_use--;
}

static void forget_tree(struct directory_watch *watch, const char *prefix)
{
    const char *key;
    json_t *path;
    void *next;
    json_object_foreach_safe(watch->directories, next, key, path)
    {
        watch->notifier->steps++;
        if (bytes_start_with(json_bytes(path), prefix))
            forget_directory(watch, (int)strtol(key, NULL, 10));
    }
}

static int add_user(struct notifier *notifier, int descriptor, struct error *err)
{
    struct key key = key_of(descriptor);
    json_int_t users = json_integer_value(json_object_get(notifier->users, key.text));
    if (!users && !take_of_quota(&directories_in_use, "/proc/sys/fs/inotify/max_user_watches")) {
        (void)inotify_rm_watch(notifier->fd, descriptor);
        return refuse_past_quota("max_user_watches", err);
    }
    (void)json_object_set_new(notifier->users, key.text, json_integer(users + 1));
    return 0;
}

/* Returns 1 if the directory is new to this watch. */
static int remember_directory(struct directory_watch *watch, int directory, const char *path,
                              struct error *err)
{
    struct notifier *notifier = watch->notifier;
    if (notifier->directory_count == MAX_DIRECTORIES || notifier->path_bytes > MAX_PATH_BYTES)
        return refuse(err, ERROR_BUSY,
                      "A session's watchers can follow %d directories in all, with 2 MiB of paths. "
                      "Watch a smaller tree.",
                      MAX_DIRECTORIES);
    char handle[40];
    (void)snprintf(handle, sizeof handle, "/proc/self/fd/%d", directory);
    int descriptor = inotify_add_watch(notifier->fd, handle, EVENTS);
    if (descriptor < 0 && errno == EACCES) /* The program has just locked it. */
        return 0;
    if (descriptor < 0)
        return errno == ENOSPC ? refuse_past_quota("max_user_watches", err)
                               : fail(err, errno, "cannot watch a directory: %m");
    struct key key = key_of(descriptor);
    const json_t *known = json_object_get(watch->directories, key.text);
    if (known && bytes_equal(json_bytes(known), bytes_of(path)))
        return 0;
    int r = add_user(notifier, descriptor, err);
    if (r < 0)
        return r;
    forget_directory(watch, descriptor); /* It was known by a name that it no longer has. */
    notifier->directory_count++;
    notifier->path_bytes += (int64_t)strlen(path);
    (void)json_object_set_new(watch->directories, key.text, json_string_nocheck(path));
    return 1;
}

/* Watches one directory, and adds those within it to `pending`. */
static int add_directory(struct directory_watch *watch, const char *path, bool is_new,
                         struct strings *pending, struct error *err)
{
    auto_close int fd = open_beneath(watch->top, *path ? path : ".", O_RDONLY | O_DIRECTORY);
    /* It is gone or locked already, or is a folder of the system, which never changes. */
    if (fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP || fd == -EACCES || fd == -EXDEV)
        return 0;
    if (fd == -ENAMETOOLONG)
        return refuse(err, ERROR_INVALID_REQUEST,
                      "The directories are nested too deeply to watch.");
    int r = fd < 0 ? fail(err, -fd, "cannot open a directory to watch: %m")
                   : remember_directory(watch, fd, path, err);
    if (r <= 0 || !watch->is_recursive)
        return r;
    auto_directory DIR *members = directory_open_at(fd, ".");
    for (const struct dirent *member; r >= 0 && members && (member = readdir(members));) {
        const char *name = member->d_name;
        if (!strcmp(name, ".") || !strcmp(name, "..") || is_interim_name(name))
            continue;
        auto_free char *inner = xformat("%s%s/", path, name);
        if (member->d_type == DT_DIR && pending->count <= MAX_DIRECTORIES)
            strings_add(pending, inner);
        inner[strlen(inner) - 1] = '\0';
        /* What was put into a new directory before it was watched has no event. */
        r = is_new ? add_change(watch, CHANGE_CREATE, inner, err) : 0;
        if (r >= 0 && is_new && member->d_type == DT_REG)
            r = add_change(watch, CHANGE_WRITE, inner, err);
        watch->notifier->steps++;
    }
    return r;
}

static int add_tree(struct directory_watch *watch, const char *path, bool is_new, struct error *err)
{
    AS_SANDBOX_USER;
    auto_strings struct strings pending = {0};
    strings_add(&pending, path);
    int r = 0;
    for (size_t i = 0; r >= 0 && i < pending.count; i++)
        r = add_directory(watch, pending.items[i], is_new, &pending, err);
    return r;
}

int directory_watch_new(struct notifier *notifier, int directory, const char *path,
                        bool is_recursive, struct directory_watch **ret, struct error *err)
{
    struct directory_watch *watch = NEW(struct directory_watch);
    *watch =
        (struct directory_watch){notifier, directory, xstrdup(path), is_recursive, json_object()};
    int r = add_tree(watch, "", false, err);
    if (r < 0)
        directory_watch_free(watch);
    else
        *ret = watch;
    return r;
}

void directory_watch_free(struct directory_watch *watch)
{
    forget_tree(watch, "");
    json_decref(watch->directories);
    buffer_free(&watch->changes);
    close_fd(&watch->top);
    free(watch->path);
    free(watch);
}

/* Events */

/* Until an upload is whole it has no name, and the kernel calls it "#INODE". */
static bool is_about_unnamed_file(const struct directory_watch *watch,
                                  const struct inotify_event *event, const char *path)
{
    const char *name = event->name;
    if (!(event->mask & (IN_MODIFY | IN_ATTRIB)) || name[0] != '#' ||
        name[1 + strspn(name + 1, "0123456789")])
        return false;
    AS_SANDBOX_USER;
    auto_close int handle = open_beneath(watch->top, path, O_PATH);
    return handle == -ENOENT;
}

static enum change_kind kind_of(uint32_t mask)
{
    if (mask & (IN_CREATE | IN_MOVED_TO))
        return CHANGE_CREATE;
    if (mask & (IN_DELETE | IN_MOVED_FROM))
        return mask & IN_DELETE ? CHANGE_REMOVE : CHANGE_RENAME;
    return mask & IN_MODIFY ? CHANGE_WRITE : CHANGE_CHMOD;
}

static int handle_change(struct directory_watch *watch, const struct inotify_event *event,
                         const char *path, struct error *err)
{
    /* An upload is renamed into place, and is shown as the write that it stands for. */
    if (is_interim_name(event->name) && event->mask & IN_MOVED_FROM) {
        watch->upload_cookie = event->cookie;
        watch->upload_is_new = !bytes_end_with(bytes_of(event->name), INTERIM_REPLACES);
    }
    if (is_interim_name(event->name) || is_about_unnamed_file(watch, event, path))
        return 0;
    if (event->mask & IN_MOVED_TO && event->cookie == watch->upload_cookie) {
        int r = watch->upload_is_new ? add_change(watch, CHANGE_CREATE, path, err) : 0;
        return r < 0 ? r : add_change(watch, CHANGE_WRITE, path, err);
    }

    enum change_kind kind = kind_of(event->mask);
    int r = add_change(watch, kind, path, err);
    if (r < 0 || !watch->is_recursive || !(event->mask & IN_ISDIR))
        return r;
    if (watch->notifier->steps > MAX_STEPS)
        return refuse_too_fast(err);
    auto_free char *prefix = xformat("%s/", path);
    if (kind == CHANGE_RENAME)
        forget_tree(watch, prefix);
    /* A change of mode may have unlocked it. */
    bool may_be_unwatched = kind == CHANGE_CREATE || kind == CHANGE_CHMOD;
    return may_be_unwatched ? add_tree(watch, prefix, event->mask & IN_CREATE, err) : 0;
}

static int handle_event(struct directory_watch *watch, const struct inotify_event *event,
                        struct error *err)
{
    if (event->mask & IN_Q_OVERFLOW)
        return refuse_too_fast(err);
    if (event->mask & IN_IGNORED)
        forget_directory(watch, event->wd);
    const char *directory = json_text_member(watch->directories, key_of(event->wd).text);
    if (!directory || !event->len)
        return 0;
    auto_free char *path = xformat("%s%s", directory, event->name);
    return handle_change(watch, event, path, err);
}

void directory_watch_handle(struct directory_watch *watch, const struct inotify_event *event)
{
    if (watch->has_failed || handle_event(watch, event, &watch->failure) >= 0)
        return;
    watch->has_failed = true;
    forget_tree(watch, "");
}

/* Taking changes */

bool directory_watch_has_news(const struct directory_watch *watch)
{
    return watch->change_count || watch->has_failed;
}

struct delivery {
    struct change change;
    change_visitor *visit;
    void *context;
    size_t bytes;
};

static void deliver(void *context, const struct file_entry *entry)
{
    struct delivery *delivery = context;
    delivery->change.entry = entry;
    delivery->bytes += entry ? file_entry_size(entry) : 0;
    delivery->visit(delivery->context, &delivery->change);
}

static bool deliver_with_entry(const struct directory_watch *watch, struct delivery *delivery)
{
    AS_SANDBOX_USER;
    const char *name = delivery->change.name, *slash = strrchr(name, '/');
    auto_free char *inner = slash ? xmemdup(name, (size_t)(slash - name)) : xstrdup(".");
    auto_free char *path = session_path(watch->path, name);
    auto_close int parent = open_beneath(watch->top, inner, O_PATH | O_DIRECTORY);
    return parent >= 0 &&
           file_entry_visit(parent, slash ? slash + 1 : name, path, deliver, delivery) >= 0;
}

int directory_watch_take(struct directory_watch *watch, bool with_entries, change_visitor *visit,
                         void *context, struct error *err)
{
    if (!watch->change_count && watch->has_failed) {
        *err = watch->failure;
        return -EOVERFLOW;
    }
    struct delivery delivery = {.visit = visit, .context = context};
    size_t at = 0;
    for (; watch->change_count && delivery.bytes < MAX_TAKEN_BYTES; watch->change_count--) {
        const char *record = watch->changes.data + at;
        enum change_kind kind = (enum change_kind)record[0];
        delivery.change = (struct change){kind, record + 1};
        at += 1 + strlen(record + 1) + 1;
        bool is_gone = kind == CHANGE_REMOVE || kind == CHANGE_RENAME;
        if (!with_entries || is_gone || !deliver_with_entry(watch, &delivery))
            deliver(&delivery, NULL);
    }
    if (watch->change_count) {
        buffer_drop_front(&watch->changes, at);
        watch->last_change -= at;
    } else {
        buffer_free(&watch->changes);
    }
    return 0;
}
