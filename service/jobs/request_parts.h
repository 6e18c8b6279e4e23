/* The parts of an /execute body that other requests have too. As in fields.h, what is absent leaves
 * its output as it was. */
#pragma once

#include "base/limits.h"
#include "base/strings.h"
#include "jobs/fields.h"

/* `args` and `env`, within what exec can take. They add to the list, which is the caller's to free
 * even after a refusal. `env` gives NAME=VALUE. */
int field_args(struct fields fields, struct strings *args, struct error *err);
int field_env(struct fields fields, struct strings *env, struct error *err);
/* `limits`, up to `config.max_limits`. */
int field_limits(struct fields fields, struct limits *limits, struct error *err);
/* `metadata`, as a new object of strings, numbers and booleans. */
int field_metadata(struct fields fields, json_t **metadata, struct error *err);

/* Refuses a limit that stands outside `limits`, and names that other products use, pointing at the
 * field that was meant if it is one of `known`. Then does fields_check(). */
int fields_check_body(struct fields fields, const char *const *known, struct error *err);

/* A file's path as it is under /workspace, without "", "." or ".." parts: a string to free().
 * A refusal is on `field`. */
int workspace_path(const char *path, const char *field, char **ret, struct error *err);
