/* Secrets that programs use without seeing them. Each belongs to the owner of a key. A program gets
 * a placeholder, and the gateway puts the value in its place on the way to the secret's hosts. */
#pragma once

#include "base/error.h"
#include "base/strings.h"
#include "network/protocol.h"

enum { SECRET_NAME_MAX = 128 };

bool is_secret_name(const char *name);

/* Sets a variable to the placeholder of each of these secrets, unless that would replace another.
 */
int secrets_add_variables(const char *owner, const struct strings *names, struct strings *env,
                          struct error *err);

/* Adds the canonical patterns of a stored secret's hosts, each with its port. */
int secret_add_hosts(const char *owner, const char *name, struct strings *patterns,
                     struct error *err);

/* Returns a list of these secrets, as yet without values. */
struct secret_list *secret_list_new(const char *owner, const struct strings *names);
/* Reads them from the store, and returns whether any has changed. One that cannot be read counts as
 * deleted, and sets `*has_failed`. */
bool secret_list_load(struct secret_list *secrets, bool *has_failed);
