#include "api/http/replicas/links.h"

#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/param.h>

#include "api/http/replicas/answer_stream.h"
#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "network/curl_helpers.h"
#include "network/gateway/http_headers.h"

enum { CONNECT_TIMEOUT_MS = 5000, PIECE_BYTES = 64 << 10, MAX_KEPT = 64 };
enum { KEEPALIVES_PER_LEASE = 6, MAX_KEEPALIVE_SECONDS = 60, UNANSWERED_TRIES = 3 };

struct link {
    CURL *curl;
    curl_socket_t socket;
    int64_t lease, idle_since;
    struct buffer input; /* These bytes have come, and are not yet part of an answer. */

    char *mark;
    struct answer_stream stream;
    struct receipt receipt;
    bool is_greeted;
    bool is_last; /* The peer takes no more requests on it. */
};

static void free_link(struct link *link)
{
    curl_easy_cleanup(link->curl);
    buffer_free(&link->input);
    free(link->mark);
    free(link);
    budget_give(&descriptor_budget, DESCRIPTORS_OF_LINK);
}

/* Messages */

int link_socket(const struct link *link)
{
    return link->socket;
}

struct receipt link_receipt(const struct link *link)
{
    return link->receipt;
}

/* TCP_USER_TIMEOUT would also end a link whose peer is there but reads nothing, as when the program
 * behind a port is busy. Such a peer still answers the kernel's probes. */
int link_check_network(const struct link *link, struct error *err)
{
    struct tcp_info info;
    socklen_t size = sizeof info;
    if (getsockopt(link->socket, IPPROTO_TCP, TCP_INFO, &info, &size) < 0 ||
        MAX(info.tcpi_retransmits, info.tcpi_probes) < UNANSWERED_TRIES ||
        info.tcpi_last_ack_recv < config.lease_ms)
        return 0;
    return fail(err, ETIMEDOUT, "no packet has come from it for %" PRId64 " ms", config.lease_ms);
}

const char *link_begin(struct link *link, struct mark mark, const char *method, const char *target)
{
    mark.lease = link->lease;
    mark.ticket = link->receipt.ticket;
    free(link->mark);
    link->mark = mark_make(&mark, method, target);
    link->stream = (struct answer_stream){.is_for_head = !strcmp(method, "HEAD")};
    link->receipt = (struct receipt){0};
    return link->mark;
}

ssize_t link_send(struct link *link, struct bytes data)
{
    size_t sent = 0;
    CURLcode code = curl_easy_send(link->curl, data.data, data.size, &sent);
    if (code == CURLE_OK)
        return (ssize_t)sent;
    link->is_last = link->is_last || code != CURLE_AGAIN;
    return code == CURLE_AGAIN ? -EAGAIN : -EPIPE;
}

/* Returns how many bytes came, which is 0 at the end, or a negative errno. */
static ssize_t fill_input(struct link *link)
{
    size_t got = 0;
    CURLcode code =
        curl_easy_recv(link->curl, buffer_reserve(&link->input, PIECE_BYTES), PIECE_BYTES, &got);
    if (code != CURLE_OK)
        return code == CURLE_AGAIN ? -EAGAIN : -EPIPE;
    buffer_resize(&link->input, link->input.size + got);
    return (ssize_t)got;
}

/* A replica writes the head of a WebSocket by itself, with no receipt. */
static int check_head(struct link *link, struct answer_reader *answer, struct error *err)
{
    if ((answer->status != 101 || !link->is_greeted) &&
        !receipt_read(headers_get(&answer->headers, RECEIPT_HEADER), link->mark, &link->receipt))
        return fail(err, EPROTO,
                    "what answers there, with the status %d, is no replica with this seal key",
                    answer->status);
    (void)headers_remove(&answer->headers, RECEIPT_HEADER);
    link->is_last = link->is_last || !link->receipt.ticket || link->receipt.is_misdirected ||
                    headers_list(&answer->headers, "Connection", "close");
    return 0;
}

int link_receive(struct link *link, struct answer_reader *answer, struct buffer *body,
                 struct error *err)
{
    bool had_head = answer->status;
    int r = 0;
    while (!(r = answer_stream_take(&link->stream, &link->input, answer, body))) {
        ssize_t got = fill_input(link);
        if (got == -EAGAIN)
            return -EAGAIN;
        if (got > 0)
            continue;
        link->is_last = true;
        answer->has_ended = !got && answer_stream_takes_rest(&link->stream);
        return answer->has_ended ? 0 : fail(err, EPIPE, "it closed the connection");
    }
    if (r < 0)
        return fail(err, EPROTO, "what answers there does not speak HTTP as a replica does");
    return !had_head && answer->status ? check_head(link, answer, err) : 0;
}

/* New links */

static int on_progress(void *context, __attribute__((unused)) curl_off_t to_receive,
                       __attribute__((unused)) curl_off_t received,
                       __attribute__((unused)) curl_off_t to_send,
                       __attribute__((unused)) curl_off_t sent)
{
    const struct patience *patience = context;
    struct error ignored;
    return patience->check(patience->context, false, &ignored) < 0;
}

static int connect_to(struct link *link, const char *url, struct patience patience,
                      struct error *err)
{
    char cause[CURL_ERROR_SIZE] = "";
    long keepalive_seconds =
        MAX(1, MIN(config.lease_ms / 1000 / KEEPALIVES_PER_LEASE, MAX_KEEPALIVE_SECONDS));
    CURL *curl = link->curl = curl_handle_new();
    (void)curl_easy_setopt(curl, CURLOPT_URL, url);
    (void)curl_easy_setopt(curl, CURLOPT_CONNECT_ONLY, 1L);
    (void)curl_easy_setopt(curl, CURLOPT_PROXY, "");
    (void)curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    (void)curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    (void)curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    (void)curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    (void)curl_easy_setopt(curl, CURLOPT_TCP_KEEPIDLE, keepalive_seconds);
    (void)curl_easy_setopt(curl, CURLOPT_TCP_KEEPINTVL, keepalive_seconds);
    (void)curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    (void)curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &patience);
    (void)curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    (void)curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause);
    CURLcode code = curl_easy_perform(curl);
    (void)curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 1L);
    (void)curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    if (code == CURLE_OK)
        code = curl_easy_getinfo(curl, CURLINFO_ACTIVESOCKET, &link->socket);
    if (code != CURLE_OK)
        return fail(err, ENOTCONN, "%s", *cause ? cause : curl_easy_strerror(code));
    return 0;
}

static int await_greeting(struct link *link, struct answer_reader *answer, struct patience patience,
                          struct error *err)
{
    auto_buffer struct buffer body = {0};
    for (int64_t deadline = deadline_in_ms(CONNECT_TIMEOUT_MS); now_us() < deadline;) {
        int r = link_receive(link, answer, &body, err);
        if (r == -EAGAIN) {
            (void)await_fd(link->socket, POLLIN, deadline_in_ms(HANGUP_CHECK_MS));
            r = patience.check(patience.context, false, err);
        }
        if (r < 0 || answer->has_ended)
            return r;
        buffer_free(&body);
    }
    return fail(err, ETIMEDOUT, "it did not answer within %d ms", CONNECT_TIMEOUT_MS);
}

/* The address may have passed to another program, which must never be sent a caller's key. */
static int greet(struct link *link, struct patience patience, struct error *err)
{
    const char *mark = link_begin(link, (struct mark){.client = ""}, "OPTIONS", "/health");
    auto_free char *greeting =
        xformat("OPTIONS /health HTTP/1.1\r\nHost: localhost\r\n" MARK_HEADER ": %s\r\n\r\n", mark);
    /* A new connection always has room for this much. */
    if (link_send(link, bytes_of(greeting)) != (ssize_t)strlen(greeting))
        return fail(err, EPIPE, "it closed the connection");
    struct answer_reader answer = {.link = -1};
    int r = await_greeting(link, &answer, patience, err);
    answer_reader_close(&answer);
    link->is_greeted = true;
    if (r >= 0 && (link->receipt.is_misdirected || !link->receipt.ticket))
        return fail(err, ESTALE, "another replica answers there, or this one has a new lease");
    return r < 0 || !link->is_last ? r : fail(err, EPIPE, "it takes no more requests");
}

/* Kept links, oldest first */

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct link *kept[MAX_KEPT];
static size_t kept_count;

static struct link *remove_kept(size_t index)
{
    struct link *link = kept[index];
    memmove((void *)&kept[index], (const void *)&kept[index + 1],
            (--kept_count - index) * sizeof(struct link *));
    return link;
}

/* The peer closes an idle connection in time, and a request must not cross that on its way. */
static bool is_stale(const struct link *link)
{
    return link->idle_since < deadline_in_ms(-config.client_timeout_ms / 2);
}

static struct link *take_kept(int64_t lease)
{
    LOCK(&mutex);
    while (kept_count && is_stale(kept[0]))
        free_link(remove_kept(0));
    for (size_t i = kept_count; i--;)
        if (kept[i]->lease == lease)
            return remove_kept(i);
    return NULL;
}

int link_open(const struct peer *peer, struct patience patience, struct link **ret,
              struct error *err)
{
    struct link *link = NULL;
    while ((link = take_kept(peer->lease)) && fill_input(link) != -EAGAIN)
        free_link(link);
    if (link) {
        *ret = link;
        return 0;
    }
    budget_take(&descriptor_budget, DESCRIPTORS_OF_LINK);
    link = NEW(struct link);
    link->lease = peer->lease;
    int r = connect_to(link, peer->url, patience, err);
    if (r >= 0)
        r = greet(link, patience, err);
    if (r < 0)
        free_link(link);
    else
        *ret = link;
    return r;
}

void link_close(struct link *link, bool is_clean)
{
    if (!is_clean || link->is_last || link->input.size) {
        free_link(link);
        return;
    }
    link->idle_since = now_us();
    buffer_free(&link->input);
    LOCK(&mutex);
    if (kept_count == MAX_KEPT)
        free_link(remove_kept(0));
    kept[kept_count++] = link;
}

void links_stop(void)
{
    LOCK(&mutex);
    while (kept_count)
        free_link(remove_kept(0));
}
