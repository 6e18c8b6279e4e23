/* This replica's lease. One thread renews it, learns of its end, and takes the next. */
#include "nodes/nodes.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/codec.h"
#include "base/config.h"
#include "base/io.h"
#include "base/json.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/periodic_task.h"
#include "nodes/holders.h"
#include "nodes/peers.h"
#include "store/store.h"

#define DIRECTORY_ID_FILE "node.id"

enum {
    MAX_RENEWAL_INTERVAL_MS = 2000,
    RENEWALS_PER_LEASE = 6,
    RETRY_MS = 250,
    DIRECTORY_ID_DIGITS = 32,
};

static char own_url[PEER_URL_SIZE], directory_id[DIRECTORY_ID_DIGITS + 1];
static _Atomic bool is_draining;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct lease lease;
/* No other replica can end the lease before this time. It is 0 after a failed renewal. */
static _Atomic int64_t confirmed_until;

static int64_t read_lease_held(__attribute__((unused)) int series)
{
    return nodes_lease_state() == LEASE_HELD;
}

METRIC(lease_held, .name = "cordon_lease_held", .type = METRIC_GAUGE, .read = read_lease_held,
       .help = "1 unless this replica is out of touch with its database, or between two leases");
METRIC(leases_lost, .name = "cordon_leases_lost_total", .type = METRIC_COUNTER,
       .help = "Times that this replica found its lease ended, and stopped what it ran");
METRIC(renewal_failures, .name = "cordon_lease_renewal_failures_total", .type = METRIC_COUNTER,
       .help = "Attempts to renew or take the lease that failed");
METRIC(renewal_time, .name = "cordon_lease_renewal_seconds", .type = METRIC_HISTOGRAM,
       .help = "How long a renewal took, which is one small commit");

struct lease nodes_lease(void)
{
    if (!store_is_shared())
        return (struct lease){0};
    LOCK(&mutex);
    return lease;
}

static void set_lease(struct lease next)
{
    LOCK(&mutex);
    lease = next;
}

/* This clock also counts the time for which the machine was suspended. */
static int64_t lease_clock_us(void)
{
    return clock_us(CLOCK_BOOTTIME);
}

enum lease_state nodes_lease_state(void)
{
    if (!store_is_shared() || lease_clock_us() < confirmed_until)
        return LEASE_HELD;
    return nodes_lease().id ? LEASE_UNCONFIRMED : LEASE_ENDED;
}

int nodes_check_lease(struct error *err)
{
    enum lease_state state = nodes_lease_state();
    if (state == LEASE_HELD)
        return 0;
    return refuse(err, ERROR_UNAVAILABLE, "this replica %s; try again shortly",
                  state == LEASE_ENDED ? "lost its lease, and is joining the service again"
                                       : "cannot reach the database");
}

static struct node_report make_report(void)
{
    struct node_report report = {config.node, own_url, directory_id, config.lease_ms,
                                 .is_draining = is_draining};
    holders_count(&report);
    return report;
}

static void confirm(int64_t asked_at)
{
    bool was_held = nodes_lease_state() == LEASE_HELD;
    confirmed_until = asked_at + config.lease_ms * 1000;
    if (!was_held)
        holders_tell_held();
}

/* Taking a lease */

/* The live lease that has this replica's name, and since when it has been seen unrenewed. */
static struct {
    struct name_holder holder;
    int64_t since;
} rival;

/* Returns 1 with a lease, and 0 while the name belongs to a replica that may be dead. If that one
 * renews, the result is -EEXIST. Only a process that is starting ends its directory's last lease
 * at once, or two that run from copies of one directory would take turns for ever. */
static int take_lease(bool is_restart, struct error *err)
{
    struct node_report report = make_report();
    int64_t asked_at = lease_clock_us();
    bool has_expired = rival.since && asked_at > rival.since + rival.holder.lease_ms * 1000;
    struct lease taken;
    struct name_holder holder;
    int r = store_lease_take(&report, is_restart, has_expired ? &rival.holder : NULL, &taken,
                             &holder, err);
    if (r != 0)
        rival.since = 0;
    if (r > 0) {
        set_lease(taken);
        confirm(asked_at);
    }
    if (r != 0)
        return r;

    bool is_same = rival.since && holder.lease == rival.holder.lease;
    if (is_same && holder.seen_at == rival.holder.seen_at)
        return 0;
    rival.holder = holder;
    rival.since = lease_clock_us();
    if (is_same)
        return fail(err, EEXIST,
                    "the replica at %s is already named %s; give each one a --node of its own",
                    holder.url, config.node);
    log_info("waiting up to %" PRId64 " ms for the lease of an earlier %s, at %s, to expire",
             holder.lease_ms, config.node, holder.url);
    return 0;
}

/* Renewing it */

static int renew(int64_t id, struct error *err)
{
    struct node_report report = make_report();
    int64_t asked_at = lease_clock_us();
    int r = store_lease_renew(id, &report, !confirmed_until, err);
    if (r > 0) {
        metric_observe(&renewal_time, 0, lease_clock_us() - asked_at);
        confirm(asked_at);
    }
    if (r != 0)
        return r;
    confirmed_until = 0;
    set_lease((struct lease){0});
    metric_add(&leases_lost, 0, 1);
    log_error("this replica's lease has ended, so it stops its jobs and sessions and joins again");
    holders_tell_ended();
    return 0;
}

static int64_t keep_lease(__attribute__((unused)) bool was_woken)
{
    static bool is_failing;
    int64_t due =
        deadline_in_ms(MIN(config.lease_ms / RENEWALS_PER_LEASE, MAX_RENEWAL_INTERVAL_MS));
    int64_t id = nodes_lease().id;
    struct error err;
    int r = id ? renew(id, &err) : 0;
    if (r == 0)
        r = take_lease(false, &err);
    if (r < 0) {
        confirmed_until = 0;
        metric_add(&renewal_failures, 0, 1);
        if (!is_failing)
            log_error("cannot confirm this replica's lease, so it starts nothing: %s", err.message);
        is_failing = true;
    } else if (r > 0 && is_failing) {
        log_info("this replica holds a lease again");
        is_failing = false;
    }
    return r > 0 ? due : MIN(due, deadline_in_ms(RETRY_MS));
}

static struct periodic_task keeper = PERIODIC_TASK("lease", keep_lease, 0);

void nodes_renew_now(void)
{
    periodic_task_wake(&keeper);
}

/* Starting and stopping */

/* Only one server can use a data directory, so a lease that was taken from this one is dead. */
static int load_directory_id(struct error *err)
{
    auto_free char *path = xformat("%s/" DIRECTORY_ID_FILE, config.data_dir);
    auto_close int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail(err, errno, "cannot open %s: %m", path);
    if (pread(fd, directory_id, DIRECTORY_ID_DIGITS, 0) == DIRECTORY_ID_DIGITS &&
        strspn(directory_id, "0123456789abcdef") == DIRECTORY_ID_DIGITS)
        return 0;
    random_hex(directory_id, DIRECTORY_ID_DIGITS);
    int r = write_all(fd, bytes_of(directory_id));
    return r < 0 ? fail(err, -r, "cannot write %s: %m", path) : 0;
}

int nodes_start(const char *url, struct error *err)
{
    if (!store_is_shared())
        return 0;
    (void)snprintf(own_url, sizeof own_url, "%s", url);
    int r = load_directory_id(err);
    while (r == 0 && (r = take_lease(true, err)) == 0)
        sleep_us(RETRY_MS * INT64_C(1000));
    if (r >= 0)
        r = peers_start(err);
    if (r >= 0)
        r = holders_start(err);
    if (r >= 0)
        r = periodic_task_start(&keeper, err);
    if (r < 0)
        nodes_stop();
    return r;
}

void nodes_drain(void)
{
    is_draining = true;
    nodes_renew_now();
}

void nodes_stop(void)
{
    periodic_task_stop(&keeper);
    holders_stop();
    peers_stop();
    struct error err;
    int64_t id = nodes_lease().id;
    confirmed_until = 0;
    set_lease((struct lease){0});
    if (id && store_lease_end(id, &err) < 0)
        log_warning("cannot end this replica's lease, so it must expire: %s", err.message);
    store_leases_disconnect();
}

int nodes_list(json_t **ret, struct error *err)
{
    if (store_is_shared())
        return store_nodes_list(ret, err);
    struct node_report own = make_report();
    char host[HOST_NAME_MAX + 1] = "";
    (void)gethostname(host, sizeof host);
    *ret =
        json_pack("[{s:o, s:s, s:I, s:I, s:o}]", "name", json_of_text(own.name ? own.name : host),
                  "status", own.is_draining ? "draining" : "up", "running", (json_int_t)own.running,
                  "sessions", (json_int_t)own.sessions, "seen_at", json_of_time(wall_us()));
    return 0;
}
