/* Clients write a path as absolute, from the home with "~/", or from the working directory. */
#pragma once

#include "schema/fields.h"
#include "sessions/sessions.h"

const char *e2b_directory(const struct session *session);
/* Returns an absolute path, to free(). */
char *e2b_path(const char *directory, const char *path);
/* Reads one from a field. An absent one is the working directory, since Connect leaves
 * empty strings out. */
int e2b_read_path(const char *directory, struct fields fields, const char *name, char **ret,
                  struct error *err);

const char *e2b_last_name(const char *absolute_path);
