/* The live sessions. */
#pragma once

#include "sessions/session.h"

/* Takes a reference. ERROR_BUSY past the bound in all, or that of its key. */
int registry_add_session(struct session *session, struct error *err);
/* The same refusals, ahead of the work of making a sandbox. */
int registry_check_room(const struct caller *caller, struct error *err);
/* Drops the reference, if it has one. */
void registry_remove_session(struct session *session);

int64_t registry_count_of(const char *owner);
/* Returns a new handle, or NULL. */
struct session *registry_find_session(const char *id);

/* New handles on all of them, newest first. */
struct session_list registry_list_sessions(void);
