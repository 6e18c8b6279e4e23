#include "network/gateway.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/periodic_task.h"
#include "keys/keys.h"
#include "network/secrets.h"
#include "network/supervisor.h"
#include "store/notifications.h"
#include "store/secrets.h"
#include "store/store.h"

enum { SETTLE_MS = 1000, SECRETS_POLL_MS = 5000, UNKNOWN_VERSION = -1 };

struct gateway_link {
    struct gateway_link *next, **place;
    /* The service keeps the gateway's end too, and every socket, to give them to the next gateway.
     */
    int ours, theirs, ledger_fd;
    struct {
        struct order order;
        int fd;
    } sockets[1 + GATEWAY_MAX_PORTS];
    size_t socket_count;
    struct ledger *ledger;
    int64_t generation; /* This is the gateway that has the link. */

    struct caller caller;
    struct strings allow;
    struct secret_list *secrets;
    int64_t secrets_version; /* They are at least as new as this secret_records_version(). */
    bool packages;
};

static struct dialer dialer;

/* It guards the list, and all of a link but its descriptors and ledger. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gateway_link *links;

static int send_on_link(const struct gateway_link *link, struct order order, int fd)
{
    return packet_send(link->ours, &order, sizeof order, &(struct fds){{fd}, fd >= 0},
                       MSG_DONTWAIT);
}

/* Returns a file that holds `encoded`, which is erased, since it may have secrets' values. */
static int move_to_file(struct buffer *encoded)
{
    int fd = sealed_file("policy", buffer_bytes(encoded));
    explicit_bzero(encoded->data, encoded->size);
    buffer_free(encoded);
    return fd;
}

static int send_link(struct gateway_link *link)
{
    struct buffer encoded = {0};
    wire_add_strings(&encoded, &link->allow);
    wire_add_integer(&encoded, link->packages);
    secret_list_encode(link->secrets, &encoded);
    auto_close int policy = move_to_file(&encoded);
    if (policy < 0)
        return policy;

    /* What a dead gateway left unread is out of date. */
    struct order unread;
    while (packet_receive(link->theirs, &unread, sizeof unread, NULL, MSG_DONTWAIT) != -EAGAIN &&
           await_fd(link->theirs, POLLRDHUP, 0) < 0) {
    }
    for (size_t i = 0; i < link->socket_count; i++)
        (void)send_on_link(link, link->sockets[i].order, link->sockets[i].fd);
    const struct fds fds = {{link->theirs, link->ledger_fd, policy}, ATTACH_FD_COUNT};
    link->generation = supervisor_send((struct order){ORDER_ATTACH}, &fds);
    return 0;
}

/* A secret is in doubt when the keys are, since it may have been deleted meanwhile. */
static bool has_lost_access(const struct gateway_link *link)
{
    return key_is_revoked(&link->caller) || (link->secrets->count && keys_are_in_doubt());
}

/* Gives a new gateway its links, and cuts those whose key was revoked. */
static void tend_links(bool has_gateway)
{
    LOCK(&lock);
    for (struct gateway_link *link = links; link; link = link->next) {
        if (has_gateway && link->generation != supervisor_generation())
            (void)send_link(link);
        bool was_revoked = link->ledger->is_revoked, is_revoked = has_lost_access(link);
        link->ledger->is_revoked = is_revoked;
        if (is_revoked && !was_revoked)
            (void)send_on_link(link, (struct order){ORDER_RECHECK}, -1);
    }
}

/* Returns whether any had changed. */
static bool reload_secrets(struct gateway_link *link, int64_t version)
{
    bool has_failed = false, changed = secret_list_load(link->secrets, &has_failed);
    link->secrets_version = has_failed ? UNKNOWN_VERSION : version;
    for (size_t i = 0; i < link->secrets->count; i++)
        link->ledger->secret_versions[i] = link->secrets->of[i].version;
    return changed;
}

static void update_secrets(struct gateway_link *link, int64_t version)
{
    if (!reload_secrets(link, version))
        return;
    /* If this is not sent, the ledger still keeps the old value from being used. */
    struct buffer encoded = {0};
    secret_list_encode(link->secrets, &encoded);
    auto_close int file = move_to_file(&encoded);
    if (file >= 0)
        (void)send_on_link(link, (struct order){ORDER_SECRETS}, file);
}

static void update_secrets_of(const char *owner, int64_t version)
{
    LOCK(&lock);
    for (struct gateway_link *link = links; link; link = link->next)
        if (!strcmp(link->secrets->owner, owner) &&
            (version == UNKNOWN_VERSION || version != link->secrets_version))
            update_secrets(link, version);
}

void gateway_reload_secrets(const char *owner)
{
    update_secrets_of(owner, UNKNOWN_VERSION);
}

static void list_owners_with_secrets(struct strings *owners)
{
    LOCK(&lock);
    for (const struct gateway_link *link = links; link; link = link->next)
        if (link->secrets->count && !strings_contain(owners, link->secrets->owner))
            strings_add(owners, link->secrets->owner);
}

/* Follows the changes that were made through other replicas. While the database is away, sandboxes
 * keep the values that they have. */
static int64_t follow_secrets(__attribute__((unused)) bool was_woken)
{
    auto_strings struct strings owners = {0};
    list_owners_with_secrets(&owners);
    struct error ignored;
    int64_t version = 0;
    for (size_t i = 0; i < owners.count; i++) {
        if (secret_records_version(owners.items[i], &version, &ignored) < 0)
            break;
        update_secrets_of(owners.items[i], version);
    }
    return deadline_in_ms(SECRETS_POLL_MS);
}

static struct periodic_task follower = PERIODIC_TASK("secrets", follow_secrets, 0);

static void wake_follower(__attribute__((unused)) const char *detail)
{
    periodic_task_wake(&follower);
}

static struct subscription changed_secrets = {SECRETS_TOPIC, wake_follower};

int gateway_start(int own_port, struct error *err)
{
    dialer_read_proxy(&dialer);
    int r = address_policy_parse(&config.allow_addresses, &config.resolves, own_port,
                                 &dialer.addresses, err);
    if (r < 0 || (!config.allow_hosts.count && !config.allow_packages))
        return r;
    r = supervisor_start(&dialer, tend_links, err);
    if (r < 0 || !store_is_shared())
        return r;
    notifications_subscribe(&changed_secrets);
    r = periodic_task_start(&follower, err);
    if (r < 0)
        gateway_stop();
    return r;
}

void gateway_stop(void)
{
    notifications_unsubscribe(&changed_secrets);
    periodic_task_stop(&follower);
    supervisor_stop();
    address_policy_free(&dialer.addresses);
}

const struct dialer *gateway_dialer(void)
{
    return &dialer;
}

static int open_ledger(struct gateway_link *link)
{
    link->ledger_fd = shared_file("ledger", sizeof *link->ledger);
    if (link->ledger_fd < 0)
        return link->ledger_fd;
    link->ledger = ledger_map(link->ledger_fd);
    return link->ledger ? 0 : -errno;
}

static int add_link(struct gateway_link *link)
{
    LOCK(&lock);
    link->next = links;
    link->place = &links;
    if (links)
        links->place = &link->next;
    links = link;
    (void)reload_secrets(link,
                         UNKNOWN_VERSION); /* Under the lock, no change to them can be missed. */
    return send_link(link);
}

int gateway_attach(const struct gateway_policy *policy, struct gateway_link **ret,
                   struct error *err)
{
    struct gateway_link *link = NEW(struct gateway_link);
    link->ours = link->theirs = link->ledger_fd = -1;
    link->secrets = secret_list_new(policy->caller->owner, policy->secrets);
    link->packages = policy->packages;
    strings_add_all(&link->allow, policy->allow);
    int r = packet_pair(&link->ours, &link->theirs);
    if (r >= 0)
        r = open_ledger(link);
    if (r >= 0) {
        gateway_renew(link, policy->caller, policy->max_bytes);
        r = add_link(link);
    }
    if (r < 0) {
        gateway_detach(link);
        return fail(err, -r, "cannot attach a sandbox to the gateway: %m");
    }
    *ret = link;
    return 0;
}

static int add_socket(struct gateway_link *link, struct order order, int fd, struct error *err)
{
    LOCK(&lock);
    int r = link->socket_count < COUNT_OF(link->sockets) ? send_on_link(link, order, fd) : -EMFILE;
    if (r < 0) {
        close_fd(&fd);
        return fail(err, -r, "cannot give the gateway a sandbox's socket: %m");
    }
    link->sockets[link->socket_count].order = order;
    link->sockets[link->socket_count++].fd = fd;
    return 0;
}

int gateway_add_resolver(struct gateway_link *link, int fd, struct error *err)
{
    return add_socket(link, (struct order){ORDER_RESOLVER}, fd, err);
}

int gateway_add_listener(struct gateway_link *link, int fd, int port, struct error *err)
{
    return add_socket(link, (struct order){ORDER_LISTENER, port}, fd, err);
}

bool gateway_name_of(struct gateway_link *link, struct in_addr address, char ret[HOST_NAME_SIZE])
{
    int name = ledger_name_at(link->ledger, address);
    if (name >= 0)
        ledger_copy_name(link->ledger, (uint32_t)name, ret);
    return name >= 0;
}

void gateway_renew(struct gateway_link *link, const struct caller *caller, int64_t max_bytes)
{
    LOCK(&lock);
    link->caller = *caller;
    link->ledger->is_revoked = has_lost_access(link);
    /* A call must see a change that was acknowledged just before it, by whichever replica. */
    if (link->place && store_is_shared())
        update_secrets(link, link->secrets_version);
    link->ledger->bytes_left = max_bytes;
}

void gateway_settle(struct gateway_link *link)
{
    auto_close int ours = -1;
    auto_close int theirs = -1;
    if (packet_pair(&ours, &theirs) < 0 ||
        send_on_link(link, (struct order){ORDER_SETTLE}, theirs) < 0)
        return;
    close_fd(&theirs);
    (void)await_fd(ours, POLLRDHUP, deadline_in_ms(SETTLE_MS));
}

static void remove_link(struct gateway_link *link)
{
    LOCK(&lock);
    if (link->place)
        *link->place = link->next;
    if (link->next)
        link->next->place = link->place;
}

void gateway_detach(struct gateway_link *link)
{
    if (!link)
        return;
    remove_link(link);
    (void)shutdown(link->ours, SHUT_RDWR);
    close_fd(&link->ours);
    close_fd(&link->theirs);
    close_fd(&link->ledger_fd);
    while (link->socket_count)
        close_fd(&link->sockets[--link->socket_count].fd);
    ledger_unmap(link->ledger);
    strings_free(&link->allow);
    secret_list_free(link->secrets);
    free(link);
}

int gateway_refusal_fd(const struct gateway_link *link)
{
    return link->ours;
}

bool gateway_next_refusal(struct gateway_link *link, struct refusal *ret)
{
    struct refusal refusal;
    if (packet_receive(link->ours, &refusal, sizeof refusal, NULL, MSG_DONTWAIT) < 0 ||
        refusal.reason < 0 || refusal.reason >= REFUSAL_REASON_COUNT)
        return false;
    refusal.host[sizeof refusal.host - 1] = refusal.detail[sizeof refusal.detail - 1] = '\0';
    *ret = refusal;
    return true;
}

static int64_t take_count(_Atomic int64_t *counter)
{
    int64_t count = atomic_exchange(counter, 0);
    return MAX(count, 0);
}

struct destination *gateway_take_destinations(struct gateway_link *link, size_t *ret_count)
{
    size_t known = link->ledger->destination_count, used = 0;
    known = MIN(known, MAX_DESTINATIONS);
    auto_free struct destination *list = xcalloc(known, sizeof *list);
    for (size_t i = 0; i < known; i++) {
        struct ledger_destination *row = &link->ledger->destinations[i];
        struct destination *next = &list[used];
        ledger_copy_name(link->ledger, row->name, next->host);
        next->port = row->port;
        next->count = take_count(&row->count);
        next->bytes_sent = take_count(&row->bytes_sent);
        next->bytes_received = take_count(&row->bytes_received);
        used += next->count || next->bytes_sent || next->bytes_received;
    }
    *ret_count = used;
    return used ? TAKE(list) : NULL;
}
