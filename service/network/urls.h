/* URLs, as libcurl parses them. A function that returns a string leaves it to be freed. */
#pragma once

#include "network/hosts.h"

char *percent_decoded(struct bytes text);
char *url_of_path(const char *path);

/* Returns the absolute form of `reference`, without a login or a fragment. It is NULL unless that
 * is an http, https or file URL. `base` may be NULL. */
char *url_resolve(const char *base, const char *reference);

struct url {
    bool is_file, is_secure;
    char host[HOST_NAME_SIZE];
    int port;
    char *origin; /* Such as https://example.com:443 */
    char *target; /* This is the path and the query, or a file's decoded path. */
};

bool url_split(const char *text, struct url *ret);
void url_free(struct url *url);
#define auto_url __attribute__((cleanup(url_free)))
