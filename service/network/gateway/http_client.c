#include "network/gateway/http_client.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "network/gateway/tls.h"
#include "network/gateway/transport.h"

enum { MAX_HEAD_BYTES = 256 << 10, BUFFER_BYTES = 64 << 10, MAX_KEPT_CONNECTIONS = 2 };

struct http_client {
    struct connection *connection;
    const struct socket_source *source;
    CURLM *multi; /* The kept connections are in here. */
};

struct transfer {
    const struct http_client *client;
    const struct http_fetch *fetch;
    CURL *easy;
    struct http_response response;
    size_t head_size;
    bool has_head;
    int failure; /* This is a callback's negative result. */
};

struct http_client *http_client_new(struct connection *connection,
                                    const struct socket_source *source)
{
    struct http_client *client = NEW(struct http_client);
    *client = (struct http_client){connection, source, curl_multi_init()};
    (void)curl_multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, (long)MAX_KEPT_CONNECTIONS);
    return client;
}

void http_client_free(struct http_client **client)
{
    (void)curl_multi_cleanup((*client)->multi);
    free(TAKE(*client));
}

static void clear_response(struct http_response *response)
{
    free(response->reason);
    strings_free(&response->headers);
    *response = (struct http_response){0};
}

/* curl has checked the line, which is "HTTP/1.1 200 OK". */
static void take_status_line(struct transfer *transfer, struct bytes line)
{
    long status = 0;
    (void)curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    size_t start = strlen("HTTP/1.1 200 ");
    struct bytes reason = line.size > start ? bytes_after(line, start) : bytes_of("");
    transfer->response.status = (int)status;
    transfer->response.reason = xmemdup(reason.data, is_header_value(reason) ? reason.size : 0);
}

static int end_head(struct transfer *transfer)
{
    struct http_response *response = &transfer->response;
    if (response->status < 200) { /* The real answer is still to come, unless this is a 101. */
        bool switches = response->status == 101;
        clear_response(response);
        return switches ? -EPROTO : 0;
    }
    /* curl would hand over such a body as it came, and then no mask could match it. */
    for (size_t i = 0; i < response->headers.count; i++)
        if (header_is(response->headers.items[i], "Transfer-Encoding") &&
            strcasecmp(header_value(response->headers.items[i]), "chunked") != 0)
            return -EPROTO;
    if (strcmp(transfer->fetch->method, "HEAD") != 0 &&
        headers_remove(&response->headers, "Content-Encoding"))
        (void)headers_remove(&response->headers, "Content-Length");
    transfer->has_head = true;
    return transfer->fetch->on_head(transfer->fetch->context, response);
}

static size_t on_head_line(char *data, __attribute__((unused)) size_t one, size_t size,
                           void *argument)
{
    struct transfer *transfer = argument;
    struct bytes line = bytes_trim((struct bytes){data, size});
    if ((transfer->head_size += size) > MAX_HEAD_BYTES)
        transfer->failure = -EPROTO;
    else if (transfer->has_head) /* Trailers are dropped. */
        return size;
    else if (!transfer->response.reason)
        take_status_line(transfer, line);
    else if (*data != '\r' && *data != '\n')
        headers_add_line(&transfer->response.headers, (struct bytes){data, size});
    else
        transfer->failure = end_head(transfer);
    return transfer->failure < 0 ? 0 : size;
}

static size_t on_body(char *data, __attribute__((unused)) size_t one, size_t size, void *argument)
{
    struct transfer *transfer = argument;
    const struct http_fetch *fetch = transfer->fetch;
    transfer->failure =
        transfer->has_head ? fetch->on_body(fetch->context, (struct bytes){data, size}) : -EPROTO;
    return transfer->failure < 0 ? !size : size;
}

static size_t read_body(char *data, __attribute__((unused)) size_t one, size_t size, void *argument)
{
    struct transfer *transfer = argument;
    ssize_t got = transfer->fetch->read_body(transfer->fetch->context, data, size);
    if (got < 0)
        transfer->failure = (int)got;
    return got < 0 ? CURL_READFUNC_ABORT : (size_t)got;
}

static bool on_idle(void *argument)
{
    struct transfer *transfer = argument;
    if (transfer->has_head && transfer->fetch->on_pause)
        transfer->failure = transfer->fetch->on_pause(transfer->fetch->context);
    return transfer->failure >= 0 && !client_has_left(transfer->client->connection);
}

static struct curl_slist *list_headers(const struct strings *headers)
{
    /* To curl, "Name:" means that it must not add its own, and "Name;" is an empty one. */
    static const char *const not_passed_on[] = {"Accept-Encoding", "Expect", NULL};
    struct curl_slist *list = curl_slist_append(NULL, "Expect:");
    if (!headers_get(headers, "Accept"))
        list = curl_slist_append(list, "Accept:");
    for (size_t i = 0; i < headers->count; i++) {
        const char *header = headers->items[i];
        auto_free char *empty = xformat("%.*s;", (int)header_name(header).size, header);
        if (!is_hop_header(header) && !header_is_among(header, not_passed_on))
            list = curl_slist_append(list, *header_value(header) ? header : empty);
    }
    return list;
}

static bool configure(struct transfer *transfer, const struct curl_slist *headers)
{
    CURL *easy = transfer->easy;
    const struct http_fetch *fetch = transfer->fetch;
    dial_instead_of_curl(easy, transfer->client->source);
    (void)curl_easy_setopt(easy, CURLOPT_URL, fetch->origin);
    (void)curl_easy_setopt(easy, CURLOPT_REQUEST_TARGET, fetch->target);
    (void)curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, fetch->method);
    (void)curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    (void)curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    (void)curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    (void)curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)BUFFER_BYTES);
    /* This asks for no compression, and has curl undo any that a host applies all the same. */
    (void)curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "identity");
    if (!strcmp(fetch->method, "HEAD")) {
        (void)curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    } else if (fetch->body_size != NO_BODY) {
        (void)curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        (void)curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)fetch->body_size);
    }
    (void)curl_easy_setopt(easy, CURLOPT_READFUNCTION, read_body);
    (void)curl_easy_setopt(easy, CURLOPT_READDATA, transfer);
    (void)curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_head_line);
    (void)curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    (void)curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    (void)curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    bool has_trust = tls_lend_trust_store(easy);
    if (fetch->adjust)
        fetch->adjust(fetch->context, easy);
    return has_trust;
}

static int explain(const struct transfer *transfer, CURLcode code, struct error *err)
{
    long verdict = 0;
    if (transfer->failure == -EPROTO || (code == CURLE_OK && !transfer->has_head))
        return fail(err, EIO, "its answer is not one that the gateway can pass on");
    if (transfer->failure < 0 || code == CURLE_OK)
        return transfer->failure;
    if (code == CURLE_ABORTED_BY_CALLBACK || code == CURLE_COULDNT_CONNECT)
        return fail(err, code == CURLE_COULDNT_CONNECT ? ENOTCONN : ECANCELED, "%m");
    if (code != CURLE_PEER_FAILED_VERIFICATION)
        return fail(err, EIO, "the request failed: %s", curl_easy_strerror(code));
    (void)curl_easy_getinfo(transfer->easy, CURLINFO_SSL_VERIFYRESULT, &verdict);
    return fail(err, EKEYREJECTED, "its certificate does not verify: %s",
                verdict > X509_V_ERR_UNSPECIFIED ? X509_verify_cert_error_string(verdict)
                                                 : "it is for another name");
}

int http_fetch(struct http_client *client, const struct http_fetch *fetch, struct error *err)
{
    struct transfer transfer = {client, fetch, curl_easy_init()};
    struct curl_slist *headers = list_headers(fetch->headers);
    CURLcode code = CURLE_FAILED_INIT;
    if (transfer.easy && configure(&transfer, headers))
        code = perform_until_cancelled(client->multi, transfer.easy, client->connection->cancel,
                                       on_idle, &transfer);
    int r = explain(&transfer, code, err);
    (void)curl_multi_remove_handle(client->multi, transfer.easy);
    curl_easy_cleanup(transfer.easy);
    curl_slist_free_all(headers);
    clear_response(&transfer.response);
    return r;
}
