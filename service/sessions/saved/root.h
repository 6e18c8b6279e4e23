/* An image's root is JSON. Each BLOB in it is the base64 of the digests of that blob's chunks.
 *
 *     {"format": 1, "entries": BLOB, "extents": BLOB, "text": BLOB, "xattrs": BLOB,
 *      "contexts": [{"id", "language", "directory", "call_count", "shell": BLOB,
 *                    "python": BLOB, "python_bytes", "python_at", "names"}, …],
 *      "notice": what no job had been told yet,
 *      "summary": see state_summarize()}
 *
 * The first four blobs are a struct file_tree. A context has no "python" if none was saved. It has
 * "python_at", a time, only if that blob was kept from an earlier image. */
#pragma once

#include "store/images.h"

enum { ROOT_FORMAT = 1 };

int root_read(const struct image *image, json_t **ret, struct error *err);

/* A draft is loaded from these two: its root without the first context's "python", and a sealed
 * file that has those bytes, or -1. Both are borrowed. */
struct draft;
json_t *draft_root(const struct draft *draft);
int draft_python(const struct draft *draft);
