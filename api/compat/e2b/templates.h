/* A template is an environment, one of E2B's stock names, or a snapshot. What E2B knows of a
 * snapshot beyond its id is in the snapshot's metadata. */
#pragma once

#include "sessions/sessions.h"

#define E2B_DEFAULT_TEMPLATE "base"
#define E2B_SNAPSHOT_NAME "e2b_name" /* Its value is NAME:TAG. */
#define E2B_SNAPSHOT_MODE "e2b_mode" /* It is there if only files were asked for. */

struct template
{
    const char *environment; /* It borrows the name that was looked up, or is NULL. */
    json_t *snapshot;        /* as the native API shows it, or NULL */
};
void template_free(struct template *template);
#define auto_template __attribute__((cleanup(template_free)))

int e2b_find_template(const struct caller *caller, const char *name, struct template *ret,
                      struct error *err);

/* Returns NAME:TAG for any way of writing a snapshot's name, to free(). */
char *e2b_snapshot_name(const char *written);
/* Gives an array of the caller's own snapshots that have that id or name, newest first. */
int e2b_find_snapshots(const struct caller *caller, const char *written, json_t **ret,
                       struct error *err);
json_t *e2b_describe_snapshot(const json_t *snapshot);
