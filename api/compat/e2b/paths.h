/* Paths as clients write them: absolute, or from the user's home, with or without "~/". */
#pragma once

#include "schema/fields.h"

/* An absolute path, to free(). */
char *e2b_path(const char *path);
/* The same, from a field. An absent one is the home, since Connect leaves empty strings out. */
int e2b_read_path(struct fields fields, const char *name, char **ret, struct error *err);

const char *e2b_last_name(const char *absolute_path);
