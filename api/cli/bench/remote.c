#include "api/cli/bench/remote.h"

#include <curl/curl.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"

enum { TIMEOUT_SECONDS = 120 };

struct remote {
    CURL *curl;
    struct curl_slist *headers;
    char *url;
};

static size_t collect(char *data, size_t size, size_t count, void *answer)
{
    buffer_add(answer, data, size * count);
    return size * count;
}

struct remote *remote_open(const char *url)
{
    struct remote *remote = NEW(struct remote);
    remote->curl = curl_easy_init();
    remote->url = xmemdup(url, strlen(url) - bytes_end_with(bytes_of(url), "/"));
    remote->headers = curl_slist_append(NULL, "Content-Type: application/json");
    const char *key = getenv("CORDON_API_KEY");
    auto_free char *authorization = key && *key ? xformat("Authorization: Bearer %s", key) : NULL;
    if (authorization)
        remote->headers = curl_slist_append(remote->headers, authorization);
    (void)curl_easy_setopt(remote->curl, CURLOPT_HTTPHEADER, remote->headers);
    (void)curl_easy_setopt(remote->curl, CURLOPT_WRITEFUNCTION, collect);
    (void)curl_easy_setopt(remote->curl, CURLOPT_NOSIGNAL, 1L);
    (void)curl_easy_setopt(remote->curl, CURLOPT_TIMEOUT, (long)TIMEOUT_SECONDS);
    (void)curl_easy_setopt(remote->curl, CURLOPT_PROXY, ""); /* it would be measured too */
    return remote;
}

void remote_close(struct remote *remote)
{
    curl_easy_cleanup(remote->curl);
    curl_slist_free_all(remote->headers);
    free(remote->url);
    free(remote);
}

int remote_call(struct remote *remote, const char *method, const char *path, const json_t *body,
                json_t **ret, struct error *err)
{
    auto_free char *url = xformat("%s%s", remote->url, path);
    auto_buffer struct buffer sent = {0};
    auto_buffer struct buffer received = {0};
    if (body)
        json_add_to(&sent, body, 0);
    (void)curl_easy_setopt(remote->curl, CURLOPT_URL, url);
    (void)curl_easy_setopt(remote->curl, CURLOPT_CUSTOMREQUEST, method);
    (void)curl_easy_setopt(remote->curl, CURLOPT_POSTFIELDS, buffer_bytes(&sent).data);
    (void)curl_easy_setopt(remote->curl, CURLOPT_WRITEDATA, &received);
    CURLcode result = curl_easy_perform(remote->curl);
    if (result != CURLE_OK)
        return fail(err, EIO, "cannot reach %s: %s", remote->url, curl_easy_strerror(result));

    long status = 0;
    (void)curl_easy_getinfo(remote->curl, CURLINFO_RESPONSE_CODE, &status);
    json_auto_t *answer =
        json_loadb(buffer_bytes(&received).data, received.size, JSON_ALLOW_NUL, NULL);
    const char *detail = json_text_member(answer, "detail");
    if (!answer || status / 100 != 2)
        return fail(err, EPROTO, "%s answered %ld: %s", url, status,
                    detail ? detail : "it does not look like Cordon");
    *ret = TAKE(answer);
    return 0;
}
