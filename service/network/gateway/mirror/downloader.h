/* Gets a page or a file from an index, or from a place that an index has linked to. */
#pragma once

#include "network/gateway/http_client.h"
#include "network/indexes.h"

/* The gateway sees the host's paths that indexes need below this. */
#define HOST_DIRECTORY "/host"

/* Call it once, before the gateway is confined. */
int downloaders_start(const struct gateway_settings *settings, struct error *err);

struct download {
    size_t index;
    const char *url;
    const char *accept; /* It is NULL for a file. */
    /* A negative result ends the download, and is returned from it. `on_start` may be NULL. It gets
     * the URL after any redirects. A folder comes as a page that links to its files. */
    void (*on_start)(void *context, const char *url, bool is_json);
    int (*on_body)(void *context, struct bytes piece);
    void *context;
};

struct downloader;

/* It keeps connections for reuse. */
struct downloader *downloader_new(struct connection *connection);
void downloader_free(struct downloader **downloader);
#define auto_downloader __attribute__((cleanup(downloader_free)))

/* It returns -ENOENT if there is no such thing, -EPERM if the host would not give it, -EACCES for
 * an address that needs --allow-address, and -EIO for any other failure of the host's. The message
 * has none of the host's own words. */
int downloader_get(struct downloader *downloader, const struct download *download,
                   struct error *err);

/* Returns a negative result of `on_piece`, or -EIO if the file cannot be read. */
int read_in_pieces(int fd, int (*on_piece)(void *context, struct bytes piece), void *context);
