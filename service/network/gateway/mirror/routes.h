/* The only requests that the mirror serves:
 *
 *              a project's page    one of its files
 *     Python   /simple/NAME/       /simple/NAME/FILE
 *     npm      /NAME               /NAME/-/FILE          NAME may be @SCOPE/NAME
 *
 * Nothing else of a request is used, so nothing else of it can reach an index or the cache. */
#pragma once

#include <stdbool.h>

enum { PROJECT_NAME_SIZE = 215, FILE_NAME_SIZE = 512 };

struct route {
    bool is_npm;
    char project[PROJECT_NAME_SIZE]; /* A Python project's name is normalized. */
    char file[FILE_NAME_SIZE];       /* It is empty for the page. */
};

bool route_parse(bool is_npm, const char *target, struct route *ret);

/* Whether a file's name can stand in a route, and so needs no escaping in a URL, HTML or JSON. */
bool is_plain_file_name(const char *name);
/* Applies PEP 503 in place. */
void normalize_python_name(char *name);
