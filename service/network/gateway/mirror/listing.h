/* Turns the pages that indexes have for a project into the mirror's page, on which every file has
 * a route of the mirror's, and into the links that say where those files really are.
 *
 * Python's page is written afresh, and joins those of all indexes. npm's is the registry's own but
 * for the files' addresses. */
#pragma once

#include "network/gateway/mirror/html_scanner.h"
#include "network/gateway/mirror/json_scanner.h"
#include "network/gateway/mirror/routes.h"
#include "network/indexes.h"

/* Set the first two members, and zero the rest. */
struct listing {
    const struct route *route;
    const struct indexes *indexes;
    struct buffer page; /* The caller may take what is here at any time. */
    struct buffer links;

    /* These are of the page that is being read. */
    size_t index;
    char *base;
    bool is_json;
    struct json_scanner json;
    struct html_scanner html;
    json_t *names;
};

/* Starts a page of the index with this number. */
void listing_begin(struct listing *listing, size_t index, const char *url, bool is_json);
/* These return false for a page that is malformed or too large. */
bool listing_read(struct listing *listing, struct bytes piece);
bool listing_end(struct listing *listing);
/* Adds a Python file of which nothing is known but its place. */
void listing_add_file(struct listing *listing, const char *reference);
void listing_free(struct listing *listing);
#define auto_listing __attribute__((cleanup(listing_free)))

/* The texts are borrowed from the links. */
struct link {
    size_t index;
    const char *url;
    const char *digest; /* It is ALGORITHM=HEX, or empty. */
};

bool links_find(struct bytes links, const char *file, struct link *ret);
