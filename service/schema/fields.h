/* Typed fields of a JSON object in a request. A field that is null is absent, and an absent field
 * leaves its output as it was, so set the default first. A refusal names the field. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/strings.h"

struct fields {
    const json_t *object; /* NULL is empty */
    const char *path;     /* such as "limits" or "files[2]"; NULL for the body itself */
};

/* As long as the `field` of an error. */
struct field_name {
    char text[sizeof((struct error *)0)->field];
};

/* "PATH.NAME" */
struct field_name field_name(struct fields fields, const char *name);
/* "ARRAY[INDEX]" */
struct field_name field_element(const char *array, size_t index);

/* Refuses what is not an object, and a member that is none of the NULL-ended `known`. */
int fields_check(struct fields fields, const char *const *known, struct error *err);

int field_require(struct fields fields, const char *name, struct error *err);
int field_boolean(struct fields fields, const char *name, bool *value, struct error *err);
/* 5.0 and 1e3 are whole numbers too. */
int field_integer(struct fields fields, const char *name, int64_t least, int64_t most,
                  int64_t *value, struct error *err);
/* A string that may hold NUL, borrowed from the object. */
int field_bytes(struct fields fields, const char *name, struct bytes *value, struct error *err);
/* A string without NUL, borrowed from the object. */
int field_text(struct fields fields, const char *name, const char **value, struct error *err);
/* The position among the NULL-ended `choices`. */
int field_choice(struct fields fields, const char *name, const char *const *choices, int *value,
                 struct error *err);
/* These two borrow from the object. */
int field_object(struct fields fields, const char *name, json_t **value, struct error *err);
int field_array(struct fields fields, const char *name, json_t **value, struct error *err);

/* Refuses a value that is not a string, or holds NUL. */
int expect_text(const json_t *value, const char *field, struct error *err);
/* "FIELD: expected EXPECTED, got VALUE". `field` may be NULL. */
int refuse_value(struct error *err, const char *field, const char *expected, const json_t *value);
/* Moves a refusal into an enclosing field: "code" within "jobs[7]" is "jobs[7].code". */
void error_within_field(struct error *err, const char *enclosing);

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
