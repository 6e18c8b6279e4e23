/* Secrets that programs use without seeing them. Each belongs to the owner of a key. A program gets
 * a placeholder, and the gateway puts the value in its place on the way to the secret's hosts. */
#pragma once

#include "base/error.h"
#include "base/strings.h"
#include "keys/caller.h"

/* The secrets of one run or session, with their values. */
struct secret_list;

/* Loads the caller's secrets of these names, or refuses the field `secrets` and names the one that
 * does not exist. With no names, the result is NULL, which the functions below accept. */
int secret_list_load(const struct caller *caller, const struct strings *names,
                     struct secret_list **ret, struct error *err);
/* Adds the canonical patterns of their hosts. Each has a port. */
void secret_list_add_hosts(const struct secret_list *secrets, struct strings *patterns);
/* Puts NAME=PLACEHOLDER for each among the variables. */
void secret_list_put_variables(const struct secret_list *secrets, struct strings *variables);
void secret_list_free(struct secret_list *secrets);
