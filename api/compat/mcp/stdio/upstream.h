/* The service that `cordon mcp` speaks to. */
#pragma once

#include <curl/curl.h>

#include "base/buffer.h"
#include "base/strings.h"

struct upstream {
    char *url;           /* It has no trailing "/" or "/mcp". */
    char *key;           /* It may be NULL. */
    const char *ca_cert; /* It may be NULL. */
};

/* `url` may end in "/" or "/mcp". `key` may be NULL. */
void upstream_set(struct upstream *upstream, const char *url, const char *key);
void upstream_free(struct upstream *upstream);

/* One request, ready to be performed. It must not move. */
struct transfer {
    CURL *curl;
    struct curl_slist *headers;
    struct buffer answer;
    char failure[CURL_ERROR_SIZE];
};

/* Prepares a GET that carries the key. */
void transfer_init(struct transfer *transfer, const struct upstream *upstream, const char *path);
void transfer_add_header(struct transfer *transfer, const char *name, const char *value);
/* Returns 0 if no answer came. */
long transfer_status(const struct transfer *transfer);
void transfer_free(struct transfer *transfer);

enum presence { PRESENCE_NONE, PRESENCE_REFUSES_KEY, PRESENCE_USABLE };

/* The key is only shown to what has first answered as Cordon does. */
enum presence upstream_probe(const struct upstream *upstream);
