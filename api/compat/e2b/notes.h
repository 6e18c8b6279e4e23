/* Notes hold what E2B knows of a sandbox and its session does not. A session with no notes is not a
 * sandbox. */
#pragma once

#include <jansson.h>

/* `creation_key` may be NULL. Notes on sandboxes that have ended are dropped in time. */
void notes_add(const char *id, const char *template, const char *creation_key);
/* Returns a new string, or NULL. */
json_t *notes_template(const char *id);
/* Returns the id of a live sandbox that was added with this key, to free(), or NULL. */
char *notes_find_creation(const char *creation_key);

/* Counts from 1 in each context. */
json_int_t notes_count_execution(const char *id, const char *context_id);
void notes_forget_executions(const char *id, const char *context_id);
