#include "network/dial.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "network/curl_helpers.h"

/* As in RFC 8305, the next address is tried while an earlier one has yet to answer. */
enum { CONNECT_TIMEOUT_MS = 15000, NEXT_ATTEMPT_MS = 250 };

static const char *variable(const char *lower, const char *upper)
{
    const char *value = getenv(lower);
    if (!value || !*value)
        value = getenv(upper);
    return value ? value : "";
}

void dialer_read_proxy(struct dialer *dialer)
{
    dialer->proxy = variable("https_proxy", "HTTPS_PROXY");
    dialer->no_proxy = variable("no_proxy", "NO_PROXY");
}

static bool entry_matches(const char *entry, const char *host, int port)
{
    struct address_range range;
    struct in6_addr address;
    if (!strcmp(entry, "*"))
        return true;
    if (address_range_parse(entry, &range))
        return ip_parse(host, &address) && address_range_has(&range, &address);

    char domain[HOST_NAME_SIZE];
    int entry_port = 0;
    if (!host_and_port_parse(bytes_of(entry + strspn(entry, "*.")), domain, &entry_port) ||
        (entry_port && entry_port != port))
        return false;
    auto_free char *suffix = xformat(".%s", domain);
    return !strcmp(host, domain) || bytes_end_with(bytes_of(host), suffix);
}

/* Whether an entry of `no_proxy` names this host, a domain above it, or its range. */
static bool bypasses_proxy(const char *no_proxy, const char *host, int port)
{
    auto_free char *entries = xstrdup(no_proxy);
    char *rest = entries;
    for (const char *entry; (entry = strsep(&rest, ", \t"));)
        if (entry_matches(entry, host, port))
            return true;
    return false;
}

static int begin_connecting(const struct in6_addr *address, int port)
{
    struct sockaddr_in6 v6 = {AF_INET6, htons(port), .sin6_addr = *address};
    struct sockaddr_in v4 = {AF_INET, htons(port), {address->s6_addr32[3]}};
    bool is_v4 = IN6_IS_ADDR_V4MAPPED(address);
    auto_close int fd =
        socket(is_v4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    int r = is_v4 ? connect(fd, (struct sockaddr *)&v4, sizeof v4)
                  : connect(fd, (struct sockaddr *)&v6, sizeof v6);
    return r < 0 && errno != EINPROGRESS ? -errno : take_fd(&fd);
}

/* Returns the socket of an attempt that has succeeded. Otherwise it closes those that have failed,
 * and returns the last failure, or `failure` if there is none. */
static int collect_attempts(struct pollfd *attempts, size_t count, size_t *pending, int failure)
{
    for (size_t i = 0; i < count; i++) {
        if (attempts[i].fd < 0 || !attempts[i].revents)
            continue;
        int errnum = EIO;
        (void)getsockopt(attempts[i].fd, SOL_SOCKET, SO_ERROR, &errnum,
                         &(socklen_t){sizeof errnum});
        if (!errnum)
            return take_fd(&attempts[i].fd);
        failure = -errnum;
        close_fd(&attempts[i].fd);
        --*pending;
    }
    return failure;
}

static int connect_to_any(const struct addresses *addresses, int port, int cancel_fd)
{
    struct pollfd watched[1 + MAX_ADDRESSES] = {{cancel_fd, POLLIN}}, *attempts = watched + 1;
    int64_t deadline = deadline_in_ms(CONNECT_TIMEOUT_MS);
    size_t begun = 0, pending = 0;
    int r = -EHOSTUNREACH;
    while (r < 0 && (pending || begun < addresses->count)) {
        if (begun < addresses->count) {
            int fd = begin_connecting(&addresses->of[begun], port);
            attempts[begun++] = (struct pollfd){fd, POLLOUT};
            if (fd < 0) {
                r = begun == 1 ? fd : r; /* An earlier failure says more than a missing route. */
                continue;
            }
            pending++;
        }
        int wait_ms = begun < addresses->count ? NEXT_ATTEMPT_MS : ms_until(deadline);
        (void)poll(watched, 1 + begun, wait_ms);
        if (watched[0].revents || now_us() >= deadline) {
            r = watched[0].revents ? -ECANCELED : -ETIMEDOUT;
            break;
        }
        r = collect_attempts(attempts, begun, &pending, r);
    }
    while (begun)
        close_fd(&attempts[--begun].fd);
    return r;
}

CURLcode perform_until_cancelled(CURLM *multi, CURL *easy, int cancel_fd,
                                 bool (*on_idle)(void *context), void *context)
{
    if (curl_multi_add_handle(multi, easy) != CURLM_OK)
        return CURLE_FAILED_INIT;
    for (int running = 0; curl_multi_perform(multi, &running) == CURLM_OK;) {
        if (!running) {
            const CURLMsg *end = curl_multi_info_read(multi, &running);
            return end ? end->data.result : CURLE_FAILED_INIT;
        }
        struct curl_waitfd cancel = {cancel_fd, CURL_WAIT_POLLIN};
        int64_t idle_at = deadline_in_ms(IDLE_MS);
        int ready = 0;
        if (curl_multi_poll(multi, &cancel, cancel_fd >= 0, IDLE_MS, &ready) != CURLM_OK)
            break;
        if (cancel.revents || (on_idle && !ready && now_us() >= idle_at && !on_idle(context)))
            return CURLE_ABORTED_BY_CALLBACK;
    }
    return CURLE_FAILED_INIT;
}

static int open_tunnel(const char *proxy, const char *host, int port, int cancel_fd,
                       struct error *err)
{
    /* The bare socket of such a tunnel would be of no use. */
    if (!strncasecmp(proxy, "https://", strlen("https://")))
        return fail(err, ENOTSUP, "the service's https_proxy must be an http:// or a SOCKS URL");
    auto_free char *url = xformat("http://%s:%d/", host, port);
    CURLM *multi = curl_multi_init();
    CURL *easy = curl_handle_new();
    (void)curl_easy_setopt(easy, CURLOPT_URL, url);
    (void)curl_easy_setopt(easy, CURLOPT_PROXY, proxy);
    (void)curl_easy_setopt(easy, CURLOPT_NOPROXY, "");
    (void)curl_easy_setopt(easy, CURLOPT_HTTPPROXYTUNNEL, 1L);
    (void)curl_easy_setopt(easy, CURLOPT_CONNECT_ONLY, 1L);
    (void)curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    CURLcode code = perform_until_cancelled(multi, easy, cancel_fd, NULL, NULL);

    curl_socket_t tunnel = CURL_SOCKET_BAD;
    long status = 0;
    (void)curl_easy_getinfo(easy, CURLINFO_ACTIVESOCKET, &tunnel);
    (void)curl_easy_getinfo(easy, CURLINFO_HTTP_CONNECTCODE, &status);
    int r = 0;
    if (code == CURLE_ABORTED_BY_CALLBACK)
        r = fail(err, ECANCELED, "%m");
    else if (code != CURLE_OK && status >= 300)
        r = fail(err, ECONNREFUSED, "the service's proxy answered %ld", status);
    else if (code != CURLE_OK)
        r = fail(err, ECONNREFUSED, "the service's proxy failed: %s", curl_easy_strerror(code));
    else if ((r = fcntl(tunnel, F_DUPFD_CLOEXEC, 0)) < 0)
        r = fail(err, errno, "cannot take the connection to the service's proxy: %m");
    (void)curl_multi_remove_handle(multi, easy);
    curl_easy_cleanup(easy);
    (void)curl_multi_cleanup(multi);
    return r;
}

/* Proxies go by names in their rules, so one is usually given the name. For these kinds, curl
 * would look it up once more, and that answer would go unchecked. */
static bool takes_names(const char *proxy)
{
    return strncasecmp(proxy, "socks4://", strlen("socks4://")) != 0 &&
           strncasecmp(proxy, "socks5://", strlen("socks5://")) != 0 &&
           strncasecmp(proxy, "socks://", strlen("socks://")) != 0;
}

int dial(const struct dialer *dialer, const char *host, int port, int cancel_fd, struct error *err)
{
    bool uses_proxy = *dialer->proxy && !bypasses_proxy(dialer->no_proxy, host, port);
    struct addresses addresses = {0};
    int r = addresses_look_up(&dialer->addresses, host, &addresses, err);
    if (r >= 0)
        r = addresses_keep_allowed(&dialer->addresses, &addresses, port, err);
    /* Behind a proxy, outside names often resolve only at the proxy. */
    if (uses_proxy && takes_names(dialer->proxy) && !addresses.are_fixed &&
        (r >= 0 || r == -ENOENT))
        return open_tunnel(dialer->proxy, host, port, cancel_fd, err);
    if (r < 0)
        return r;

    if (uses_proxy) {
        char text[INET6_ADDRSTRLEN];
        ip_format(&addresses.of[0], text);
        auto_free char *literal = xformat(strchr(text, ':') ? "[%s]" : "%s", text);
        return open_tunnel(dialer->proxy, literal, port, cancel_fd, err);
    }
    r = connect_to_any(&addresses, port, cancel_fd);
    /* -EACCES is kept for the address check, but a firewall can cause it too. */
    return r >= 0 ? r
                  : fail(err, r == -ECANCELED ? ECANCELED : ECONNREFUSED, "connecting failed: %s",
                         strerror(-r));
}

static curl_socket_t take_from_source(void *argument, curlsocktype purpose,
                                      struct curl_sockaddr *address)
{
    (void)purpose;
    (void)address;
    const struct socket_source *source = argument;
    int fd = source->connect(source->context);
    return fd < 0 ? CURL_SOCKET_BAD : fd;
}

static int declare_connected(void *unused, curl_socket_t fd, curlsocktype purpose)
{
    (void)unused;
    (void)fd;
    (void)purpose;
    return CURL_SOCKOPT_ALREADY_CONNECTED;
}

void dial_instead_of_curl(CURL *easy, const struct socket_source *source)
{
    /* Nothing connects to this address. It only spares curl a look-up. */
    static struct curl_slist every_host = {"::0.0.0.0:", NULL};
    (void)curl_easy_setopt(easy, CURLOPT_CONNECT_TO, &every_host);
    (void)curl_easy_setopt(easy, CURLOPT_PROXY, "");
    (void)curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, take_from_source);
    (void)curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, source);
    (void)curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, declare_connected);
}
