/* Watchers report changes to a session's directories. They keep it from nothing: it can be idle,
 * and a pause or a roll-back ends them. An unknown one is ERROR_NOT_FOUND. */
#pragma once

#include "sessions/directory_watch.h"

enum { WATCHER_ID_SIZE = 25 };

/* ERROR_BUSY past a bound. */
int session_watch_directory(struct session *session, const char *path, bool is_recursive,
                            bool with_entries, char ret_id[WATCHER_ID_SIZE], struct error *err);
/* Waits until `deadline` for changes, and visits those since the last call. With a deadline of 0,
 * they include all that was done before this call. A watcher that could not keep up gives what it
 * has, and then fails with ERROR_BUSY. */
int watcher_take_changes(const char *session_id, const char *id, int64_t deadline,
                         change_visitor *visit, void *context, struct error *err);
int watcher_remove(const char *session_id, const char *id, struct error *err);
