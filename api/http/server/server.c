#include "api/http/server/server.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "api/http/replicas/links.h"
#include "api/http/routing/access.h"
#include "api/http/routing/hosts.h"
#include "api/http/server/advertise.h"
#include "api/http/server/connections.h"
#include "api/http/server/exchange.h"
#include "api/http/server/phase.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "keys/keys.h"
#include "network/answers/reader.h"

enum {
    /* The rules run on this stack, and their deepest nesting takes up to 1 MiB, or more with
     * sanitizers. Only the pages that are touched cost memory. */
    STACK_BYTES = 8 << 20,
    PEM_MAX_BYTES = 1 << 20,
    /* Dropped connections count for libmicrohttpd until their threads have ended. */
    CLOSING_CONNECTIONS = 1024,
    LAST_ANSWERS_MS = 1000,
    /* The daemon's own thread takes up added connections, and until then they are not counted. */
    HANDOVER_US = 20000,
};

/* This allows TLS 1.2 and later. */
static const char tls_priorities[] = "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1";

static struct MHD_Daemon *running;
static int listener = -1;
static char *url, *advertised;
static struct buffer certificate, private_key;

static void track_connection(void *unused, struct MHD_Connection *transport, void **connection,
                             enum MHD_ConnectionNotificationCode event)
{
    (void)unused;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        connection_close(*connection);
        return;
    }
    int fd = MHD_get_connection_info(transport, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    *connection = connection_open(
        fd, MHD_get_connection_info(transport, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr);
}

/* libmicrohttpd would decode before the path is split, and cut text at %00. */
static size_t leave_encoded(void *unused, struct MHD_Connection *transport, char *text)
{
    (void)unused;
    (void)transport;
    return strlen(text);
}

/* libmicrohttpd takes the query apart in place, and a relay must pass it on as it came. */
static void *keep_target(void *unused, const char *target, struct MHD_Connection *transport)
{
    (void)unused;
    struct connection *connection =
        MHD_get_connection_info(transport, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    free(connection->target);
    connection->target = target && strchr(target, '?') ? xstrdup(target) : NULL;
    return NULL;
}

static int read_pem(const char *flag, const char *path, struct buffer *out, struct error *err)
{
    int r = read_file_at(AT_FDCWD, path, PEM_MAX_BYTES, out);
    if (r < 0)
        return fail(err, -r, "%s: cannot read %s: %m", flag, path);
    if (!bytes_contain(buffer_bytes(out), "-----BEGIN "))
        return fail(err, EINVAL, "%s: %s is not a PEM file", flag, path);
    return 0;
}

static int read_tls_files(struct error *err)
{
    if (MHD_is_feature_supported(MHD_FEATURE_TLS) != MHD_YES)
        return fail(err, ENOTSUP, "--tls-cert: this libmicrohttpd was built without TLS");
    int r = read_pem("--tls-cert", config.tls_cert, &certificate, err);
    return r < 0 ? r : read_pem("--tls-key", config.tls_key, &private_key, err);
}

static int open_listener(struct error *err)
{
    struct address address;
    int r = address_resolve(config.listen, &address, err);
    if (r < 0)
        return r;
    if (!address_is_loopback(&address) && !keys_are_required())
        return fail(err, EACCES,
                    "%s can be reached from other machines, so it needs an API key. Make one "
                    "with\n    cordon keys create NAME --data-dir %s\nor set CORDON_API_KEY",
                    config.listen, config.data_dir);
    listener = address_listen(&address, err);
    if (listener < 0)
        return listener;

    /* Connections inherit this: the kernel ends one whose client has stopped reading. */
    unsigned stall_ms = (unsigned)config.client_timeout_ms;
    (void)setsockopt(listener, IPPROTO_TCP, TCP_USER_TIMEOUT, &stall_ms, sizeof stall_ms);
    auto_free char *authority = address_text(&address);
    url = xformat("%s://%s", config.tls_cert ? "https" : "http", authority);
    return config.database_url ? advertised_url(&address, &advertised, err) : 0;
}

static int start_daemon(struct error *err)
{
    const struct MHD_OptionItem tls_options[] = {
        {MHD_OPTION_HTTPS_MEM_CERT, 0, certificate.data},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, private_key.data},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, (void *)tls_priorities},
        {MHD_OPTION_END, 0, NULL},
    };
    const struct MHD_OptionItem no_options[] = {{MHD_OPTION_END, 0, NULL}};
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
                     (config.tls_cert ? MHD_USE_TLS : 0);
    unsigned limit = (unsigned)config.max_connections + SPARE_CONNECTIONS + CLOSING_CONNECTIONS;

    /* clang-format off */
    running = MHD_start_daemon(flags, 0, NULL, NULL, exchange_advance, NULL,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, limit,
        MHD_OPTION_THREAD_STACK_SIZE, (size_t)STACK_BYTES,
        MHD_OPTION_NOTIFY_CONNECTION, track_connection, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, exchange_complete, NULL,
        MHD_OPTION_URI_LOG_CALLBACK, keep_target, NULL,
        MHD_OPTION_UNESCAPE_CALLBACK, leave_encoded, NULL,
        MHD_OPTION_ARRAY, config.tls_cert ? tls_options : no_options,
        MHD_OPTION_END);
    /* clang-format on */
    if (running)
        return 0;
    listener = -1; /* The library may have closed it, and the process is about to end. */
    if (config.tls_cert)
        return fail(err, EINVAL,
                    "cannot serve TLS: --tls-cert %s must be a certificate, and --tls-key %s its "
                    "private key, without a passphrase",
                    config.tls_cert, config.tls_key);
    return fail(err, errno, "cannot start the HTTP server: %m");
}

int server_start(struct error *err)
{
    int r = origins_check_config(err);
    if (r >= 0)
        r = hosts_configure(err);
    if (r >= 0 && config.tls_cert)
        r = read_tls_files(err);
    if (r >= 0)
        r = open_listener(err);
    if (r >= 0)
        r = connections_start(err);
    if (r < 0)
        return r;
    r = start_daemon(err);
    if (r < 0)
        connections_stop();
    return r;
}

const char *server_url(void)
{
    return url;
}

const char *server_advertised_url(void)
{
    return advertised;
}

int server_port(void)
{
    return (int)strtol(strrchr(url, ':') + 1, NULL, 10);
}

/* Closing the listener resets the connections in its backlog, whose clients could not tell that
 * from a crash. They are taken first, so that each gets a refusal. */
static void close_listener(void)
{
    struct address peer = {.size = sizeof peer.socket};
    struct sockaddr *name = (struct sockaddr *)&peer.socket;
    for (int i = 0; i < SOMAXCONN; i++, peer.size = sizeof peer.socket) {
        int fd = accept4(listener, name, &peer.size, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0)
            break;
        (void)MHD_add_connection(running, fd, name, peer.size);
    }
    /* The descriptor itself must stay open until the daemon has stopped. */
    (void)shutdown(listener, SHUT_RDWR);
}

void server_drain(int64_t deadline)
{
    phase_enter(PHASE_STOPPING);
    if (MHD_quiesce_daemon(running) != MHD_INVALID_SOCKET) {
        close_listener();
        sleep_us(HANDOVER_US);
    }
    connections_await_quiet(deadline);
}

void server_stop(void)
{
    if (running) {
        server_drain(deadline_in_ms(LAST_ANSWERS_MS));
        MHD_stop_daemon(TAKE(running));
        connections_stop();
        answer_parser_stop();
        links_stop();
    }
    close_fd(&listener);
    free(TAKE(url));
    free(TAKE(advertised));
    buffer_free(&certificate);
    buffer_free(&private_key);
}
