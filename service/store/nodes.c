#include "store/nodes.h"

#include <errno.h>
#include <stdio.h>

#include "base/json.h"
#include "base/log.h"
#include "store/database.h"
#include "store/notifications.h"
#include "store/postgresql/connection.h"

/* This is a day, in microseconds. */
#define DOWN_NODES_KEPT "86400000000"

/* A connection that has gone silent is replaced well within a lease. */
enum { PATIENCE_MS = 6000 };

static struct db *connection;
static _Atomic int64_t last_taken;

static int transact(db_change *change, void *argument, struct error *err)
{
    if (!connection) {
        connection = pg_new_connection(PG_MONITOR);
        pg_set_patience(connection, PATIENCE_MS);
    }
    return pg_transact(connection, change, argument, err);
}

void store_leases_disconnect(void)
{
    db_disconnect(&connection);
}

static int end_lease(struct db *db, void *lease, struct error *err)
{
    int r = db_run(db, err, "DELETE FROM leases WHERE lease = ?", sql_int(*(int64_t *)lease));
    return r <= 0 ? r : db_notify(db, LEASES_TOPIC, "", err);
}

int store_lease_end(int64_t lease, struct error *err)
{
    return transact(end_lease, &lease, err);
}

int store_lease_abandon(struct db *db, struct error *err)
{
    int64_t lease = last_taken;
    int r = end_lease(db, &lease, err);
    if (r >= 0)
        log_error("the database has lost commits of this replica, as in a failover to a standby"
                  " that was behind");
    return r;
}

/* Taking a lease */

struct application {
    const struct node_report *node;
    bool is_restart;
    const struct name_holder *expired;
    struct lease lease;
    struct name_holder holder;
};

/* Returns 1 if the name's lease may be ended, or if it has none. */
static int read_holder(struct db *db, struct application *application, struct error *err)
{
    auto_rows struct rows rows =
        db_query(db,
                 "SELECT lease, lease_ms, seen_at, url, directory_id = ?"
                 " FROM nodes JOIN leases USING (lease) WHERE name = ?",
                 sql_text(application->node->directory_id), sql_text(application->node->name));
    struct name_holder *holder = &application->holder;
    *holder = (struct name_holder){0};
    if (!rows_next(&rows)) {
        int r = rows_check(&rows, err);
        return r < 0 ? r : 1;
    }
    holder->lease = row_int(&rows, 0);
    holder->lease_ms = row_int(&rows, 1);
    holder->seen_at = row_int(&rows, 2);
    (void)snprintf(holder->url, sizeof holder->url, "%s", row_text(&rows, 3));
    const struct name_holder *expired = application->expired;
    return (application->is_restart && row_int(&rows, 4)) ||
           (expired && expired->lease == holder->lease && expired->seen_at == holder->seen_at);
}

/* Slots are handed out in rotation, so one that is freed rests for as long as it can. A lease's
 * number comes from the clock, since a sequence goes back when the database loses commits. */
static int insert_lease(struct db *db, struct lease *ret, struct error *err)
{
    auto_rows struct rows rows =
        db_query(db,
                 "INSERT INTO leases"
                 " SELECT greatest(clock_us(), (SELECT max(lease) + 1 FROM nodes)), slot"
                 " FROM nextval('lease_numbers') AS turn, generate_series(0, ?1 - 1) AS slot"
                 " WHERE slot NOT IN (SELECT slot FROM leases)"
                 " ORDER BY (slot - turn % ?1 + ?1) % ?1 LIMIT 1"
                 " RETURNING lease, slot, (SELECT max(number) FROM jobs)",
                 sql_int(NODE_SLOTS));
    if (!rows_next(&rows)) {
        int r = rows_check(&rows, err);
        return r < 0 ? r
                     : fail(err, EUSERS, "the database already has %d replicas, which is the most",
                            NODE_SLOTS);
    }
    *ret = (struct lease){row_int(&rows, 0), (int)row_int(&rows, 1), row_int(&rows, 2)};
    return 0;
}

static int put_node(struct db *db, const struct node_report *node, int64_t lease, struct error *err)
{
    int r = db_run(db, err,
                   "DELETE FROM nodes WHERE name = ?"
                   " OR (seen_at < clock_us() - " DOWN_NODES_KEPT " AND lease_has_ended(lease))",
                   sql_text(node->name));
    if (r < 0)
        return r;
    return db_run(db, err,
                  "INSERT INTO nodes (name, lease, lease_ms, url, directory_id, is_draining,"
                  " seen_at, steady_since) VALUES (?, ?, ?, ?, ?, ?, clock_us(), clock_us())",
                  sql_text(node->name), sql_int(lease), sql_int(node->lease_ms),
                  sql_text(node->url), sql_text(node->directory_id), sql_int(node->is_draining));
}

static int take_lease(struct db *db, void *argument, struct error *err)
{
    struct application *application = argument;
    int r = db_run(db, err, "SELECT pg_advisory_xact_lock('leases'::regclass::oid::int, 0)");
    if (r >= 0)
        r = read_holder(db, application, err);
    if (r <= 0)
        return r;
    r = end_lease(db, &application->holder.lease, err);
    if (r >= 0)
        r = insert_lease(db, &application->lease, err);
    if (r >= 0)
        r = put_node(db, application->node, application->lease.id, err);
    return r < 0 ? r : 1;
}

int store_lease_take(const struct node_report *node, bool is_restart,
                     const struct name_holder *expired, struct lease *ret,
                     struct name_holder *ret_holder, struct error *err)
{
    struct application application = {node, is_restart, expired};
    int r = transact(take_lease, &application, err);
    if (r > 0) {
        *ret = application.lease;
        last_taken = ret->id;
    }
    if (r == 0)
        *ret_holder = application.holder;
    return r;
}

/* Renewing */

struct renewal {
    int64_t lease;
    const struct node_report *node;
    bool missed_last;
};

/* A lease expires only for the time in which the judge was itself in touch with the database, so an
 * outage, a restart or a jump of the database's clock expires nobody. One whose holder is in the
 * middle of a write is left for the next renewal, which therefore never waits. */
static int end_expired(struct db *db, int64_t own_lease, struct error *err)
{
    auto_rows struct rows rows = db_query(
        db,
        "WITH expired AS ("
        "  SELECT leases.lease, other.name"
        "  FROM leases JOIN nodes AS other USING (lease), nodes AS judge"
        "  WHERE judge.lease = ? AND judge.seen_at > other.lease_ms * 1000 + greatest("
        "    other.seen_at, judge.steady_since,"
        "    (extract(epoch FROM pg_postmaster_start_time()) * 1000000)::bigint)"
        "  FOR UPDATE OF leases, other SKIP LOCKED)"
        " DELETE FROM leases USING expired WHERE leases.lease = expired.lease RETURNING name",
        sql_int(own_lease));
    int count = 0;
    for (; rows_next(&rows); count++)
        log_warning("the lease of replica %s has expired", row_text(&rows, 0));
    int r = rows_check(&rows, err);
    return r < 0 ? r : count;
}

static int renew(struct db *db, void *argument, struct error *err)
{
    const struct renewal *renewal = argument;
    const struct node_report *node = renewal->node;
    int r = db_run(db, err,
                   "UPDATE nodes SET seen_at = now, is_draining = ?, running = ?, sessions = ?,"
                   " steady_since = CASE WHEN ? = 0 AND now - seen_at BETWEEN 0 AND lease_ms * 500"
                   "   THEN steady_since ELSE now END"
                   " FROM clock_us() AS now WHERE lease = ? AND lease_is_held(lease)",
                   sql_int(node->is_draining), sql_int(node->running), sql_int(node->sessions),
                   sql_int(renewal->missed_last), sql_int(renewal->lease));
    if (r <= 0)
        return r;
    r = end_expired(db, renewal->lease, err);
    if (r > 0)
        r = db_notify(db, LEASES_TOPIC, "", err);
    return r < 0 ? r : 1;
}

int store_lease_renew(int64_t lease, const struct node_report *node, bool missed_last,
                      struct error *err)
{
    return transact(renew, &(struct renewal){lease, node, missed_last}, err);
}

/* Reading */

#define SELECT_PEERS "SELECT lease, slot, name, url FROM leases JOIN nodes USING (lease)"

static int read_peer(struct rows *rows, struct peer *ret, struct error *err)
{
    if (!rows_next(rows))
        return rows_check(rows, err);
    *ret = (struct peer){row_int(rows, 0), (int)row_int(rows, 1)};
    (void)snprintf(ret->name, sizeof ret->name, "%s", row_text(rows, 2));
    (void)snprintf(ret->url, sizeof ret->url, "%s", row_text(rows, 3));
    return 1;
}

int store_peer_find(int64_t lease, int slot, struct peer *ret, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db, SELECT_PEERS " WHERE lease = ? OR slot = ?", sql_int(lease), sql_int(slot));
    return read_peer(&rows, ret, err);
}

int store_peer_least_busy(int64_t own_lease, const json_t *except, struct peer *ret,
                          struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db,
                 SELECT_PEERS " WHERE lease <> ? AND is_draining = 0"
                              " AND seen_at > clock_us() - lease_ms * 500"
                              " AND NOT coalesce(?, '[]')::jsonb @> to_jsonb(lease)"
                              " ORDER BY sessions, random() LIMIT 1",
                 sql_int(own_lease), sql_json(except));
    return read_peer(&rows, ret, err);
}

int store_leases_read(struct live_leases *ret, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db, "SELECT lease, slot FROM nodes LEFT JOIN leases USING (lease) ORDER BY lease");
    *ret = (struct live_leases){0};
    while (rows_next(&rows)) {
        ret->newest = row_int(&rows, 0);
        if (!row_is_null(&rows, 1))
            ret->by_slot[row_int(&rows, 1) % NODE_SLOTS] = ret->newest;
    }
    return rows_check(&rows, err);
}

/* A replica that has been down for a day is left out. Its row goes when any other starts. */
int store_nodes_list(json_t **ret, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows = db_query(
        db, "SELECT name, slot IS NULL, is_draining, running, sessions, seen_at"
            " FROM nodes LEFT JOIN leases USING (lease)"
            " WHERE slot IS NOT NULL OR seen_at >= clock_us() - " DOWN_NODES_KEPT " ORDER BY name");
    json_auto_t *nodes = json_array();
    while (rows_next(&rows)) {
        bool is_down = row_int(&rows, 1);
        const char *live_status = row_int(&rows, 2) ? "draining" : "up";
        /* clang-format off */
        (void)json_array_append_new(nodes, json_pack("{s:s, s:s, s:I, s:I, s:o}",
            "name", row_text(&rows, 0),
            "status", is_down ? "down" : live_status,
            "running", (json_int_t)(is_down ? 0 : row_int(&rows, 3)),
            "sessions", (json_int_t)(is_down ? 0 : row_int(&rows, 4)),
            "seen_at", json_of_time(row_int(&rows, 5))));
        /* clang-format on */
    }
    int r = rows_check(&rows, err);
    if (r >= 0)
        *ret = json_incref(nodes);
    return r;
}
