/*     closed -> waiting -> opening -> open
 *        ^         |          |        |
 *        +---------+----------+--------+
 *
 * closed   The sandbox's init refuses every look-up, as it does where there is no uplink.
 * waiting  Nobody reads the resolver socket, and one thread polls it with those of other sandboxes.
 * opening  A look-up has come. A background thread has the listeners made, and gives them to the
 *          gateway with the resolver socket, in which that look-up still waits.
 * open     The gateway answers look-ups and carries connections.
 *
 * One lock guards all uplinks, and is never held while one is being opened or settled. */
#include "network/uplink.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/ip.h>
#include <poll.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/thread.h"
#include "keys/keys.h"
#include "network/protocol.h"
#include "network/refusals.h"

/* An open uplink keeps this many descriptors in the service, and one more for each port. */
enum { DESCRIPTORS_OF_UPLINK = 8 };

enum state { CLOSED, WAITING, OPENING, OPEN };

struct uplink {
    struct sandbox *sandbox;
    char owner[OWNER_SIZE];
    int64_t max_bytes;
    struct network_access access;

    enum state state;
    int unlocked_users; /* These threads use it without the lock, so it must not change. */
    char *fault;        /* This says why it could not be opened, or is NULL. */
    _Atomic int refusal_events;
    struct buffer earlier_destinations; /* They were left untaken when it was last closed. */

    /* The rest is set while it is open. */
    struct caller key;
    struct gateway_link *link;
    int refused_packets[UPLINK_LISTENERS];
    int64_t descriptors;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t user_left = PTHREAD_COND_INITIALIZER;
static int waiting_set = -1, stop_event = -1;
static pthread_t poller;

METRIC(open_uplinks, .name = "cordon_network_sandboxes",
       .help = "Sandboxes that are connected to the gateway now", .type = METRIC_GAUGE);
METRIC(failures, .name = "cordon_network_failures_total",
       .help = "Sandboxes that could not be connected to the gateway", .type = METRIC_COUNTER);

static int poll_for_input(int set, int fd, void *owner)
{
    return epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.ptr = owner}});
}

/* Closed and waiting */

static void await_users_locked(const struct uplink *uplink)
{
    while (uplink->unlocked_users)
        (void)pthread_cond_wait(&user_left, &lock);
}

static void leave_locked(struct uplink *uplink)
{
    uplink->unlocked_users--;
    (void)pthread_cond_broadcast(&user_left);
}

/* Returns false if none of the rows is for that host and port. */
static bool add_to_row(struct destination *rows, size_t count, const struct destination *more)
{
    for (struct destination *row = rows; count; row++, count--) {
        if (row->port != more->port || strcmp(row->host, more->host) != 0)
            continue;
        row->count += more->count;
        row->bytes_sent += more->bytes_sent;
        row->bytes_received += more->bytes_received;
        return true;
    }
    return false;
}

/* The list has one row for each destination, and one link's worth of rows at most, however often
 * the uplink is closed and opened before they are taken. */
static void take_destinations_locked(struct uplink *uplink)
{
    struct buffer *rows = &uplink->earlier_destinations;
    size_t count = 0, earlier = rows->size / sizeof(struct destination);
    auto_free struct destination *taken = gateway_take_destinations(uplink->link, &count);
    for (size_t i = 0; i < count; i++)
        if (!add_to_row((void *)rows->data, earlier, &taken[i]) &&
            rows->size < MAX_DESTINATIONS * sizeof *taken)
            buffer_add(rows, &taken[i], sizeof *taken);
}

static void release_link(struct uplink *uplink)
{
    if (uplink->link)
        (void)epoll_ctl(uplink->refusal_events, EPOLL_CTL_DEL, gateway_refusal_fd(uplink->link),
                        NULL);
    gateway_detach(TAKE(uplink->link));
    for (int i = 0; i < UPLINK_LISTENERS; i++)
        close_fd(&uplink->refused_packets[i]);
    budget_give(&descriptor_budget, uplink->descriptors);
    uplink->descriptors = 0;
}

/* It does not tell init, since the sandbox may be about to end. */
static void close_locked(struct uplink *uplink)
{
    await_users_locked(uplink);
    if (uplink->state == WAITING)
        (void)epoll_ctl(waiting_set, EPOLL_CTL_DEL, sandbox_resolver_fd(uplink->sandbox), NULL);
    if (uplink->state == OPEN) {
        take_destinations_locked(uplink);
        release_link(uplink);
        metric_add(&open_uplinks, 0, -1);
    }
    free(TAKE(uplink->fault));
    uplink->state = CLOSED;
}

static void fail_locked(struct uplink *uplink, const struct error *err)
{
    if (err->kind == ERROR_INTERNAL && sandbox_is_alive(uplink->sandbox)) {
        log_error("a sandbox got no network: %s", err->message);
        metric_add(&failures, 0, 1);
    }
    uplink->fault = xstrdup(err->message);
    uplink->state = CLOSED;
    sandbox_set_resolving(uplink->sandbox, true);
}

static void begin_waiting_locked(struct uplink *uplink)
{
    struct error err;
    sandbox_set_resolving(uplink->sandbox, false);
    uplink->state = WAITING;
    if (poll_for_input(waiting_set, sandbox_resolver_fd(uplink->sandbox), uplink) == 0)
        return;
    (void)fail(&err, errno, "cannot poll the resolver socket: %m");
    fail_locked(uplink, &err);
}

static void restart_locked(struct uplink *uplink)
{
    close_locked(uplink);
    if (network_access_is_open(&uplink->access))
        begin_waiting_locked(uplink);
    else
        sandbox_set_resolving(uplink->sandbox, true);
}

/* Opening */

static struct uplink_request choose_ports(const struct gateway_policy *policy)
{
    auto_strings struct strings patterns = {0};
    strings_add_all(&patterns, policy->allow);
    if (policy->packages)
        strings_add(&patterns, "*"); /* The mirror is on the ports of the web. */
    struct uplink_request request;
    request.port_count = host_patterns_ports(&patterns, request.ports, UPLINK_MAX_PORTS);
    return request;
}

static int poll_for_refusals(struct uplink *uplink, struct error *err)
{
    if (uplink->refusal_events < 0)
        uplink->refusal_events = epoll_create1(EPOLL_CLOEXEC);
    int r = poll_for_input(uplink->refusal_events, gateway_refusal_fd(uplink->link), NULL);
    for (int i = 0; r >= 0 && i < UPLINK_LISTENERS; i++)
        r = poll_for_input(uplink->refusal_events, uplink->refused_packets[i], NULL);
    return r < 0 ? fail(err, errno, "cannot poll for refusals: %m") : 0;
}

static int attach(struct uplink *uplink, const struct gateway_policy *policy, struct error *err)
{
    struct uplink_request request = choose_ports(policy);
    int64_t descriptors = DESCRIPTORS_OF_UPLINK + (int64_t)request.port_count;
    if (!descriptors_try_take(descriptors))
        return fail(err, EMFILE, "the service has too few descriptors left; raise its ulimit -n");
    uplink->descriptors = descriptors;

    int sockets[UPLINK_LISTENERS + UPLINK_MAX_PORTS];
    int r = sandbox_open_uplink(uplink->sandbox, &request, sockets, err);
    if (r < 0)
        return r;
    memcpy(uplink->refused_packets, sockets, sizeof uplink->refused_packets);
    r = gateway_attach(policy, &uplink->link, err);
    for (size_t i = 0; i < request.port_count; i++) {
        auto_close int listener = sockets[UPLINK_LISTENERS + i];
        if (r >= 0)
            r = gateway_add_listener(uplink->link, take_fd(&listener), request.ports[i], err);
    }
    if (r >= 0)
        r = poll_for_refusals(uplink, err);
    if (r < 0)
        return r;
    int resolver = fcntl(sandbox_resolver_fd(uplink->sandbox), F_DUPFD_CLOEXEC, 0);
    return resolver < 0 ? fail(err, errno, "cannot copy the resolver socket: %m")
                        : gateway_add_resolver(uplink->link, resolver, err);
}

/* The key may have been rotated or revoked since the access was granted. */
static int attach_within_ceiling(struct uplink *uplink, struct error *err)
{
    if (!keys_find_owner(uplink->owner, &uplink->key, NULL))
        return refuse(err, ERROR_FORBIDDEN, "its owner's API key has been revoked");
    auto_strings struct strings ceiling = {0}, allow = {0};
    network_ceiling_of(uplink->owner, &ceiling);
    host_patterns_intersect(&uplink->access.allow, &ceiling, &allow);
    const struct gateway_policy policy = {.caller = &uplink->key,
                                          .allow = &allow,
                                          .secrets = &uplink->access.secrets,
                                          .packages = uplink->access.packages,
                                          .max_bytes = uplink->max_bytes};
    return attach(uplink, &policy, err);
}

static void open_uplink(void *argument)
{
    struct uplink *uplink = argument;
    struct error err;
    int r = attach_within_ceiling(uplink, &err);
    LOCK(&lock);
    if (r < 0) {
        release_link(uplink);
        fail_locked(uplink, &err);
    } else {
        uplink->state = OPEN;
        metric_add(&open_uplinks, 0, 1);
    }
    leave_locked(uplink);
}

/* The event is fetched under the lock, so that its uplink cannot have been freed. */
static struct uplink *take_one_with_look_up(void)
{
    LOCK(&lock);
    struct epoll_event event;
    if (epoll_wait(waiting_set, &event, 1, 0) != 1)
        return NULL;
    struct uplink *uplink = event.data.ptr;
    close_locked(uplink);
    uplink->state = OPENING;
    uplink->unlocked_users++;
    return uplink;
}

static void *poll_resolvers(__attribute__((unused)) void *argument)
{
    struct pollfd events[] = {{waiting_set, POLLIN}, {stop_event, POLLIN}};
    while (!events[1].revents) {
        (void)poll(events, COUNT_OF(events), -1);
        for (struct uplink *uplink; (uplink = take_one_with_look_up());)
            background_run("uplink", open_uplink, uplink);
    }
    return NULL;
}

int uplinks_start(struct error *err)
{
    if (!gateway_is_enabled())
        return 0;
    auto_close int set = epoll_create1(EPOLL_CLOEXEC), event = eventfd(0, EFD_CLOEXEC);
    if (set < 0 || event < 0)
        return fail(err, errno, "cannot make the uplinks' descriptors: %m");
    waiting_set = take_fd(&set);
    stop_event = take_fd(&event);
    return thread_start("uplinks", poll_resolvers, NULL, &poller, err);
}

void uplinks_stop(void)
{
    if (waiting_set < 0)
        return;
    (void)eventfd_write(stop_event, 1);
    (void)pthread_join(poller, NULL);
    close_fd(&waiting_set);
    close_fd(&stop_event);
}

/* An uplink's owner */

struct uplink *uplink_new(struct sandbox *sandbox, const struct network_access *access,
                          const char *owner, const struct limits *limits)
{
    if (waiting_set < 0 || sandbox_resolver_fd(sandbox) < 0)
        return NULL;
    struct uplink *uplink = NEW(struct uplink);
    *uplink = (struct uplink){.sandbox = sandbox,
                              .max_bytes = limits->of[LIMIT_NETWORK_MB] * MIB,
                              .refusal_events = -1,
                              .refused_packets = {-1, -1}};
    (void)snprintf(uplink->owner, sizeof uplink->owner, "%s", owner);
    network_access_copy(access, &uplink->access);
    if (network_access_is_open(access)) {
        LOCK(&lock);
        begin_waiting_locked(uplink);
    }
    return uplink;
}

void uplink_free(struct uplink *uplink)
{
    if (!uplink)
        return;
    {
        LOCK(&lock);
        close_locked(uplink);
    }
    if (uplink->refusal_events >= 0)
        (void)close(uplink->refusal_events);
    buffer_free(&uplink->earlier_destinations);
    network_access_free(&uplink->access);
    free(uplink);
}

void uplink_renew(struct uplink *uplink)
{
    struct caller key;
    if (!uplink || !keys_find_owner(uplink->owner, &key, NULL))
        return;
    LOCK(&lock);
    if (uplink->state == OPEN && key.key_serial == uplink->key.key_serial)
        gateway_renew(uplink->link, &key, uplink->max_bytes);
    else if (uplink->state == OPEN || uplink->fault)
        restart_locked(uplink);
}

void uplink_set_access(struct uplink *uplink, const struct network_access *access)
{
    if (!uplink)
        return;
    LOCK(&lock);
    await_users_locked(uplink);
    network_access_free(&uplink->access);
    network_access_copy(access, &uplink->access);
    restart_locked(uplink);
}

void uplink_get_access(struct uplink *uplink, struct network_access *ret)
{
    *ret = (struct network_access){0};
    if (!uplink)
        return;
    LOCK(&lock);
    network_access_copy(&uplink->access, ret);
}

/* What was refused, and what was reached */

int uplink_refusal_fd(const struct uplink *uplink)
{
    return uplink ? uplink->refusal_events : -1;
}

/* The kernel has checked the IP header. TCP and UDP both have the destination port in their third
 * and fourth bytes. */
static bool next_refused_packet(struct uplink *uplink, enum uplink_fd kind, struct refusal *ret)
{
    union {
        struct iphdr header;
        uint8_t bytes[UPLINK_PACKET_START_BYTES];
    } packet = {0};
    if (recv(uplink->refused_packets[kind], &packet, sizeof packet, MSG_DONTWAIT) < 0)
        return false;
    const uint8_t *ports = packet.bytes + (size_t)packet.header.ihl * 4;
    struct in_addr address = {packet.header.daddr};
    *ret = (struct refusal){.reason = kind == UPLINK_REFUSED_UDP ? REFUSAL_UDP : REFUSAL_PORT,
                            .port = ports[2] << 8 | ports[3]};
    if (!gateway_name_of(uplink->link, address, ret->host)) {
        ret->reason = REFUSAL_BARE;
        (void)inet_ntop(AF_INET, &address, ret->host, sizeof ret->host);
    }
    return true;
}

bool uplink_next_refusal(struct uplink *uplink, struct refusal *ret)
{
    if (uplink_refusal_fd(uplink) < 0)
        return false;
    LOCK(&lock);
    while (uplink->state == OPENING)
        (void)pthread_cond_wait(&user_left, &lock);
    return uplink->state == OPEN && (gateway_next_refusal(uplink->link, ret) ||
                                     next_refused_packet(uplink, UPLINK_REFUSED_TCP, ret) ||
                                     next_refused_packet(uplink, UPLINK_REFUSED_UDP, ret));
}

char *uplink_explain(struct uplink *uplink, const struct refusal *refusal)
{
    auto_network_access struct network_access access = {0};
    {
        LOCK(&lock);
        if (uplink->fault)
            return xformat("The sandbox could not be given its network: %s.", uplink->fault);
        network_access_copy(&uplink->access, &access);
    }
    return refusal_hint(refusal, &access, uplink->owner, uplink->max_bytes / MIB);
}

void uplink_settle(struct uplink *uplink)
{
    if (uplink_refusal_fd(uplink) < 0)
        return;
    {
        LOCK(&lock);
        while (uplink->state == OPENING)
            (void)pthread_cond_wait(&user_left, &lock);
        if (uplink->state != OPEN)
            return;
        uplink->unlocked_users++;
    }
    gateway_settle(uplink->link);
    LOCK(&lock);
    leave_locked(uplink);
}

struct destination *uplink_take_destinations(struct uplink *uplink, size_t *ret_count)
{
    *ret_count = 0;
    if (uplink_refusal_fd(uplink) < 0)
        return NULL;
    LOCK(&lock);
    if (uplink->state == OPEN)
        take_destinations_locked(uplink);
    *ret_count = uplink->earlier_destinations.size / sizeof(struct destination);
    return *ret_count ? (void *)buffer_take(&uplink->earlier_destinations) : NULL;
}
