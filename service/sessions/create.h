/* How a session is built, from a request or from what it was stored with. */
#pragma once

#include "sessions/record.h"
#include "sessions/saved/state.h"

/* Builds a second sandbox for a held session, with the image's state in it, and gives a donor for
 * session_replace_sandbox(). A setting that its key may no longer have is left out and named, since
 * the owner must still get at the files. */
int session_rebuild(struct session *session, const struct image *image,
                    const struct load_options *options, struct session **ret, struct error *err);

/* Starts `count` sessions from one image, all or none. `body` is as for POST /sessions. The first
 * checkpoint of each is like `origin`, which has the image. `own` may be NULL. */
int sessions_start_from(const json_t *body, const struct caller *caller,
                        const struct checkpoint *origin, const struct load_options *options,
                        const struct session_options *own, size_t count, struct session_list *ret,
                        struct error *err);

/* Stores what has changed in its settings, its request or its lifetime. The second is for use
 * within CHANGE_SESSION(). */
int session_store_settings(struct session *session, struct error *err);
int session_store_settings_locked(struct session *session, struct error *err);
