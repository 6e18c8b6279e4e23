#include "network/gateway/opening.h"

#include <ctype.h>
#include <sys/param.h>

#include "network/hosts.h"

enum { MAX_FIRST_LINE = 16 << 10, FIRST_RECORD_TYPE = 20, LAST_RECORD_TYPE = 23, TLS_MAJOR = 3 };

static enum opening postgres_opening(struct bytes first)
{
    static const char requests[][POSTGRES_REQUEST_SIZE + 1] = {
        "\0\0\0\x08\x04\xd2\x16\x2f", /* SSLRequest */
        "\0\0\0\x08\x04\xd2\x16\x30", /* GSSENCRequest */
    };
    size_t size = MIN(first.size, POSTGRES_REQUEST_SIZE);
    if (memcmp(first.data, requests[0], size) != 0 && memcmp(first.data, requests[1], size) != 0)
        return OPENING_OTHER;
    return size == POSTGRES_REQUEST_SIZE ? OPENING_POSTGRES : OPENING_UNDECIDED;
}

static bool names_http_version(struct bytes line)
{
    for (size_t i = 1; i + strlen("HTTP/") <= line.size; i++)
        if (isspace((unsigned char)line.data[i - 1]) && !strncasecmp(line.data + i, "HTTP/", 5))
            return true;
    return false;
}

/* Servers forgive much in a request line, so this takes for HTTP all that one might. */
static enum opening text_opening(struct bytes first)
{
    struct bytes line = first;
    while (line.size && isspace((unsigned char)*line.data))
        line = bytes_after(line, 1);
    const char *end = memchr(line.data, '\n', line.size);
    if (end)
        line.size = (size_t)(end - line.data);
    if (line.size && !isalpha((unsigned char)*line.data))
        return OPENING_OTHER;
    if (names_http_version(line))
        return OPENING_HTTP;
    bool has_url = bytes_contain(line, "://");
    if (end) /* HTTP/0.9 has no version. */
        return has_url && bytes_start_with(line, "GET ") ? OPENING_HTTP : OPENING_OTHER;
    if (first.size < MAX_FIRST_LINE)
        return OPENING_UNDECIDED;
    return !line.size || has_url || bytes_contain(line, " /") ? OPENING_HTTP : OPENING_OTHER;
}

enum opening opening_of(struct bytes first, int port)
{
    if (!first.size)
        return OPENING_UNDECIDED;
    bool is_record = *first.data >= FIRST_RECORD_TYPE && *first.data <= LAST_RECORD_TYPE;
    if (is_record && first.size == 1)
        return OPENING_UNDECIDED;
    if (is_record && first.data[1] == TLS_MAJOR)
        return OPENING_TLS;
    if (port == HTTP_PORT || port == HTTPS_PORT)
        return OPENING_HTTP;
    return *first.data ? text_opening(first) : postgres_opening(first);
}
