#include "analysis/llm/endpoint.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/io.h"
#include "base/log.h"
#include "network/curl_helpers.h"

#define ROUTE "/chat/completions"

enum { MAX_REPLY_BYTES = 512 * 1024, MAX_IDLE_CLIENTS = 64, MAX_RETRY_AFTER_MS = 3600 * 1000 };

struct http_client {
    CURLM *multi;
};

static struct {
    char *url;
    bool is_loopback;
    struct curl_slist *headers;
    atomic_bool aborted;
    int abort_fd; /* This becomes readable at endpoint_abort(). */

    pthread_mutex_t mutex;
    /* This is a stack, because the client used last is the likeliest to have open connections. */
    struct http_client *idle[MAX_IDLE_CLIENTS];
    size_t idle_count;
} endpoint = {.abort_fd = -1, .mutex = PTHREAD_MUTEX_INITIALIZER};

static bool is_loopback(const char *host)
{
    struct in_addr address;
    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return !strcasecmp(host, "localhost") || !strcmp(host, "[::1]");
}

static void add_route(CURLU *url)
{
    auto_free char *base = url_part(url, CURLUPART_PATH);
    for (size_t size = strlen(base); size && base[size - 1] == '/'; size--)
        base[size - 1] = '\0';
    auto_free char *path =
        xformat("%s%s", base, bytes_end_with(bytes_of(base), ROUTE) ? "" : ROUTE);
    (void)curl_url_set(url, CURLUPART_PATH, path, 0);
}

static int read_url(CURLU *url, struct error *err)
{
    bool parsed = curl_url_set(url, CURLUPART_URL, config.llm_url, 0) == CURLUE_OK;
    auto_free char *scheme = url_part(url, CURLUPART_SCHEME);
    auto_free char *host = url_part(url, CURLUPART_HOST);
    bool is_plain = !strcmp(scheme, "http");
    if (!parsed || (!is_plain && strcmp(scheme, "https") != 0))
        return refuse_field(err, "--llm-url",
                            "expected an http or https URL, such as https://api.openai.com/v1");
    if (url_has_login(url))
        return refuse_field(err, "--llm-url",
                            "must hold no credentials; put the key in CORDON_LLM_API_KEY");
    endpoint.is_loopback = is_loopback(host);
    if (is_plain && !endpoint.is_loopback && config.llm_api_key)
        log_warning("--llm-url is plain HTTP, so the key and the code travel unencrypted");
    add_route(url);
    endpoint.url = url_part(url, CURLUPART_URL);
    return 0;
}

static void add_header(const char *header)
{
    endpoint.headers = curl_required(curl_slist_append(endpoint.headers, header));
}

static int make_headers(struct error *err)
{
    add_header("Content-Type: application/json");
    add_header("Accept: application/json");
    add_header("Expect:"); /* Without this, a large request waits a second for "100 Continue". */
    if (!config.llm_api_key)
        return 0;
    for (const char *letter = config.llm_api_key; *letter; letter++)
        if (!isgraph((unsigned char)*letter))
            return refuse_field(err, "CORDON_LLM_API_KEY",
                                "holds a space, a line break or a character that is not ASCII");
    auto_free char *authorization = xformat("Authorization: Bearer %s", config.llm_api_key);
    add_header(authorization);
    return 0;
}

int endpoint_open(struct error *err)
{
    CURLcode code = curl_global_init(CURL_GLOBAL_DEFAULT);
    if (code != CURLE_OK)
        return fail(err, EIO, "cannot start libcurl: %s", curl_easy_strerror(code));
    /* With CURLOPT_NOSIGNAL, libcurl does not ignore SIGPIPE itself. */
    (void)signal(SIGPIPE, SIG_IGN);
    endpoint.aborted = false;

    CURLU *url = curl_required(curl_url());
    int r = read_url(url, err);
    curl_url_cleanup(url);
    if (r >= 0)
        r = make_headers(err);
    if (r >= 0 && (endpoint.abort_fd = eventfd(0, EFD_CLOEXEC)) < 0)
        r = fail(err, errno, "cannot make an eventfd: %m");
    if (r < 0)
        endpoint_close();
    return r;
}

bool endpoint_is_loopback(void)
{
    return endpoint.is_loopback;
}

void endpoint_abort(void)
{
    endpoint.aborted = true;
    (void)eventfd_write(endpoint.abort_fd, 1);
}

bool endpoint_is_aborted(void)
{
    return endpoint.aborted;
}

bool endpoint_pause(int64_t deadline)
{
    (void)await_fd(endpoint.abort_fd, POLLIN, deadline);
    return !endpoint.aborted;
}

static void http_client_free(struct http_client *client)
{
    (void)curl_multi_cleanup(client->multi);
    free(client);
}

void endpoint_close(void)
{
    while (endpoint.idle_count)
        http_client_free(endpoint.idle[--endpoint.idle_count]);
    curl_slist_free_all(TAKE(endpoint.headers));
    free(TAKE(endpoint.url));
    close_fd(&endpoint.abort_fd);
    curl_global_cleanup();
}

struct http_client *http_client_borrow(void)
{
    LOCK(&endpoint.mutex);
    if (endpoint.idle_count)
        return endpoint.idle[--endpoint.idle_count];
    struct http_client *client = NEW(struct http_client);
    client->multi = curl_required(curl_multi_init());
    return client;
}

static bool keep_idle(struct http_client *client)
{
    LOCK(&endpoint.mutex);
    if (endpoint.idle_count == MAX_IDLE_CLIENTS)
        return false;
    endpoint.idle[endpoint.idle_count++] = client;
    return true;
}

void http_client_return(struct http_client *client)
{
    if (!keep_idle(client))
        http_client_free(client);
}

static size_t receive(char *data, size_t size, size_t count, void *argument)
{
    struct transfer *transfer = argument;
    if (transfer->body.size + size * count > MAX_REPLY_BYTES)
        return 0;
    buffer_add(&transfer->body, data, size * count);
    return size * count;
}

/* Redirects stay off, so the scheme is the one that read_url() checked. There is no timeout here:
 * http_client_await() has the deadline. */
void http_client_send(struct http_client *client, struct transfer *transfer)
{
    CURL *handle = transfer->handle = curl_handle_new();
    (void)curl_easy_setopt(handle, CURLOPT_URL, endpoint.url);
    (void)curl_easy_setopt(handle, CURLOPT_HTTPHEADER, endpoint.headers);
    (void)curl_easy_setopt(handle, CURLOPT_POSTFIELDS, transfer->request.data);
    (void)curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE, (long)transfer->request.size);
    (void)curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive);
    (void)curl_easy_setopt(handle, CURLOPT_WRITEDATA, transfer);
    (void)curl_easy_setopt(handle, CURLOPT_PRIVATE, transfer);
    (void)curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    /* With this, cancelling a transfer does not wait for a name lookup that is stuck. */
    (void)curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L);
#endif
    if (endpoint.is_loopback)
        (void)curl_easy_setopt(handle, CURLOPT_PROXY, "");
    (void)curl_multi_add_handle(client->multi, handle);
}

static int64_t retry_after_us(CURL *handle)
{
    curl_off_t seconds = 0;
    (void)curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &seconds);
    double ms = (double)seconds * 1000;
#if CURL_AT_LEAST_VERSION(7, 84, 0)
    struct curl_header *finer = NULL;
    if (curl_easy_header(handle, "retry-after-ms", 0, CURLH_HEADER, -1, &finer) == CURLHE_OK &&
        isdigit((unsigned char)*finer->value))
        ms = strtod(finer->value, NULL);
#endif
    return ms > 0 ? (int64_t)(MIN(ms, MAX_RETRY_AFTER_MS) * 1000) : 0;
}

static bool is_transient(CURLcode code)
{
    static const CURLcode codes[] = {
        CURLE_COULDNT_RESOLVE_HOST,
        CURLE_COULDNT_CONNECT,
        CURLE_OPERATION_TIMEDOUT,
        CURLE_SEND_ERROR,
        CURLE_RECV_ERROR,
        CURLE_GOT_NOTHING,
        CURLE_PARTIAL_FILE,
        CURLE_HTTP2,
        CURLE_HTTP2_STREAM,
        /* This is a handshake that broke off. A bad certificate has a code of its own. */
        CURLE_SSL_CONNECT_ERROR,
    };
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (codes[i] == code)
            return true;
    return false;
}

static struct transfer *finish_transfer(CURL *handle, CURLcode code)
{
    char *private = NULL;
    (void)curl_easy_getinfo(handle, CURLINFO_PRIVATE, &private);
    struct transfer *transfer = (struct transfer *)private;
    if (code == CURLE_OK) {
        (void)curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &transfer->status);
        transfer->retry_after_us = retry_after_us(handle);
    } else if (code == CURLE_WRITE_ERROR) {
        failure_set(&transfer->failure, FAILURE_REPLY, "the reply is larger than %d KiB",
                    MAX_REPLY_BYTES / 1024);
    } else {
        failure_set(&transfer->failure, FAILURE_CONNECTION,
                    "the connection to the endpoint failed: %s", curl_easy_strerror(code));
        transfer->failure.is_transient = is_transient(code);
    }
    return transfer;
}

struct transfer *http_client_await(struct http_client *client, int64_t deadline)
{
    while (!endpoint.aborted) {
        int count = 0;
        (void)curl_multi_perform(client->multi, &count);
        const CURLMsg *ended = curl_multi_info_read(client->multi, &count);
        if (ended)
            return finish_transfer(ended->easy_handle, ended->data.result);
        int wait_ms = ms_until(deadline);
        if (!wait_ms)
            break;
        struct curl_waitfd aborted = {.fd = endpoint.abort_fd, .events = CURL_WAIT_POLLIN};
        (void)curl_multi_poll(client->multi, &aborted, 1, wait_ms, NULL);
    }
    return NULL;
}

void http_client_clear(struct http_client *client, struct transfer *transfer)
{
    if (transfer->handle) {
        (void)curl_multi_remove_handle(client->multi, transfer->handle);
        curl_easy_cleanup(transfer->handle);
    }
    buffer_free(&transfer->request);
    buffer_free(&transfer->body);
    *transfer = (struct transfer){0};
}
