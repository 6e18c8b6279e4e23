#include "network/urls.h"

#include <ctype.h>
#include <curl/curl.h>

#include "base/alloc.h"
#include "base/cleanup.h"

char *percent_decoded(struct bytes text)
{
    auto_free char *whole = xmemdup(text.data, text.size);
    char *decoded = curl_easy_unescape(NULL, whole, 0, NULL);
    char *copy = xstrdup(decoded ? decoded : whole);
    curl_free(decoded);
    return copy;
}

static void add_encoded(struct buffer *out, const char *text, const char *special)
{
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++)
        if (isgraph(*byte) && !strchr(special, *byte))
            buffer_add(out, byte, 1);
        else
            buffer_format(out, "%%%02X", *byte);
}

char *url_of_path(const char *path)
{
    struct buffer url = {0};
    buffer_add_text(&url, "file://");
    add_encoded(&url, path, "%?#");
    return buffer_take(&url);
}

static void free_handle(CURLU **handle)
{
    curl_url_cleanup(*handle);
}
#define auto_handle __attribute__((cleanup(free_handle)))

/* A part that is absent is empty. */
static char *part_of(CURLU *handle, CURLUPart part, unsigned flags)
{
    char *text = NULL;
    (void)curl_url_get(handle, part, &text, flags);
    char *copy = xstrdup(text ? text : "");
    curl_free(text);
    return copy;
}

char *url_resolve(const char *base, const char *reference)
{
    auto_handle CURLU *handle = curl_url();
    auto_buffer struct buffer encoded = {0};
    add_encoded(&encoded, reference, "");
    if (!encoded.size || (base && curl_url_set(handle, CURLUPART_URL, base, 0)) ||
        curl_url_set(handle, CURLUPART_URL, encoded.data, 0))
        return NULL;
    (void)curl_url_set(handle, CURLUPART_USER, NULL, 0);
    (void)curl_url_set(handle, CURLUPART_PASSWORD, NULL, 0);
    (void)curl_url_set(handle, CURLUPART_FRAGMENT, NULL, 0);
    auto_free char *url = part_of(handle, CURLUPART_URL, 0);
    static const char *const schemes[] = {"https://", "http://", "file:///"};
    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        if (bytes_start_with(bytes_of(url), schemes[i]))
            return TAKE(url);
    return NULL;
}

bool url_split(const char *text, struct url *ret)
{
    auto_handle CURLU *handle = curl_url();
    if (curl_url_set(handle, CURLUPART_URL, text, 0))
        return false;
    auto_free char *scheme = part_of(handle, CURLUPART_SCHEME, 0);
    auto_free char *path = part_of(handle, CURLUPART_PATH, 0);
    if (!strcmp(scheme, "file")) {
        *ret = (struct url){true, .origin = xstrdup(""), .target = percent_decoded(bytes_of(path))};
        return true;
    }
    auto_free char *host = part_of(handle, CURLUPART_HOST, 0);
    auto_free char *port = part_of(handle, CURLUPART_PORT, CURLU_DEFAULT_PORT);
    auto_free char *query = part_of(handle, CURLUPART_QUERY, 0);
    auto_free char *both = xformat("%s:%s", host, port);
    struct url url = {.is_secure = !strcmp(scheme, "https")};
    if (!host_and_port_parse(bytes_of(both), url.host, &url.port))
        return false;
    url.origin = xformat("%s://%s:%d", scheme, url.host, url.port);
    url.target = xformat("%s%s%s", path, *query ? "?" : "", query);
    *ret = url;
    return true;
}

void url_free(struct url *url)
{
    free(TAKE(url->origin));
    free(TAKE(url->target));
}
