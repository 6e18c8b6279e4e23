#include "api/compat/mcp/stdio/upstream.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"

enum { CONNECT_MS = 10000, PROBE_MS = 5000, ANSWER_MAX_BYTES = 256 << 20 };

void upstream_set(struct upstream *upstream, const char *url, const char *key)
{
    static const char *const endings[] = {"/", "/mcp"};
    struct bytes base = bytes_of(url);
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        /* The second test spares a host that is named mcp. */
        if (bytes_end_with(base, endings[i]) && !bytes_end_with(base, "//mcp"))
            base.size -= strlen(endings[i]);
    upstream_free(upstream);
    upstream->url = xmemdup(base.data, base.size);
    upstream->key = key && *key ? xstrdup(key) : NULL;
}

void upstream_free(struct upstream *upstream)
{
    free(TAKE(upstream->url));
    free(TAKE(upstream->key));
}

static size_t keep_answer(const char *data, size_t size, size_t count, void *context)
{
    struct buffer *answer = context;
    if (answer->size > ANSWER_MAX_BYTES)
        return 0;
    buffer_add(answer, data, size * count);
    return size * count;
}

void transfer_init(struct transfer *transfer, const struct upstream *upstream, const char *path)
{
    CURL *curl = curl_easy_init();
    auto_free char *url = xformat("%s%s", upstream->url, path);
    *transfer = (struct transfer){curl};
    (void)curl_easy_setopt(curl, CURLOPT_URL, url);
    /* Otherwise http_proxy would be sent the key, even for a service on loopback. */
    (void)curl_easy_setopt(curl, CURLOPT_PROXY, "");
    (void)curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    (void)curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_MS);
    (void)curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    /* Closing the connection is how a request is cancelled, so each has one of its own. */
    (void)curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    /* libcurl sends a POST again if a reused connection dies, which could run a tool twice. */
    (void)curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, 1L);
    (void)curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_answer);
    (void)curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer->answer);
    (void)curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->failure);
    if (upstream->ca_cert)
        (void)curl_easy_setopt(curl, CURLOPT_CAINFO, upstream->ca_cert);
    if (upstream->key) {
        auto_free char *bearer = xformat("Bearer %s", upstream->key);
        transfer_add_header(transfer, "Authorization", bearer);
    }
}

void transfer_add_header(struct transfer *transfer, const char *name, const char *value)
{
    auto_free char *line = xformat("%s: %.*s", name, (int)strcspn(value, "\r\n"), value);
    transfer->headers = curl_slist_append(transfer->headers, line);
    (void)curl_easy_setopt(transfer->curl, CURLOPT_HTTPHEADER, transfer->headers);
}

long transfer_status(const struct transfer *transfer)
{
    long status = 0;
    (void)curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

void transfer_free(struct transfer *transfer)
{
    curl_easy_cleanup(transfer->curl);
    curl_slist_free_all(transfer->headers);
    buffer_free(&transfer->answer);
}

/* Tells whether the answer is an object with this member. */
static bool answers_with(const struct upstream *upstream, const char *path, const char *member)
{
    __attribute__((cleanup(transfer_free))) struct transfer transfer;
    transfer_init(&transfer, upstream, path);
    (void)curl_easy_setopt(transfer.curl, CURLOPT_TIMEOUT_MS, (long)PROBE_MS);
    if (curl_easy_perform(transfer.curl) != CURLE_OK || transfer_status(&transfer) != 200)
        return false;
    json_auto_t *answer = json_loads(buffer_bytes(&transfer.answer).data, 0, NULL);
    return json_member(answer, member);
}

enum presence upstream_probe(const struct upstream *upstream)
{
    const struct upstream anonymous = {upstream->url, NULL, upstream->ca_cert};
    if (!answers_with(&anonymous, "/health", "isolation"))
        return PRESENCE_NONE;
    return answers_with(upstream, "/languages", "items") ? PRESENCE_USABLE : PRESENCE_REFUSES_KEY;
}
