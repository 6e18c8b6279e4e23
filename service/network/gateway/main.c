/* The main thread takes the service's orders, answers DNS queries and accepts connections. It does
 * a little for each ready socket in turn and never waits, so no sandbox can hold up another. */
#include "network/gateway/main.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/thread.h"
#include "network/gateway/confine.h"
#include "network/gateway/mirror/mirror.h"
#include "network/gateway/serve.h"
#include "network/gateway/tls.h"
#include "sandbox/dns.h"
#include "sandbox/layout.h"
#include "sandbox/protocol.h"

enum { MAX_CONNECTIONS = 4096, DESCRIPTORS_PER_CONNECTION = 16, STACK_BYTES = 1 << 20 };
enum { MAX_FILE_BYTES = 128 << 20 };

struct watched {
    void (*on_ready)(const struct watched *watched);
    int fd, port;
    struct attachment *attachment;
    struct watched *next;
};

static int events = -1;

static void watch(struct watched description)
{
    struct watched *watched = NEW(struct watched);
    *watched = description;
    if (watched->attachment) {
        watched->next = watched->attachment->watched;
        watched->attachment->watched = watched;
    }
    /* A sandbox that is not served would hang, so the service is made to start afresh. */
    if (epoll_ctl(events, EPOLL_CTL_ADD, watched->fd,
                  &(struct epoll_event){EPOLLIN, {.ptr = watched}}) < 0)
        _exit(EXIT_FAILURE);
}

static void detach(struct attachment *attachment)
{
    while (attachment->watched) {
        auto_free struct watched *watched = attachment->watched;
        attachment->watched = watched->next;
        /* Closing would not do this, since the service may still hold the same socket. */
        (void)epoll_ctl(events, EPOLL_CTL_DEL, watched->fd, NULL);
        if (watched->fd != attachment->link)
            close_fd(&watched->fd);
    }
    connections_cancel(attachment);
    attachment_release(attachment);
}

/* A sandbox's sockets */

static void answer_query(const struct watched *resolver)
{
    unsigned char packet[DNS_PACKET_SIZE];
    struct sockaddr_in asker;
    socklen_t asker_size = sizeof asker;
    ssize_t got = recvfrom(resolver->fd, packet, sizeof packet, MSG_DONTWAIT,
                           (struct sockaddr *)&asker, &asker_size);
    size_t size = got > 0 ? attachment_answer_query(resolver->attachment, packet, (size_t)got) : 0;
    if (size)
        (void)sendto(resolver->fd, packet, size, MSG_DONTWAIT, (struct sockaddr *)&asker,
                     asker_size);
}

static void *run_connection(void *argument)
{
    struct connection *connection = argument;
    if (is_mirror_name(connection->host))
        mirror_serve(connection);
    else
        connection_serve(connection);
    connection_free(connection);
    return NULL;
}

static bool accept_one(const struct watched *listener)
{
    int client = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (client < 0)
        return false;
    struct sockaddr_in local = {0};
    (void)getsockname(client, (struct sockaddr *)&local, &(socklen_t){sizeof local});
    struct connection *connection =
        connection_admit(listener->attachment, client, local.sin_addr, listener->port);
    struct error err;
    if (connection && thread_start("connection", run_connection, connection, NULL, &err) < 0) {
        connection_refuse(connection, REFUSAL_CONNECTIONS, NO_ROOM);
        connection_cancel(connection);
        connection_free(connection);
    }
    return true;
}

static void accept_connection(const struct watched *listener)
{
    (void)accept_one(listener);
}

/* The service's orders */

static void settle(struct attachment *attachment, int socket)
{
    enum { MAX_AT_ONCE = 512 };
    int left = MAX_AT_ONCE;
    for (const struct watched *each = attachment->watched; each; each = each->next)
        while (each->on_ready == accept_connection && left && accept_one(each))
            left--;
    connections_settle(attachment, socket);
}

static void replace_secrets(struct attachment *attachment, int file)
{
    auto_buffer struct buffer encoded = {0};
    if (read_all(file, MAX_FILE_BYTES, &encoded) < 0)
        return;
    LOCK(&attachment->lock);
    secret_list_free(attachment->secrets);
    attachment->secrets = secret_list_decode(&(struct wire_reader){buffer_bytes(&encoded)});
    explicit_bzero(encoded.data, encoded.size);
}

static void take_link_order(const struct watched *link)
{
    struct attachment *attachment = link->attachment;
    struct order order;
    auto_fds struct fds fds = {{-1}};
    int r = packet_receive(link->fd, &order, sizeof order, &fds, MSG_DONTWAIT);
    if (r == -EPIPE)
        detach(attachment);
    if (r < 0)
        return;
    switch (order.type) {
    case ORDER_RESOLVER:
        watch((struct watched){answer_query, take_fd(fds.of), 0, attachment});
        break;
    case ORDER_LISTENER:
        (void)fcntl(fds.of[0], F_SETFL, O_NONBLOCK);
        watch((struct watched){accept_connection, take_fd(fds.of), order.number, attachment});
        break;
    case ORDER_SECRETS:
        replace_secrets(attachment, fds.of[0]);
        connections_recheck(attachment);
        break;
    case ORDER_SETTLE:
        settle(attachment, take_fd(fds.of));
        break;
    default:
        connections_recheck(attachment);
    }
}

static int attach(struct fds *fds)
{
    auto_buffer struct buffer policy = {0};
    int r = read_all(fds->of[ATTACH_POLICY], MAX_FILE_BYTES, &policy);
    struct ledger *ledger = r < 0 ? NULL : ledger_map(fds->of[ATTACH_LEDGER]);
    if (!ledger)
        return -errno;
    struct attachment *attachment =
        attachment_new(take_fd(&fds->of[ATTACH_LINK]), ledger, buffer_bytes(&policy));
    explicit_bzero(policy.data, policy.size);
    watch((struct watched){take_link_order, attachment->link, 0, attachment});
    return 0;
}

/* A look-up on another thread sees the old file or the new one, and never half of one. */
static int install_file(const char *path, int source)
{
    static const char unfinished[] = "/etc/unfinished";
    auto_buffer struct buffer content = {0};
    auto_close int fd = open(unfinished, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    int r = fd < 0 ? -errno : read_all(source, MAX_FILE_BYTES, &content);
    if (r >= 0)
        r = write_all(fd, buffer_bytes(&content));
    return r < 0 ? r : rename(unfinished, path);
}

static void take_control_order(const struct watched *control)
{
    struct order order;
    auto_fds struct fds fds = {0};
    int r = packet_receive(control->fd, &order, sizeof order, &fds, 0);
    if (r >= 0)
        r = order.type == ORDER_ATTACH ? attach(&fds)
                                       : install_file(resolver_files[order.number], fds.of[0]);
    if (r < 0)
        _exit(r == -EPIPE ? EXIT_SUCCESS : EXIT_FAILURE);
}

/* Starting */

static int prepare(const struct gateway_settings *settings, struct error *err)
{
    (void)prctl(PR_SET_NAME, "cordon-gateway");
    (void)signal(SIGPIPE, SIG_IGN);
    pthread_attr_t attributes;
    struct rlimit files = {0};
    if (close_range(GATEWAY_SETTINGS_FD, ~0U, 0) < 0 || getrlimit(RLIMIT_NOFILE, &files) < 0 ||
        (events = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return fail(err, errno, "cannot set up its descriptors: %m");
    connections_set_capacity(MIN(files.rlim_cur / DESCRIPTORS_PER_CONNECTION, MAX_CONNECTIONS));
    (void)pthread_attr_init(&attributes);
    (void)pthread_attr_setstacksize(&attributes, STACK_BYTES);
    (void)pthread_setattr_default_np(&attributes);
    (void)pthread_attr_destroy(&attributes);

    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return fail(err, EIO, "cannot set up libcurl");
    gateway_own_dialer.proxy = settings->proxy;
    gateway_own_dialer.no_proxy = settings->no_proxy;
    int r = address_policy_parse(&settings->allowed_addresses, &settings->resolves,
                                 (int)settings->own_port, &gateway_own_dialer.addresses, err);
    return r < 0 ? r : tls_start(settings, err);
}

int gateway_main(void)
{
    static struct buffer encoded;
    static struct gateway_settings settings;
    if (read_all(GATEWAY_SETTINGS_FD, MAX_FILE_BYTES, &encoded) < 0 ||
        !gateway_settings_decode(buffer_bytes(&encoded), &settings)) {
        (void)fputs("cordon: the gateway is started by the service, not by hand\n", stderr);
        return 2;
    }
    struct error err;
    if (mirror_prepare(&settings, &err) < 0 || prepare(&settings, &err) < 0) {
        struct message failure = {.type = MESSAGE_FAILED};
        (void)snprintf(failure.failure, sizeof failure.failure, "%s", err.message);
        (void)message_send(GATEWAY_CONTROL_FD, &failure, NULL);
        _exit(EXIT_FAILURE);
    }
    gateway_confine(&settings);
    mirror_start();
    watch((struct watched){take_control_order, GATEWAY_CONTROL_FD});
    (void)message_send(GATEWAY_CONTROL_FD, &(struct message){MESSAGE_READY}, NULL);

    /* It takes one event at a time, since handling one may free what another points to. */
    for (;;) {
        struct epoll_event event;
        if (epoll_wait(events, &event, 1, -1) == 1)
            ((struct watched *)event.data.ptr)->on_ready(event.data.ptr);
    }
}
