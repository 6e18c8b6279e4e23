#include "network/webhook.h"

#include <inttypes.h>
#include <nettle/hmac.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/codec.h"
#include "base/config.h"
#include "base/io.h"
#include "base/text.h"
#include "network/curl_helpers.h"
#include "network/dial.h"
#include "network/gateway.h"

#define SECRET_PREFIX "whsec_"

enum { MAX_URL_BYTES = 2048, MAX_SECRET_BYTES = 256, TIMEOUT_MS = 20000 };
enum { MAX_RETRY_AFTER_SECONDS = 3600 };

static struct strings allowed;

int webhook_start(struct error *err)
{
    int r = 0;
    for (size_t i = 0; i < config.allow_callbacks.count && r >= 0; i++)
        r = host_patterns_add(&allowed, config.allow_callbacks.items[i], HOST_NAMES_AND_ADDRESSES,
                              "--allow-callback", err);
    if (r >= 0 && curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        r = fail(err, EIO, "cannot start libcurl");
    if (r < 0)
        strings_free(&allowed);
    return r;
}

void webhook_stop(void)
{
    curl_global_cleanup();
    strings_free(&allowed);
}

/* The URL is parsed once, and libcurl is given that result with the host in its canonical form, so
 * the host that was checked is the one that it asks for. */
struct target {
    CURLU *url;
    char host[HOST_NAME_SIZE];
    int port;
};

static void target_free(struct target *target)
{
    curl_url_cleanup(target->url);
}
#define auto_target __attribute__((cleanup(target_free)))

static int target_parse(const char *text, const char *field, struct target *ret, struct error *err)
{
    ret->url = curl_url();
    bool is_parsed = strlen(text) <= MAX_URL_BYTES &&
                     curl_url_set(ret->url, CURLUPART_URL, text, 0) == CURLUE_OK;
    auto_free char *scheme = url_part(ret->url, CURLUPART_SCHEME);
    auto_free char *host = url_part(ret->url, CURLUPART_HOST);
    auto_free char *port = url_part(ret->url, CURLUPART_PORT);
    auto_free char *authority = xformat("%s%s%s", host, *port ? ":" : "", port);
    bool is_plain = !strcmp(scheme, "http");
    if (!is_parsed || (!is_plain && strcmp(scheme, "https") != 0) ||
        !host_and_port_parse(bytes_of(authority), ret->host, &ret->port) ||
        curl_url_set(ret->url, CURLUPART_HOST, ret->host, 0) != CURLUE_OK)
        return refuse_field(err, field,
                            "expected an http or https URL of at most %d bytes, such as "
                            "https://example.com/hook",
                            MAX_URL_BYTES);
    if (url_has_login(ret->url))
        return refuse_field(err, field,
                            "must hold no login, which would be stored in clear; a `secret` lets "
                            "the receiver know the sender");
    if (!ret->port)
        ret->port = is_plain ? HTTP_PORT : HTTPS_PORT;
    if (!host_patterns_allow(&allowed, ret->host, ret->port))
        return error_set(err, ERROR_FORBIDDEN, 0, field,
                         "callbacks may not go to %s:%d; the operator can allow that with "
                         "--allow-callback %s:%d",
                         ret->host, ret->port, ret->host, ret->port);
    return 0;
}

static int refuse_host(const struct target *target, const char *field, int why, struct error *err)
{
    return error_set(err, ERROR_FORBIDDEN, 0, field, "cannot reach %s: %s%s", target->host,
                     err->message,
                     why == -EACCES ? "; the operator can allow that with --allow-address" : "");
}

int webhook_check_url(const char *url, const char *field, struct error *err)
{
    auto_target struct target target = {0};
    struct in6_addr address;
    int r = target_parse(url, field, &target, err);
    if (r < 0 || !ip_parse(target.host, &address))
        return r;
    r = address_check(&gateway_dialer()->addresses, &address, target.port, err);
    return r < 0 ? refuse_host(&target, field, r, err) : 0;
}

/* The specification's libraries take a secret with or without its prefix. */
static bool decode_secret(const char *secret, struct buffer *key)
{
    size_t prefix =
        strncmp(secret, SECRET_PREFIX, strlen(SECRET_PREFIX)) ? 0 : strlen(SECRET_PREFIX);
    return base64_parse(key, bytes_of(secret + prefix)) && key->size &&
           key->size <= MAX_SECRET_BYTES;
}

int webhook_check_secret(const char *secret, const char *field, struct error *err)
{
    auto_buffer struct buffer key = {0};
    if (decode_secret(secret, &key))
        return 0;
    return refuse_field(err, field,
                        "expected " SECRET_PREFIX " and then up to %d random bytes in base64, such "
                        "as `openssl rand -base64 32` prints",
                        MAX_SECRET_BYTES);
}

static char *signature_header(const struct webhook *webhook, int64_t timestamp)
{
    auto_buffer struct buffer key = {0};
    (void)decode_secret(webhook->secret, &key);
    auto_free char *prefix = xformat("%s.%" PRId64 ".", webhook->id, timestamp);
    struct hmac_sha256_ctx hmac;
    uint8_t digest[SHA256_DIGEST_SIZE];
    hmac_sha256_set_key(&hmac, key.size, (const uint8_t *)key.data);
    hmac_sha256_update(&hmac, strlen(prefix), (const uint8_t *)prefix);
    hmac_sha256_update(&hmac, webhook->body.size, (const uint8_t *)webhook->body.data);
    hmac_sha256_digest(&hmac, sizeof digest, digest);

    struct buffer header = {0};
    buffer_add_text(&header, "webhook-signature: v1,");
    base64_add(&header, (struct bytes){(const char *)digest, sizeof digest});
    return buffer_take(&header);
}

static struct curl_slist *make_headers(const struct webhook *webhook)
{
    int64_t timestamp = wall_us() / 1000000;
    auto_free char *id = xformat("webhook-id: %s", webhook->id);
    auto_free char *time = xformat("webhook-timestamp: %" PRId64, timestamp);
    auto_free char *signature = webhook->secret ? signature_header(webhook, timestamp) : NULL;
    /* Without the empty Expect, a large request waits a second for "100 Continue". */
    const char *lines[] = {"Content-Type: application/json", "Expect:", id, time, signature};
    struct curl_slist *headers = NULL;
    for (size_t i = 0; i < COUNT_OF(lines) && lines[i]; i++)
        headers = curl_required(curl_slist_append(headers, lines[i]));
    return headers;
}

/* Only the status matters, so the transfer ends at the first byte of a body. */
static size_t refuse_body(__attribute__((unused)) char *data, __attribute__((unused)) size_t size,
                          __attribute__((unused)) size_t count, __attribute__((unused)) void *none)
{
    return 0;
}

static int hand_over_socket(void *fd)
{
    return take_fd(fd);
}

int webhook_send(const struct webhook *webhook, struct webhook_reply *ret, struct error *err)
{
    auto_target struct target target = {0};
    int r = target_parse(webhook->url, NULL, &target, err);
    if (r < 0)
        return r;
    auto_close int fd = dial(gateway_dialer(), target.host, target.port, webhook->cancel_fd, err);
    if (fd < 0)
        return refuse_host(&target, NULL, fd, err);

    struct curl_slist *headers = make_headers(webhook);
    CURLM *multi = curl_required(curl_multi_init());
    CURL *handle = curl_handle_new();
    const struct socket_source source = {hand_over_socket, &fd};
    dial_instead_of_curl(handle, &source);
    (void)curl_easy_setopt(handle, CURLOPT_CURLU, target.url);
    (void)curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
    (void)curl_easy_setopt(handle, CURLOPT_POSTFIELDS, webhook->body.data);
    (void)curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)webhook->body.size);
    (void)curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, webhook->method);
    (void)curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS,
                           (long)(webhook->timeout_ms ? webhook->timeout_ms : TIMEOUT_MS));
    (void)curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, refuse_body);
    CURLcode code = perform_until_cancelled(multi, handle, webhook->cancel_fd, NULL, NULL);

    curl_off_t retry_after = 0;
    (void)curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &ret->status);
    (void)curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &retry_after);
    ret->retry_after_ms = MAX(0, MIN(retry_after, MAX_RETRY_AFTER_SECONDS)) * 1000;
    (void)curl_multi_remove_handle(multi, handle);
    curl_easy_cleanup(handle);
    (void)curl_multi_cleanup(multi);
    curl_slist_free_all(headers);
    if (code != CURLE_OK && code != CURLE_WRITE_ERROR)
        return fail(err, EIO, "the request to %s failed: %s", target.host,
                    curl_easy_strerror(code));
    return 0;
}
