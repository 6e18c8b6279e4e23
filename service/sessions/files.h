/* A session's files, by absolute paths from session_path(). The system's folders cannot be reached
 * (ERROR_FORBIDDEN), and no link is followed (ERROR_INVALID_REQUEST). What is missing
 * is ERROR_NOT_FOUND, and a full disk ERROR_TOO_LARGE with -ENOSPC. */
#pragma once

#include <sys/stat.h>

#include "sessions/sessions.h"

/* `path` made absolute from `base`, without "", "." or ".." parts: a string to free(). */
char *session_path(const char *base, const char *path);

/* A descriptor of a regular file. */
int session_open_file(struct session *session, const char *path, int64_t *ret_size,
                      struct error *err);

/* The same for a directory. */
int session_open_directory(struct session *session, const char *path, struct error *err);

/* An upload appears whole when it is finished, with its parents, in place of any old file. */
struct upload;
/* `size` is what is expected, or -1 if that is unknown. The upload keeps the session's handle. */
int upload_begin(struct session *session, const char *path, int64_t size, struct upload **ret,
                 struct error *err);
/* `attributes` is an object of extended attributes, by their full names. */
int upload_set_attributes(struct upload *upload, json_t *attributes, struct error *err);
int upload_write(struct upload *upload, struct bytes piece, struct error *err);
int upload_finish(struct upload *upload, struct stat *ret, struct error *err);
/* NULL is fine. */
void upload_free(struct upload *upload);
/* All of that at once. */
int session_write_file(struct session *session, const char *path, struct bytes content,
                       struct stat *ret, struct error *err);

/* For a moment, a finished upload has an interim name beside its real one. That ends with
 * INTERIM_REPLACES if a file had the real name already. */
#define INTERIM_REPLACES "~"
bool is_interim_name(const char *name);

/* {"path", "size", "media_type", "modified_at"} */
json_t *session_describe_file(const char *shown_path, const struct stat *status);
/* Returns a wall_us() time. */
int64_t file_modified_at(const struct stat *status);
/* An array of those for the regular files under /workspace, by relative path. */
int session_list_files(struct session *session, json_t **ret, struct error *err);

struct file_entry {
    const char *path;
    struct stat status;      /* of a link itself */
    const char *link_target; /* or NULL */
    json_t *attributes;      /* its extended ones, up to ATTRIBUTES_MAX_BYTES; or NULL */
};
enum { ATTRIBUTES_MAX_BYTES = 4096 }; /* of names and values together */
typedef void entry_visitor(void *context, const struct file_entry *entry);

/* Visits a name in a directory that is open. It needs AS_SANDBOX_USER. Returns 1 for a directory,
 * 0 for anything else, or a negative errno. */
int file_entry_visit(int parent, const char *name, const char *path, entry_visitor *visit,
                     void *context);
/* Returns the bytes of its path, its target and its attributes. */
size_t file_entry_size(const struct file_entry *entry);

int session_stat(struct session *session, const char *path, entry_visitor *visit, void *context,
                 struct error *err);
/* All that is in a directory, to `depth` levels, sorted by name at each. ERROR_INVALID_REQUEST for
 * a file, and ERROR_TOO_LARGE past 10,000 entries. */
int session_list_directory(struct session *session, const char *path, int depth,
                           entry_visitor *visit, void *context, struct error *err);
/* With its parents. ERROR_CONFLICT with -EEXIST if it exists. */
int session_make_directory(struct session *session, const char *path, struct error *err);
/* A file, a link or a whole directory. */
int session_remove(struct session *session, const char *path, struct error *err);
/* Creates the parents of `to`. Only a file can be moved to or from /dev/shm. */
int session_move(struct session *session, const char *from, const char *to, struct error *err);
