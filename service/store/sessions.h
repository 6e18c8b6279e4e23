/* The record of each session, which outlasts it. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"
#include "store/page.h"

struct session_record {
    const char *id, *owner;
    json_t *settings;
    int64_t last_used_at, ended_at; /* or 0 */
    const char *end_reason;         /* or NULL */
};

int store_sessions_add(const char *id, const char *owner, const json_t *settings,
                       struct error *err);
/* Uses the id, the times and the reason. Also forgets sessions that ended `config.retain_days` ago.
 */
void store_sessions_end(const struct session_record *record);
/* Every session that has not ended. `reason` must be a constant. */
void store_sessions_end_all(const char *reason);

/* Calls `found` if there is one. */
int store_sessions_find(const char *id, void (*found)(void *context, const struct session_record *),
                        void *context, struct error *err);
/* With `owner` NULL, everyone's. */
int store_sessions_list(const char *owner, const struct page *page,
                        json_t *(*describe)(const struct session_record *), json_t **ret,
                        struct error *err);
