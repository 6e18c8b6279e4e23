#include "store/shared_environments.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "store/database.h"
#include "store/notifications.h"

/* A draining replica builds nothing more, so nothing waits for it. */
#define REPLICAS_UP \
    "(SELECT lease, name FROM nodes JOIN leases USING (lease) WHERE is_draining = 0)"
#define IS_UNRESOLVED "(status = 'building' AND next_directory IS NULL)"
#define NO_NEXT_VERSION \
    "next_directory = NULL, next_python = NULL, next_installed = NULL, next_modules = NULL"
#define IS_CLAIMED " WHERE build = ?1 AND builder = ?2 AND " IS_UNRESOLVED

/* Passes on the count of changed rows. */
static int notify_if_changed(struct db *db, int changed, struct error *err)
{
    int r = changed > 0 ? db_notify(db, ENVIRONMENTS_TOPIC, "", err) : 0;
    return r < 0 ? r : changed;
}

/* Requests */

struct put {
    const char *name;
    const json_t *packages;
    struct environment_bounds bounds;
};

static int check_bounds(struct db *db, const struct put *put, struct error *err)
{
    auto_rows struct rows rows = db_query(db,
                                          "SELECT count(*), count(*) FILTER (WHERE " IS_UNRESOLVED
                                          ") FROM environments WHERE name <> ?",
                                          sql_text(put->name));
    if (!rows_next(&rows))
        return rows_check(&rows, err);
    if (row_int(&rows, 0) >= put->bounds.environments)
        return refuse(err, ERROR_CONFLICT, "There are %d environments already; delete one first",
                      put->bounds.environments);
    if (row_int(&rows, 1) >= put->bounds.builds)
        return refuse(err, ERROR_BUSY, "%d builds are under way already; try again later",
                      put->bounds.builds);
    return 0;
}

static int put_row(struct db *db, void *argument, struct error *err)
{
    const struct put *put = argument;
    /* The lock makes the counts hold until the commit. */
    int r = db_run(db, err, "SELECT pg_advisory_xact_lock('environments'::regclass::oid::bigint)");
    if (r >= 0)
        r = check_bounds(db, put, err);
    if (r >= 0)
        r = db_run(db, err,
                   "INSERT INTO environments (name, packages, created_at, updated_at, status, log)"
                   " VALUES (?1, ?2, ?3, ?3, 'building', '') ON CONFLICT (name) DO UPDATE"
                   " SET packages = ?2, updated_at = ?3, status = 'building', log = '',"
                   " error = NULL, build = excluded.build, builder = NULL, " NO_NEXT_VERSION
                   " WHERE environments.status <> 'building' OR environments.packages <> ?2",
                   sql_text(put->name), sql_json(put->packages), sql_int(wall_us()));
    return notify_if_changed(db, r, err);
}

int shared_environments_put(const char *name, const json_t *packages,
                            struct environment_bounds bounds, struct error *err)
{
    return db_write(put_row, &(struct put){name, packages, bounds}, err);
}

static int remove_row(struct db *db, void *name, struct error *err)
{
    return notify_if_changed(
        db, db_run(db, err, "DELETE FROM environments WHERE name = ?", sql_text(name)), err);
}

int shared_environments_remove(const char *name, struct error *err)
{
    return db_write(remove_row, (void *)name, err);
}

int shared_environments_each(const char *name,
                             void (*visit)(const struct environment_record *record, json_t *nodes,
                                           void *context),
                             void *context, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows = db_query(
        db,
        "SELECT name, created_at, updated_at, status, packages, error, log, directory, installed,"
        " (SELECT coalesce(json_agg(json_build_object('name', node.name, 'status',"
        "   CASE WHEN copy.lease IS NULL THEN 'building' WHEN copy.error IS NULL THEN 'ready'"
        "   ELSE 'failed' END, 'error', copy.error, 'log', copy.log) ORDER BY node.name), '[]')"
        "  FROM " REPLICAS_UP " node LEFT JOIN environment_copies copy ON copy.lease = node.lease"
        "   AND copy.directory = coalesce(e.next_directory, e.directory)"
        "  WHERE coalesce(e.next_directory, e.directory) IS NOT NULL)::text"
        " FROM environments e WHERE ?1 IS NULL OR name = ?1 ORDER BY id DESC",
        sql_text(name));
    while (rows_next(&rows)) {
        json_auto_t *packages = row_json(&rows, 4);
        json_auto_t *installed = row_json(&rows, 8);
        json_auto_t *nodes = row_json(&rows, 9);
        const struct environment_record record = {
            .name = row_text(&rows, 0),
            .created_at = row_int(&rows, 1),
            .updated_at = row_int(&rows, 2),
            .status = row_text(&rows, 3),
            .packages = packages,
            .error = row_text(&rows, 5),
            .log = row_text(&rows, 6),
            .version = {row_text(&rows, 7), .installed = installed},
        };
        visit(&record, nodes, context);
    }
    return rows_check(&rows, err);
}

int shared_environments_names(struct strings *names, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows = db_query(db, "SELECT name FROM environments ORDER BY id DESC");
    while (rows_next(&rows))
        strings_add(names, row_text(&rows, 0));
    return rows_check(&rows, err);
}

int shared_environments_state(const char *name, struct environment_state *ret, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows = db_query(
        db, "SELECT status = 'building', coalesce(directory, '') FROM environments WHERE name = ?",
        sql_text(name));
    *ret = (struct environment_state){rows_next(&rows)};
    if (!ret->exists)
        return rows_check(&rows, err);
    ret->is_building = row_int(&rows, 0);
    (void)snprintf(ret->version, sizeof ret->version, "%s", row_text(&rows, 1));
    return 0;
}

/* Builders */

static struct shared_version row_version(const struct rows *rows, int column)
{
    if (row_is_null(rows, column))
        return (struct shared_version){0};
    return (struct shared_version){xstrdup(row_text(rows, column)), row_json(rows, column + 1),
                                   row_json(rows, column + 2)};
}

int shared_environments_load(struct shared_environment **ret, struct error *err)
{
    auto_shared_environments struct shared_environment *list = NULL;
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db, "SELECT name, packages, build, " IS_UNRESOLVED ","
                     " (SELECT lease FROM " REPLICAS_UP " node WHERE lease = builder),"
                     " directory, installed, modules, next_directory, next_installed, next_modules"
                     " FROM environments ORDER BY build DESC");
    while (rows_next(&rows)) {
        struct shared_environment *row = NEW(struct shared_environment);
        *row = (struct shared_environment){
            .next = list,
            .name = xstrdup(row_text(&rows, 0)),
            .packages = row_json(&rows, 1),
            .build = row_int(&rows, 2),
            .is_unresolved = row_int(&rows, 3),
            .builder = row_int(&rows, 4),
            .current = row_version(&rows, 5),
            .coming = row_version(&rows, 8),
        };
        list = row;
    }
    int r = rows_check(&rows, err);
    if (r >= 0)
        *ret = TAKE(list);
    return r;
}

static void free_version(struct shared_version *version)
{
    free(version->id);
    json_decref(version->installed);
    json_decref(version->modules);
}

void shared_environments_free(struct shared_environment **list)
{
    while (*list) {
        struct shared_environment *row = *list;
        *list = row->next;
        free(row->name);
        json_decref(row->packages);
        free_version(&row->current);
        free_version(&row->coming);
        free(row);
    }
}

struct build_write {
    struct build_claim claim;
    const char *log, *error;
    const struct version_record *version;
};

static int claim_row(struct db *db, void *argument, struct error *err)
{
    const struct build_claim *claim = argument;
    return db_run(db, err,
                  "UPDATE environments SET builder = ?2 WHERE build = ?1 AND " IS_UNRESOLVED
                  " AND (builder IS NULL OR builder = ?2"
                  "  OR builder NOT IN (SELECT lease FROM " REPLICAS_UP " node))"
                  " AND ?2 IN (SELECT lease FROM " REPLICAS_UP " node)",
                  sql_int(claim->build), sql_int(claim->lease));
}

int shared_build_claim(struct build_claim claim, struct error *err)
{
    return db_write(claim_row, &claim, err);
}

static int save_log(struct db *db, void *argument, struct error *err)
{
    const struct build_write *write = argument;
    return db_run(db, err, "UPDATE environments SET log = ?3, updated_at = ?4" IS_CLAIMED,
                  sql_int(write->claim.build), sql_int(write->claim.lease), sql_text(write->log),
                  sql_int(wall_us()));
}

int shared_build_save_log(struct build_claim claim, const char *log, struct error *err)
{
    return db_write(save_log, &(struct build_write){claim, log}, err);
}

static int save_end(struct db *db, void *argument, struct error *err)
{
    const struct build_write *write = argument;
    const struct version_record *version = write->version;
    int r =
        db_run(db, err,
               "UPDATE environments SET log = ?3, updated_at = ?4, error = ?5,"
               " status = CASE WHEN ?5 IS NULL THEN status ELSE 'failed' END,"
               " next_directory = ?6, next_python = ?7, next_installed = ?8,"
               " next_modules = ?9" IS_CLAIMED,
               sql_int(write->claim.build), sql_int(write->claim.lease), sql_text(write->log),
               sql_int(wall_us()), sql_text(write->error), sql_text(version->directory),
               sql_text(version->python), sql_json(version->installed), sql_json(version->modules));
    return notify_if_changed(db, r, err);
}

int shared_build_save_end(struct build_claim claim, const struct version_record *version,
                          const char *error, const char *log, struct error *err)
{
    return db_write(save_end, &(struct build_write){claim, log, error, version}, err);
}

/* Each report also removes those that no longer matter, which bounds the table. */
static int save_report(struct db *db, void *argument, struct error *err)
{
    const struct copy_report *report = argument;
    int r = db_run(db, err,
                   "DELETE FROM environment_copies copy WHERE NOT EXISTS (SELECT FROM environments"
                   "  WHERE copy.directory IN (directory, next_directory))"
                   " OR lease_has_ended(lease)");
    if (r >= 0)
        r = db_run(db, err,
                   "INSERT INTO environment_copies (directory, lease, error, log)"
                   " VALUES (?1, ?2, ?3, ?4)"
                   " ON CONFLICT (directory, lease) DO UPDATE SET error = ?3, log = ?4",
                   sql_text(report->version), sql_int(report->lease), sql_text(report->error),
                   sql_text(report->log));
    return r;
}

int shared_copy_report(const struct copy_report *report, struct error *err)
{
    return db_write(save_report, (void *)report, err);
}

/* The versions that every replica has reported on, and whether any of them has built it. */
#define SETTLED                                                                     \
    "(SELECT next_directory AS version, bool_or(copy.error IS NULL) AS works,"      \
    "  min(copy.error) AS reason FROM environments CROSS JOIN " REPLICAS_UP " node" \
    "  LEFT JOIN environment_copies copy"                                           \
    "  ON copy.lease = node.lease AND copy.directory = next_directory"              \
    "  WHERE next_directory IS NOT NULL GROUP BY next_directory"                    \
    "  HAVING count(copy.lease) = count(*)) settled"

static int settle_rows(struct db *db, __attribute__((unused)) void *argument, struct error *err)
{
    int promoted = db_run(db, err,
                          "UPDATE environments SET status = 'ready', updated_at = ?,"
                          " directory = next_directory, python = next_python,"
                          " installed = next_installed, modules = next_modules, " NO_NEXT_VERSION
                          " FROM " SETTLED " WHERE next_directory = version AND works",
                          sql_int(wall_us()));
    if (promoted < 0)
        return promoted;
    int failed = db_run(db, err,
                        "UPDATE environments SET status = 'failed', updated_at = ?,"
                        " error = reason, " NO_NEXT_VERSION " FROM " SETTLED
                        " WHERE next_directory = version AND NOT works",
                        sql_int(wall_us()));
    return failed < 0 ? failed : notify_if_changed(db, promoted + failed, err);
}

int shared_environments_settle(struct error *err)
{
    return db_write(settle_rows, NULL, err);
}
