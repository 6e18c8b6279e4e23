/* The secrets in a request: variables that hold one, going by their names, and a callback's. */
#pragma once

#include <jansson.h>

#include "base/strings.h"

/* True if the name contains KEY, TOKEN, SECRET, PASSWORD or CREDENTIAL, in any letter case. */
bool is_secret_variable(const char *name);

/* Returns the secret members of the `env` of a request body as a new object, or NULL if it has
 * none. `body` may be NULL. */
json_t *secret_variables_of(const json_t *body);
/* Returns NULL if it has none. */
const char *callback_secret_of(const json_t *body);
/* Returns a copy of `body` in which each of those is null. It shares the other members. */
json_t *without_secret_values(json_t *body);

/* Returns a copy of `text` to free(), with **** in place of each secret value of `env`, which is a
 * list of NAME=VALUE. */
char *mask_secrets(const char *text, const struct strings *env);
/* Does the same, in place, to the members that can quote a program in a verdict, a finding, a
 * denial or an error. `value` may be one of these or an array of them. */
void mask_secrets_in_json(json_t *value, const struct strings *env);
