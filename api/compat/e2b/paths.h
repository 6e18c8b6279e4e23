/* Clients write a path as absolute, or from the user's home, with or without "~/". */
#pragma once

#include "schema/fields.h"

/* Returns an absolute path, to free(). */
char *e2b_path(const char *path);
/* Reads one from a field. An absent one is the home, since Connect leaves empty strings out. */
int e2b_read_path(struct fields fields, const char *name, char **ret, struct error *err);

const char *e2b_last_name(const char *absolute_path);
