/* The record of each session, which outlasts the session. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"
#include "store/page.h"

struct session_record {
    const char *id, *owner;
    json_t *settings;
    int64_t last_used_at, ended_at; /* These are 0 until it ends. */
    const char *end_reason;         /* It is NULL until it ends. */
};

int store_sessions_add(const char *id, const char *owner, const json_t *settings,
                       struct error *err);
/* Records the times and the reason of the session with that id, with the next commit. */
void store_sessions_end(const struct session_record *record);
/* Ends every session that is on record as live. `reason` must be a constant. */
void store_sessions_end_all(const char *reason);

/* Calls `found` if there is one. */
int store_sessions_find(const char *id, void (*found)(void *context, const struct session_record *),
                        void *context, struct error *err);
/* Lists everyone's sessions if `owner` is NULL. */
int store_sessions_list(const char *owner, const struct page *page,
                        json_t *(*describe)(const struct session_record *), json_t **ret,
                        struct error *err);
