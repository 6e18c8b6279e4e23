/* The sessions that are in memory: all that run, and those paused ones that a request is about
 * or that are still to be settled (claims.h).
 * Only one that runs has a place, which is what --max-sessions counts. */
#pragma once

#include "sessions/session.h"

/* Takes a reference to each, and a place for each, or for none. ERROR_BUSY past the bound in all,
 * or that of their key. */
int registry_add_sessions(struct session *const *added, size_t count, struct error *err);
/* The same refusals, ahead of the work of making sandboxes. */
int registry_check_room(const struct caller *caller, size_t count, struct error *err);
/* Returns how many sessions the caller's key may run, or 0 for any number. */
int64_t registry_max_running(const struct caller *caller);
/* Drops the reference, if it has one. */
void registry_remove_session(struct session *session);

/* Takes a reference to a paused one. */
void registry_add_paused(struct session *session);
/* It has the refusals of registry_add_sessions(). */
int registry_take_place(struct session *session, struct error *err);
void registry_give_up_place(struct session *session);
/* Drops the paused ones that nobody has a handle on. Returns false if it is empty then. */
bool registry_forget_unused(void);

/* Has `on_change` called when a session comes in, or when one's times have changed. */
void registry_watch(void (*on_change)(void));
void registry_announce_change(void);

int64_t registry_count(void);
int64_t registry_count_of(const char *owner);
/* Returns a new handle, or NULL. */
struct session *registry_find_session(const char *id);

/* New handles on those that have a place, newest first. */
struct session_list registry_list_sessions(void);
/* New handles on those whose rows may have this replica's lease. */
struct session_list registry_list_claimed(void);
/* Takes over a handle. The list must have been filled by nothing else. */
void session_list_add(struct session_list *list, struct session *session);
