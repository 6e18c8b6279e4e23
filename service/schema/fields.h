/* Reads typed members of a JSON object that a client sent, in any protocol. A member that is null
 * is absent, and an absent one leaves its output as it was, so set the default first. A refusal
 * names the field. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/strings.h"

struct fields {
    const json_t *object; /* NULL counts as an empty object. */
    const char *path;     /* It is "limits" or "files[2]", say, and NULL for the body itself. */
};

/* This is as long as the `field` of an error. */
struct field_name {
    char text[sizeof((struct error *)0)->field];
};

/* These return "PATH.NAME", "OBJECT.KEY" and "ARRAY[INDEX]". */
struct field_name field_name(struct fields fields, const char *name);
struct field_name field_key(const char *object, const char *key);
struct field_name field_element(const char *array, size_t index);

/* Refuses what is not an object, and a member that is none of the NULL-ended `known`. */
int fields_check(struct fields fields, const char *const *known, struct error *err);

int field_require(struct fields fields, const char *name, struct error *err);
int field_boolean(struct fields fields, const char *name, bool *value, struct error *err);
/* 5.0 and 1e3 are whole numbers too. */
int field_integer(struct fields fields, const char *name, int64_t min, int64_t max, int64_t *value,
                  struct error *err);
/* Borrows a string, which may hold NUL. */
int field_bytes(struct fields fields, const char *name, struct bytes *value, struct error *err);
/* Borrows a string without NUL. */
int field_text(struct fields fields, const char *name, const char **value, struct error *err);
/* Gives the position among the NULL-ended `choices`. */
int field_choice(struct fields fields, const char *name, const char *const *choices, int *value,
                 struct error *err);
/* These two borrow from the object. */
int field_object(struct fields fields, const char *name, json_t **value, struct error *err);
int field_array(struct fields fields, const char *name, json_t **value, struct error *err);
/* Adds NAME=VALUE for each variable of an object. The caller frees the list even after a refusal.
 */
int field_env(struct fields fields, const char *name, struct strings *env, struct error *err);
/* Adds the canonical form of each host pattern of an array, in the same way. */
int field_host_patterns(struct fields fields, const char *name, struct strings *patterns,
                        struct error *err);
/* Replaces `*metadata` with a new object that has the entries of the member "metadata". */
int field_metadata(struct fields fields, json_t **metadata, struct error *err);
/* Checks the entries of such an object, which may be NULL. */
int metadata_check(json_t *metadata, struct error *err);

/* JSON carries bytes as a string, beside a member `encoding` that says "utf8" or "base64". Bytes
 * that no JSON string holds are owned by a list, `storage`. */

/* Moves the contents of `buffer` into `storage`, and returns them. */
struct bytes keep_bytes(struct strings *storage, struct buffer *buffer);
int field_base64(struct fields fields, const char *name, struct strings *storage,
                 struct bytes *value, struct error *err);
int field_encoded(struct fields fields, const char *name, const char *encoding,
                  struct strings *storage, struct bytes *value, struct error *err);
/* Does the reverse, and points `value` to a copy in the object or in `storage`. If `encoding` is
 * NULL, the bytes must be UTF-8. */
void put_encoded(json_t *object, const char *name, const char *encoding, struct strings *storage,
                 struct bytes *value);
/* Replaces a member's valid base64 with the bytes themselves, and removes its encoding. */
void decode_member(json_t *object, const char *name, const char *encoding);

/* Refuses a value that is not a string, or holds NUL. */
int expect_text(const json_t *value, const char *field, struct error *err);
int expect_range(int64_t value, int64_t min, int64_t max, const char *field, struct error *err);
/* `things` is a plural, such as "files". */
int expect_count(size_t count, size_t max, const char *things, const char *field,
                 struct error *err);
/* Sets the message "FIELD: expected EXPECTED, got VALUE". `field` may be NULL. If it is named like
 * a secret, as env.API_KEY and callback.secret are, the value is not quoted. */
int refuse_value(struct error *err, const char *field, const char *expected, const json_t *value);
/* Moves a refusal into an enclosing field: "code" within "jobs[7]" is "jobs[7].code". */
void error_within_field(struct error *err, const char *enclosing);

/* Gives a file's path as it is under /workspace, without "", "." or ".." parts, as a string to
 * free(). A refusal names `field`. */
int workspace_path(const char *path, const char *field, char **ret, struct error *err);
