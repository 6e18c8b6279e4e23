/* Admits, tracks and ends connections. transport.c moves their bytes. */
#include "network/gateway/connection.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/cleanup.h"

/* The second half of the capacity is kept for sandboxes that have few connections, and the last
 * quarter for keys that have few. */
enum { MAX_PER_SANDBOX = 256, FEW_CONNECTIONS = 16 };
enum { CLIENT_BUFFER_BYTES = 256 << 10, MAX_UNSENT_BYTES = 256 << 10, KEEPALIVE_SECONDS = 60 };

struct dialer gateway_own_dialer;
static size_t total_capacity;
static _Atomic size_t total_count;

void connections_set_capacity(size_t capacity)
{
    total_capacity = capacity;
}

static void set_option(int socket, int level, int name, int value)
{
    (void)setsockopt(socket, level, name, &value, sizeof value);
}

static void tune(int socket)
{
    /* The sender has already chosen when to send. */
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    /* A peer that does not read holds little of the gateway's memory. */
    set_option(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, MAX_UNSENT_BYTES);
    /* A peer that has vanished does not keep one of a session's connections for ever. */
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
}

void connection_refuse(const struct connection *connection, enum refusal_reason reason,
                       const char *detail)
{
    attachment_refuse(connection->attachment, reason, connection->host, connection->port, detail);
}

void connection_cancel(struct connection *connection)
{
    connection->is_cancelled = true;
    (void)eventfd_write(connection->cancel, 1);
}

int connection_check(struct connection *connection)
{
    if (connection->is_cancelled)
        return -ECANCELED;
    const struct ledger *ledger = connection->attachment->ledger;
    const struct secret *changed = NULL;
    for (size_t i = 0; i < connection->secrets->count; i++)
        if (connection->secrets->of[i].version !=
            ledger->secret_versions[connection->secret_places[i]])
            changed = &connection->secrets->of[i];
    if (!changed && !ledger->is_revoked)
        return 0;
    connection_refuse(connection, changed ? REFUSAL_SECRET : REFUSAL_REVOKED,
                      changed ? changed->name : "");
    connection_cancel(connection);
    return -ECANCELED;
}

static void copy_secrets_of_host(struct connection *connection, const struct secret_list *all)
{
    struct secret_list *own = connection->secrets;
    for (size_t i = 0; i < all->count; i++) {
        if (!host_patterns_allow(&all->of[i].hosts, connection->host, connection->port))
            continue;
        connection->secret_places[own->count] = (uint8_t)i;
        own->of[own->count++] = secret_copy(&all->of[i]);
    }
}

/* Two owners may share a counter, which only makes both seem busier than they are. */
static _Atomic size_t *count_of_owner(const char *owner)
{
    static _Atomic size_t counts[4093];
    return &counts[crc32(0, (const unsigned char *)owner, (unsigned)strlen(owner)) %
                   COUNT_OF(counts)];
}

static bool has_room(const struct connection *connection)
{
    size_t own = connection->attachment->connection_count, total = total_count;
    if (connection->cancel < 0 || total >= total_capacity)
        return false;
    if (total >= total_capacity / 4 * 3 && *connection->owners_count >= total_capacity / 16)
        return false;
    return total < total_capacity / 2 || own < FEW_CONNECTIONS;
}

static bool enlist(struct connection *connection)
{
    struct attachment *attachment = connection->attachment;
    LOCK(&attachment->lock);
    connection->owners_count = count_of_owner(attachment->secrets->owner);
    if (attachment->connection_count >= MAX_PER_SANDBOX) {
        auto_free char *detail = xformat("a sandbox may have %d open at once", MAX_PER_SANDBOX);
        connection_refuse(connection, REFUSAL_CONNECTIONS, detail);
        return false;
    }
    if (!has_room(connection)) {
        connection_refuse(connection, REFUSAL_CONNECTIONS, NO_ROOM);
        return false;
    }
    copy_secrets_of_host(connection, attachment->secrets);
    connection->next = attachment->connections;
    attachment->connections = connection;
    attachment->connection_count++;
    ++*connection->owners_count;
    total_count++;
    return true;
}

static bool find_destination(struct connection *connection, struct in_addr address)
{
    struct attachment *attachment = connection->attachment;
    int name = ledger_name_at(attachment->ledger, address);
    if (name < 0) {
        (void)inet_ntop(AF_INET, &address, connection->host, sizeof connection->host);
        connection_refuse(connection, REFUSAL_BARE, "");
        return false;
    }
    ledger_copy_name(attachment->ledger, (uint32_t)name, connection->host);
    if (!attachment_allows(attachment, connection->host, connection->port)) {
        connection_refuse(connection, REFUSAL_PORT, "");
        return false;
    }
    if (attachment->ledger->bytes_left <= 0) {
        connection_refuse(connection, REFUSAL_BYTES, "");
        return false;
    }
    connection->destination = attachment_destination(attachment, name, connection->port);
    if (!connection->destination) {
        auto_free char *detail = xformat("a sandbox may reach %d destinations", MAX_DESTINATIONS);
        connection_refuse(connection, REFUSAL_CONNECTIONS, detail);
    }
    return connection->destination;
}

struct connection *connection_admit(struct attachment *attachment, int client,
                                    struct in_addr address, int port)
{
    struct connection *connection = NEW(struct connection);
    attachment->references++;
    *connection = (struct connection){
        .attachment = attachment,
        .port = port,
        .secrets = NEW(struct secret_list),
        .client = client,
        .cancel = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .is_delivering = true,
        .upstream = -1,
        .replies.pipe = {-1, -1},
    };
    if (!find_destination(connection, address) || !enlist(connection) ||
        connection_check(connection) < 0) {
        connection_cancel(connection);
        connection_free(connection);
        return NULL;
    }
    tune(client);
    set_option(client, SOL_SOCKET, SO_RCVBUF, CLIENT_BUFFER_BYTES);
    return connection;
}

int connection_dial(struct connection *connection)
{
    struct error err;
    int fd =
        dial(&gateway_own_dialer, connection->host, connection->port, connection->cancel, &err);
    if (fd >= 0) {
        tune(fd);
        connection->destination->count++;
    } else if (fd == -EACCES || fd == -ELOOP) {
        connection_refuse(connection, fd == -EACCES ? REFUSAL_ADDRESS : REFUSAL_OWN_PORT,
                          err.message);
    } else if (fd != -ECANCELED) {
        connection_refuse(connection, REFUSAL_UNREACHABLE, err.message);
    }
    return fd;
}

/* A connection sets `is_delivering` before it reads, so the socket must be looked at first. */
static bool is_settled(const struct connection *connection)
{
    int waiting = 0;
    (void)ioctl(connection->client, FIONREAD, &waiting);
    return connection->skips_settling || (!waiting && !connection->is_delivering);
}

void connections_answer_if_settled(struct attachment *attachment)
{
    if (attachment->settling < 0)
        return;
    LOCK(&attachment->lock);
    for (const struct connection *each = attachment->connections; each; each = each->next)
        if (!is_settled(each))
            return;
    close_fd(&(int){atomic_exchange(&attachment->settling, -1)});
}

void connection_skip_settling(struct connection *connection)
{
    connection->skips_settling = true;
    connections_answer_if_settled(connection->attachment);
}

void connections_settle(struct attachment *attachment, int socket)
{
    close_fd(&(int){atomic_exchange(&attachment->settling, socket)});
    connections_answer_if_settled(attachment);
}

void connections_cancel(struct attachment *attachment)
{
    LOCK(&attachment->lock);
    for (struct connection *each = attachment->connections; each; each = each->next)
        connection_cancel(each);
}

void connections_recheck(struct attachment *attachment)
{
    LOCK(&attachment->lock);
    for (struct connection *each = attachment->connections; each; each = each->next)
        (void)connection_check(each);
}

static void delist(struct connection *connection)
{
    struct attachment *attachment = connection->attachment;
    LOCK(&attachment->lock);
    struct connection **place = &attachment->connections;
    while (*place && *place != connection)
        place = &(*place)->next;
    if (!*place)
        return;
    *place = connection->next;
    attachment->connection_count--;
    --*connection->owners_count;
    total_count--;
}

void connection_free(struct connection *connection)
{
    delist(connection);
    /* A reset tells the program that what it got was cut short. */
    if (connection->is_cancelled)
        (void)setsockopt(connection->client, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                         sizeof(struct linger));
    close_fd(&connection->client);
    close_fd(&connection->cancel);
    close_fd(&connection->upstream);
    close_fd(&connection->replies.pipe[0]);
    close_fd(&connection->replies.pipe[1]);
    SSL_free(connection->tls);
    buffer_free(&connection->unread);
    secret_list_free(connection->secrets);
    connections_answer_if_settled(connection->attachment);
    attachment_release(connection->attachment);
    free(connection);
}
