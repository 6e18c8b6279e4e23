/* Picks the start tags out of HTML, as it streams by. That is all that a package index needs. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* Set the first two members, and zero the rest. */
struct html_scanner {
    /* The names are in lower case. The values are strings, with their references decoded. */
    void (*on_tag)(void *context, const char *name, const json_t *attributes);
    void *context;

    enum { HTML_TEXT, HTML_TAG, HTML_VALUE, HTML_QUOTED, HTML_COMMENT } state;
    char quote;
    int dashes;
    struct buffer tag;
};

/* A tag that is too long is skipped. */
void html_scan(struct html_scanner *scanner, struct bytes piece);
void html_scanner_free(struct html_scanner *scanner);
