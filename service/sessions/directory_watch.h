/* Turns inotify's events into the changes of one directory of a sandbox. Directories are opened as
 * in sandbox/files.h, so no link and no mount leads a watch out of the session's own files. The
 * caller does the locking. */
#pragma once

#include <sys/inotify.h>

#include "sessions/files.h"

/* A renamed file is CHANGE_RENAME under its old name, and CHANGE_CREATE under its new one. */
enum change_kind { CHANGE_CREATE, CHANGE_WRITE, CHANGE_REMOVE, CHANGE_RENAME, CHANGE_CHMOD };

struct change {
    enum change_kind kind;
    const char *name; /* It is relative to the watched directory. */
    /* It is the file as it is now, or NULL if that is gone or was not asked for. */
    const struct file_entry *entry;
};
typedef void change_visitor(void *context, const struct change *change);

/* One session's inotify instance, which its watches share. */
struct notifier {
    int fd;
    json_t *users; /* For each watch descriptor, how many watches have it. */
    int64_t directory_count, path_bytes;
    int64_t steps; /* This is the work that the present batch of events has caused. */
};

int notifier_open(struct notifier *ret, struct error *err);
/* Its watches must have been freed. */
void notifier_close(struct notifier *notifier);

struct directory_watch;

/* Takes over `directory`, a descriptor of `path`. */
int directory_watch_new(struct notifier *notifier, int directory, const char *path,
                        bool is_recursive, struct directory_watch **ret, struct error *err);
void directory_watch_free(struct directory_watch *watch);
/* Give every watch of the notifier each of its events. */
void directory_watch_handle(struct directory_watch *watch, const struct inotify_event *event);
/* Whether directory_watch_take() has a change or a failure to tell. */
bool directory_watch_has_news(const struct directory_watch *watch);
int directory_watch_take(struct directory_watch *watch, bool with_entries, change_visitor *visit,
                         void *context, struct error *err);
