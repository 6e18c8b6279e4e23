#include "api/http/server/connections.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/metrics.h"
#include "base/periodic_task.h"

enum {
    US_PER_BYTE = 250, /* The slowest tolerated client moves 4 kB a second. */
    MIN_SLEEP_MS = 100,
    QUIET_CHECK_US = 2000,
    FIRST_REQUEST_MS = 500,
    GUARANTEED_CONNECTIONS = 16, /* These are served even when descriptors are short. */
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static bool watchdog_is_idle;
static struct connection *newest; /* The list holds those that were not dropped. */
static _Atomic int64_t open_count, busy_count;

enum drop_reason { DROP_STALLED, DROP_DISPLACED };
static const char *const drop_reasons[] = {"stalled", "displaced", NULL};
static const char *const states[] = {"waiting", "busy", NULL};

static int64_t count_in_state(int busy)
{
    return busy ? busy_count : MAX(open_count - busy_count, 0);
}

METRIC(by_state, .name = "cordon_http_connections", .type = METRIC_GAUGE,
       .help = "Open connections: waiting for the client, or being answered.", .label = "state",
       .values = states, .read = count_in_state);
METRIC(drops, .name = "cordon_http_connections_dropped_total", .type = METRIC_COUNTER,
       .help = "Connections closed for being idle or slow, or to make room for others.",
       .label = "reason", .values = drop_reasons);

static int64_t timeout_us(void)
{
    return config.client_timeout_ms * 1000;
}

static bool lacks_descriptors(int64_t connections)
{
    return connections > GUARANTEED_CONNECTIONS &&
           descriptor_budget.used > descriptor_budget.capacity;
}

static void unlist(struct connection *connection)
{
    if (connection->next)
        connection->next->previous = connection->previous;
    *(connection->previous ? &connection->previous->next : &newest) = connection->next;
    open_count--;
}

/* The connection's own thread then reads the end of the stream, and closes it. */
static void drop(struct connection *connection, enum drop_reason reason)
{
    (void)shutdown(connection->fd, SHUT_RDWR);
    connection->dropped = true;
    unlist(connection);
    metric_add(&drops, reason, 1);
}

static bool is_excused(const struct connection *connection)
{
    return connection->is_excused && connection->is_excused(connection->excuse_state);
}

/* Returns when to look again. The watchdog is not told of new deadlines, since that would cost each
 * request a wake-up. A new deadline is rarely less than a timeout away, so it is found in time. */
static int64_t drop_overdue(void)
{
    int64_t now = now_us(), next_look = now + timeout_us();
    for (struct connection *connection = newest; connection; connection = connection->next) {
        int64_t deadline = connection->deadline;
        if (deadline <= now && !is_excused(connection))
            drop(connection, DROP_STALLED);
        else if (deadline > now)
            next_look = MIN(next_look, deadline);
    }
    return MAX(next_look, deadline_in_ms(MIN_SLEEP_MS));
}

static int64_t watch(__attribute__((unused)) bool was_woken)
{
    LOCK(&mutex);
    watchdog_is_idle = !newest;
    return watchdog_is_idle ? NEVER : drop_overdue();
}

static struct periodic_task watchdog = PERIODIC_TASK("http-watchdog", watch, 0);

int connections_start(struct error *err)
{
    return periodic_task_start(&watchdog, err);
}

void connections_stop(void)
{
    periodic_task_stop(&watchdog);
}

static void displace_one(void)
{
    struct connection *stalest = NULL;
    for (struct connection *connection = newest; connection; connection = connection->next)
        if (!connection->busy && (!stalest || connection->deadline <= stalest->deadline))
            stalest = connection;
    if (stalest)
        drop(stalest, DROP_DISPLACED);
}

void connections_reclaim_room(void)
{
    int64_t too_early = now_us() - timeout_us() / 4;
    LOCK(&mutex);
    for (struct connection *connection = newest; connection; connection = connection->next) {
        int64_t since = connection->has_room_since;
        if (since && since < too_early && connection->deadline != NEVER && !is_excused(connection))
            drop(connection, DROP_DISPLACED);
    }
}

struct connection *connection_open(int fd, const struct sockaddr *peer)
{
    struct connection *connection = NEW(struct connection);
    connection->fd = fd;
    connection->peer = address_describe(peer);
    connection->new_until = deadline_in_ms(FIRST_REQUEST_MS);
    connection_await(connection, 0);

    budget_take(&descriptor_budget, DESCRIPTORS_OF_CONNECTION);

    LOCK(&mutex);
    if (open_count >= config.max_connections + SPARE_CONNECTIONS ||
        lacks_descriptors(open_count - busy_count))
        displace_one();
    connection->next = newest;
    if (newest)
        newest->previous = connection;
    newest = connection;
    open_count++;
    if (watchdog_is_idle)
        periodic_task_wake(&watchdog);
    return connection;
}

void connection_close(struct connection *connection)
{
    LOCK(&mutex);
    if (!connection->dropped)
        unlist(connection);
    budget_give(&descriptor_budget, DESCRIPTORS_OF_CONNECTION);
    free(connection->target);
    free(connection);
}

void connection_set_excuse(struct connection *connection, bool (*excuse)(void *state), void *state)
{
    LOCK(&mutex);
    connection->is_excused = excuse;
    connection->excuse_state = state;
}

void connection_await(struct connection *connection, int64_t bytes)
{
    connection->deadline = now_us() + timeout_us() + bytes * US_PER_BYTE;
}

void connection_pause(struct connection *connection)
{
    connection->time_left = MIN(connection->deadline - now_us(), timeout_us());
    connection->deadline = NEVER;
}

void connection_resume(struct connection *connection, size_t bytes)
{
    int64_t earned = (int64_t)bytes * US_PER_BYTE;
    connection->deadline = now_us() + MIN(connection->time_left + earned, timeout_us());
}

bool connection_begin_answer(struct connection *connection)
{
    connection_pause(connection);
    connection->busy = true;
    int64_t busy = ++busy_count;
    return busy <= config.max_connections && !lacks_descriptors(busy);
}

void connection_end_answer(struct connection *connection)
{
    if (atomic_exchange(&connection->busy, false))
        busy_count--;
    connection->new_until = 0;
    connection->delays_stop = false;
    connection_await(connection, 0);
}

/* A request that is on its way must get a refusal: a client that is cut off instead cannot know
 * that nothing ran. */
static bool any_is_arriving(void)
{
    int64_t now = now_us();
    LOCK(&mutex);
    for (const struct connection *connection = newest; connection; connection = connection->next)
        if (connection->new_until > now || connection->delays_stop)
            return true;
    return false;
}

void connections_await_quiet(int64_t deadline)
{
    while ((any_is_arriving() || busy_count) && now_us() < deadline)
        sleep_us(QUIET_CHECK_US);
}
