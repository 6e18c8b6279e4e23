/* Notes hold what E2B knows of a sandbox and its session does not. They last until the service
 * stops, and those on sandboxes that have ended are dropped in time. */
#pragma once

#include <jansson.h>

void notes_add_creation(const char *id, const char *creation_key);
/* Returns the id of a live sandbox that was added with this key, to free(), or NULL. */
char *notes_find_creation(const char *creation_key);

/* Counts from 1 in each context. */
json_int_t notes_count_execution(const char *id, const char *context_id);
void notes_forget_executions(const char *id, const char *context_id);
