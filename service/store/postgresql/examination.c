#include "store/postgresql/examination.h"

#include <stdio.h>

#include "base/clock.h"
#include "store/postgresql/migrations.h"
#include "store/postgresql/pooler.h"
#include "store/postgresql/server.h"
#include "store/seal.h"

static int read_server(struct db *db, struct examination *examination, struct error *err)
{
    int64_t before = wall_us();
    auto_rows struct rows rows = db_query(
        db, "SELECT current_setting('server_version'),"
            " coalesce(has_schema_privilege(current_schema(), 'CREATE'), false),"
            " current_setting('fsync') = 'on', (SELECT sum(numbackends) FROM pg_stat_database),"
            " current_setting('max_connections')::bigint,"
            " (extract(epoch FROM clock_timestamp()) * 1000000)::bigint");
    int64_t after = wall_us();
    if (!rows_next(&rows))
        return rows_check(&rows, err);
    (void)snprintf(examination->version, sizeof examination->version, "%s", row_text(&rows, 0));
    examination->may_create = row_int(&rows, 1);
    examination->syncs_commits = row_int(&rows, 2);
    examination->connections = row_int(&rows, 3);
    examination->max_connections = row_int(&rows, 4);
    /* The server read its clock at some moment between the two. */
    int64_t theirs = row_int(&rows, 5);
    examination->clock_lead_us = theirs < before  ? before - theirs
                                 : theirs > after ? after - theirs
                                                  : 0;
    return 0;
}

static int read_peers(struct db *db, struct buffer *peers, struct error *err)
{
    auto_rows struct rows rows = db_query(
        db, "SELECT lease, slot, name, url FROM nodes JOIN leases USING (lease) ORDER BY name");
    while (rows_next(&rows)) {
        struct peer peer = {row_int(&rows, 0), (int)row_int(&rows, 1)};
        (void)snprintf(peer.name, sizeof peer.name, "%s", row_text(&rows, 2));
        (void)snprintf(peer.url, sizeof peer.url, "%s", row_text(&rows, 3));
        buffer_add(peers, &peer, sizeof peer);
    }
    return rows_check(&rows, err);
}

int pg_examine(struct examination *examination, struct error *err)
{
    auto_disconnect struct db *db = pg_new_connection(PG_WORKER);
    int r = pg_check_url(err);
    if (r >= 0)
        r = pg_connect(db, err);
    if (r >= 0)
        r = pg_check_server(pg_handle(db), err);
    if (r >= 0)
        r = pg_check_pooler(db, err);
    if (r >= 0)
        r = read_server(db, examination, err);
    if (r < 0)
        return r;
    int migrations = examination->migrations = pg_count_migrations(db, &examination->schema_fault);
    bool has_tables = migrations > 0 || migrations == -EBUSY;
    examination->seal = seal_check_database(has_tables ? db : NULL, &examination->seal_fault);
    return has_tables ? read_peers(db, &examination->peers, err) : 0;
}

void examination_free(struct examination *examination)
{
    buffer_free(&examination->peers);
    seal_stop();
}
