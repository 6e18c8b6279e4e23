/* Picks the objects at one path out of JSON, as it streams by. A project's page can be 100 MB,
 * which as a tree would take gigabytes, and what its author wrote in it need not be valid Unicode.
 * The scanner checks no syntax but the nesting: each object that it picks goes to a real parser. */
#pragma once

#include "base/buffer.h"

/* Set the first four members, and zero the rest. */
struct json_scanner {
    const char *const *path; /* The keys end with NULL. One "*" stands for any member or item. */
    /* `key` is what the "*" stood for, as it was written. */
    void (*on_object)(void *context, const char *key, struct bytes object);
    void *context;
    struct buffer *rest; /* All other text is appended here, unless this is NULL. */

    size_t depth, matched; /* Of the containers that are open, so many are on the path. */
    bool is_in_string, is_escaped, has_ended;
    struct buffer last_string, key, object;
};

/* Returns false if the text is not one object, or if a picked one is too large. */
bool json_scan(struct json_scanner *scanner, struct bytes piece);
void json_scanner_free(struct json_scanner *scanner);
