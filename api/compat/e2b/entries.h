/* How the calls about files describe one, and how they fail. */
#pragma once

#include "sessions/files.h"

/* A file's metadata are its extended attributes whose names start with this. */
#define E2B_ATTRIBUTE_PREFIX "user.e2b."

json_t *e2b_describe_entry(const struct file_entry *entry);
/* Returns the metadata among a file's attributes, or NULL if there is none. */
json_t *e2b_describe_metadata(json_t *attributes);

/* Returns `result`. At E2B file calls run as root, so their callers expect no refusal but "not
 * found" and "invalid argument". A path that cannot be used here becomes the second. */
int e2b_file_result(int result, struct error *err);
