#include "sessions/port_connections.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/budget.h"
#include "base/cleanup.h"
#include "base/metrics.h"
#include "keys/keys.h"
#include "sandbox/loopback.h"
#include "sessions/lifecycle.h"

/* A browser opens six connections to one origin, and its WebSockets come on top of those. */
enum { ENOUGH_FOR_A_BROWSER = 16 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *counts_by_owner;
static _Atomic int64_t total;

static int64_t read_total(__attribute__((unused)) int series)
{
    return total;
}

METRIC(connections, .name = "cordon_port_connections", .type = METRIC_GAUGE, .read = read_total,
       .help = "Requests and WebSockets that are being relayed to sessions' ports.");

static int64_t count_of_owner(const struct session *session)
{
    return json_integer_value(json_object_get(counts_by_owner, session->caller.owner));
}

static void count_locked(struct session *session, int change)
{
    counts_by_owner = counts_by_owner ? counts_by_owner : json_object();
    (void)json_object_set_new_nocheck(counts_by_owner, session->caller.owner,
                                      json_integer(count_of_owner(session) + change));
    session->port_connections += change;
    total += change;
}

static int take_place(struct session *session, struct error *err)
{
    int64_t most = config.max_connections / 4;
    int64_t most_of_key = keys_have_several_owners() ? most / 2 : most;
    int64_t most_of_session = MIN(MAX(most / 8, ENOUGH_FOR_A_BROWSER), most / 2);
    LOCK(&lock);
    if (session->port_connections >= most_of_session)
        return refuse(err, ERROR_BUSY,
                      "This session's ports have their most of %" PRId64
                      " requests and WebSockets at once. Try again shortly.",
                      most_of_session);
    if (total >= most || count_of_owner(session) >= most_of_key ||
        !descriptors_try_take(DESCRIPTORS_OF_RELAY))
        return refuse(err, ERROR_BUSY,
                      "The service is relaying as many connections to ports as it can "
                      "(--max-connections, or its limit on open files). Try again shortly.");
    count_locked(session, 1);
    return 0;
}

static void give_up_place(struct session *session)
{
    budget_give(&descriptor_budget, DESCRIPTORS_OF_RELAY);
    LOCK(&lock);
    count_locked(session, -1);
}

static bool is_paused_locked(const struct session *session)
{
    return session->is_paused || session->is_losing_sandbox || !session->ready.sandbox;
}

/* This takes no activity, which would wait for a snapshot, and which visitors could use to keep a
 * snapshot waiting. */
static int ask_for_sockets(struct session *session, struct error *err)
{
    LOCK(&session->lock);
    if (is_paused_locked(session))
        return refuse(err, ERROR_CONFLICT,
                      "The session is paused, which has ended its servers. This address works "
                      "again once a call has started the server anew.");
    return loopback_ask(session->ready.sandbox, err);
}

int port_connection_open(struct session *session, int port, struct error *err)
{
    int r = take_place(session, err);
    if (r < 0)
        return r;
    auto_close int reply = ask_for_sockets(session, err);
    r = reply < 0 ? reply : loopback_connect(reply, port, err);
    if (r < 0)
        give_up_place(session);
    return r;
}

void port_connection_close(struct session *session, int socket)
{
    (void)shutdown(socket, SHUT_RDWR); /* The answer parser may still hold it too. */
    close_fd(&socket);
    give_up_place(session);
}

int port_connection_check(struct session *session, bool has_traffic, struct error *err)
{
    if (has_traffic)
        (void)session_touch(session, err);
    LOCK(&session->lock);
    if (session->end_reason || is_paused_locked(session))
        return refuse(err, ERROR_CONFLICT, "The session has ended, or was paused or rolled back.");
    return 0;
}
