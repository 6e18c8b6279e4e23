/* Every connection is in libpq's pipeline mode. Statements are queued, and sent together when the
 * result of one is needed, so BEGIN, preparing a statement and db_send() cost no round trip. */
#include "store/postgresql/connection.h"

#include <poll.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/io.h"
#include "base/limits.h"
#include "store/postgresql/server.h"
#include "store/postgresql/values.h"

enum {
    MAX_PREPARED = 256,
    MAX_TRIES = 8,
    MIN_IDLE_MS = 2000,
    MAX_IDLE_MS = 5000,
    MAX_QUEUED = 256,
    MAX_QUEUED_BYTES = MIB,
    /* libpq starts to send once it holds 8 KiB. A statement's messages take the second number of
     * bytes at most, apart from its text and its values. */
    PACKET_BYTES = 8000,
    STATEMENT_OVERHEAD_BYTES = 250,
    /* This is longer than statement_timeout, which normally ends a slow statement first. */
    PATIENCE_MS = 35000,
    GLANCE_MS = 100 /* A wait looks this often whether the server was marked as away. */
};

/* A replica that is frozen in a transaction loses it before others give up waiting for its locks.
 * A prepared statement keeps its plan while a table grows, so the plan must use an index even if
 * the table is still small. */
static const char session_settings[] = SQL_PLAN_EACH_TIME
    "SELECT set_config(name, value, false) FROM (VALUES"
    " ('idle_in_transaction_session_timeout', ?::text), ('lock_timeout', '10s'),"
    " ('statement_timeout', '30s'), ('idle_session_timeout', '0'),"
    " ('tcp_keepalives_idle', '10'), ('tcp_keepalives_interval', '2'), ('tcp_user_timeout', '30s'),"
    " ('default_transaction_isolation', 'read committed'), ('standard_conforming_strings', 'on'),"
    " ('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on')),"
    " ('enable_seqscan', 'off'), ('jit', 'off')) AS settings (name, value)";

/* A page's rows come this many at a time. The first text is also what the server then answers. */
#define FULL_FETCH "FETCH 64"
#define FETCH_FROM_PAGE SQL_PLAN_EACH_TIME FULL_FETCH " FROM page"

struct statement {
    char *sql, name[8];
    Oid *types;
    int count;
    bool is_prepared;
};

struct connection {
    struct db db;
    enum pg_role role;
    int64_t patience_ms;
    PGconn *handle;
    bool is_admitted;
    struct statement statements[MAX_PREPARED];
    size_t statement_count;

    /* Each command that awaits its result has an entry, which is NULL unless it is a preparation.
     */
    struct statement *queued[MAX_QUEUED];
    size_t queued_count, queued_bytes, unsynced_bytes;
    int awaited_syncs;
    int last_row_count;

    bool in_transaction;
    /* This is the first failure of the transaction, or that of the last statement outside one. */
    int result;
    struct error failure;
};

static const struct db_operations operations;
static pg_admission *_Atomic admission;

/* Failures */

static void hang_up(struct connection *connection)
{
    PQfinish(TAKE(connection->handle));
    connection->is_admitted = false;
    for (size_t i = 0; i < connection->statement_count; i++)
        connection->statements[i].is_prepared = false;
    connection->queued_count = connection->queued_bytes = connection->unsynced_bytes = 0;
    connection->awaited_syncs = 0;
}

static void break_off(struct connection *connection, const char *cause)
{
    if (connection->result >= 0)
        connection->result = pg_fail_as_away(cause, &connection->failure);
    hang_up(connection);
}

static bool is_among(const char *state, const char *prefixes)
{
    for (size_t size; (size = strcspn(prefixes, " ")); prefixes += size + !!prefixes[size])
        if (!strncmp(state, prefixes, size))
            return true;
    return false;
}

/* Only the primary message is shown, since the detail can hold a user's values. */
static int failure_of(const PGresult *result, struct error *err)
{
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *reason = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    if (!state || !reason)
        return pg_fail_as_away(PQresultErrorMessage(result), err);
    /* The server is stopping or has ended the session, or it has become read-only. */
    if (is_among(state, "08 57P 25P03 25006"))
        return pg_fail_as_away(reason, err);
    if (is_among(state, "23505"))
        return error_set(err, ERROR_CONFLICT, EEXIST, NULL, "%s", reason);
    if (is_among(state, "53100"))
        return error_set(err, ERROR_UNAVAILABLE, ENOSPC, NULL, "the database's disk is full");
    if (is_among(state, "40001 40P01 55P03 57014"))
        return error_set(err, ERROR_UNAVAILABLE, is_among(state, "40") ? EDEADLK : EBUSY, NULL,
                         "the database is too busy: %s", reason);
    if (is_among(state, "53 58"))
        return error_set(err, ERROR_UNAVAILABLE, EIO, NULL, "the database is failing: %s", reason);
    if (is_among(state, "XX001 XX002"))
        return fail(err, EBADMSG, "the database is damaged: %s", reason);
    return fail(err, EINVAL, "database: %s", reason);
}

static int report(const struct connection *connection, struct error *err)
{
    if (connection->result < 0)
        *err = connection->failure;
    return connection->result;
}

static bool must_give_up(const struct connection *connection)
{
    return connection->role == PG_WORKER && pg_is_away();
}

/* The pipeline */

static void add_sync(struct connection *connection)
{
    connection->unsynced_bytes = 0;
    connection->awaited_syncs++;
    if (!PQpipelineSync(connection->handle))
        break_off(connection, PQerrorMessage(connection->handle));
}

/* Sends and receives until libpq has a result, or the connection is broken off. */
static void await_result(struct connection *connection)
{
    PGconn *handle = connection->handle;
    int64_t deadline = deadline_in_ms(connection->patience_ms);
    while (connection->handle && PQisBusy(handle)) {
        /* TLS can hold input that poll() does not see, so this reads before it waits. */
        int unsent = PQconsumeInput(handle) ? PQflush(handle) : -1;
        if (unsent < 0)
            break_off(connection, PQerrorMessage(handle));
        if (unsent < 0 || !PQisBusy(handle))
            return;
        int r = await_fd(PQsocket(handle), unsent ? POLLIN | POLLOUT : POLLIN,
                         deadline_in_ms(GLANCE_MS));
        if (r >= 0 && !PQconsumeInput(handle))
            break_off(connection, PQerrorMessage(handle));
        else if (r < 0 && (now_us() > deadline || must_give_up(connection)))
            break_off(connection, "it does not answer");
    }
}

/* Waits for the results of all that is queued. Returns the last, or NULL after any failure. */
static PGresult *finish_queued(struct connection *connection)
{
    if (connection->handle && connection->unsynced_bytes)
        add_sync(connection);
    PGresult *last = NULL;
    size_t answered = 0;
    while (connection->awaited_syncs) {
        await_result(connection);
        PGresult *result = connection->handle ? PQgetResult(connection->handle) : NULL;
        ExecStatusType status = PQresultStatus(result);
        if (status == PGRES_PIPELINE_SYNC) {
            connection->awaited_syncs--;
            PQclear(result);
        } else if (result) {
            struct statement *prepared =
                answered < connection->queued_count ? connection->queued[answered++] : NULL;
            bool is_done = status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK;
            if (!is_done && prepared)
                prepared->is_prepared = false;
            if (!is_done && connection->result >= 0)
                connection->result = failure_of(result, &connection->failure);
            if (is_done && *PQcmdTuples(result))
                connection->last_row_count = (int)strtol(PQcmdTuples(result), NULL, 10);
            PQclear(last);
            last = result;
        }
        if (connection->handle &&
            (connection->result == -ENOTCONN || PQstatus(connection->handle) != CONNECTION_OK))
            break_off(connection, PQerrorMessage(connection->handle));
    }
    connection->queued_count = connection->queued_bytes = 0;
    if (connection->result < 0)
        PQclear(TAKE(last));
    return last;
}

/* A statement is prepared for the types of its values. Returns NULL if it is not to be prepared. */
static struct statement *find_statement(struct connection *connection, const char *sql,
                                        const struct parameters *parameters)
{
    size_t types_size = (size_t)parameters->count * sizeof(Oid);
    struct statement *statement = connection->statements;
    for (; statement < connection->statements + connection->statement_count; statement++)
        if (statement->count == parameters->count && !strcmp(statement->sql, sql) &&
            !memcmp(statement->types, parameters->types, types_size))
            return statement;
    if (connection->statement_count == MAX_PREPARED ||
        bytes_start_with(bytes_of(sql), SQL_PLAN_EACH_TIME))
        return NULL;
    *statement = (struct statement){xstrdup(sql), .count = parameters->count,
                                    .types = (void *)xmemdup(parameters->types, types_size)};
    (void)snprintf(statement->name, sizeof statement->name, "s%zu", connection->statement_count++);
    return statement;
}

static void hand_over(struct connection *connection, const char *sql,
                      const struct parameters *parameters)
{
    struct statement *statement = find_statement(connection, sql, parameters);
    PGconn *handle = connection->handle;
    int count = parameters->count;
    auto_buffer struct buffer text = {0};
    if (!statement || !statement->is_prepared) {
        if (!count) {
            buffer_add_text(&text, sql); /* A migration's comments may hold anything. */
        } else if (number_parameters(&text, sql) != count) {
            connection->result = fail(&connection->failure, EINVAL,
                                      "database: a statement has the wrong number of values");
            return;
        }
    }
    /* The server times a transaction out only after a Sync, so each packet must end with one.
     * Otherwise a replica that froze between two packets would keep its locks. */
    size_t bytes = STATEMENT_OVERHEAD_BYTES + text.size + parameters->bytes;
    if (connection->unsynced_bytes && connection->unsynced_bytes + bytes > PACKET_BYTES)
        add_sync(connection);
    if (!connection->handle)
        return;

    bool is_taken = true;
    if (statement && !statement->is_prepared) {
        is_taken = PQsendPrepare(handle, statement->name, text.data, count, parameters->types);
        statement->is_prepared = true;
        connection->queued[connection->queued_count++] = statement;
    }
    is_taken = is_taken &&
               (statement ? PQsendQueryPrepared(handle, statement->name, count, parameters->values,
                                                parameters->sizes, parameters->formats, 1)
                          : PQsendQueryParams(handle, text.data, count, parameters->types,
                                              parameters->values, parameters->sizes,
                                              parameters->formats, 1));
    connection->queued[connection->queued_count++] = NULL;
    connection->queued_bytes += bytes;
    connection->unsynced_bytes += bytes;
    if (!is_taken)
        break_off(connection, PQerrorMessage(handle));
    else if (connection->unsynced_bytes > PACKET_BYTES)
        add_sync(connection);
}

/* Does nothing after a failure. */
static void enqueue(struct connection *connection, const char *sql, struct sql_values values)
{
    if (connection->queued_count + 2 > MAX_QUEUED || connection->queued_bytes > MAX_QUEUED_BYTES)
        PQclear(finish_queued(connection));
    if (connection->result >= 0 && values.count > MAX_PARAMETERS)
        connection->result =
            fail(&connection->failure, E2BIG, "database: a statement has too many values");
    if (connection->result < 0)
        return;
    struct parameters parameters;
    parameters_fill(&parameters, values);
    hand_over(connection, sql, &parameters);
    parameters_free(&parameters);
}

/* Connecting */

/* A server that ends an idle session says so and closes it, which reading finds at once. */
static bool is_closed_by_server(PGconn *handle)
{
    struct pollfd watched = {.fd = PQsocket(handle), .events = POLLRDHUP};
    return poll(&watched, 1, 0) != 0;
}

static void dial(struct connection *connection)
{
    connection->result = pg_dial(&connection->handle, &connection->failure);
    if (connection->result < 0 && connection->role == PG_WORKER)
        pg_withhold_cause(&connection->failure);
    /* A lease cannot end while a transaction under it is open. Commands have no lease. */
    int64_t idle_ms =
        config.lease_ms ? MAX(MIN_IDLE_MS, MIN(config.lease_ms, MAX_IDLE_MS)) : MAX_IDLE_MS;
    enqueue(connection, session_settings, SQL_VALUES(sql_int(idle_ms)));
    PQclear(finish_queued(connection));
    if (connection->result < 0)
        hang_up(connection);
}

void pg_set_admission(pg_admission *admit)
{
    admission = admit;
}

/* Its statements run as those of a transaction do, so that none goes on to a new connection. */
static void seek_admission(struct connection *connection, pg_admission *admit)
{
    struct error err;
    connection->in_transaction = true;
    int r = admit(&connection->db, &err);
    connection->in_transaction = false;
    connection->is_admitted = r >= 0;
    if (r >= 0)
        return;
    connection->result = r;
    connection->failure = err;
    hang_up(connection);
}

/* Forgets the last failure, and connects if need be. */
static void start_afresh(struct connection *connection)
{
    connection->result = 0;
    if (must_give_up(connection)) {
        break_off(connection, "it cannot be reached, and is being tried again");
        return;
    }
    if (connection->handle && is_closed_by_server(connection->handle))
        hang_up(connection);
    if (!connection->handle)
        dial(connection);
    pg_admission *admit = admission;
    if (admit && connection->handle && !connection->is_admitted)
        seek_admission(connection, admit);
}

struct db *pg_new_connection(enum pg_role role)
{
    struct connection *connection = NEW(struct connection);
    connection->db.operations = &operations;
    connection->role = role;
    connection->patience_ms = PATIENCE_MS;
    return &connection->db;
}

int pg_connect(struct db *db, struct error *err)
{
    start_afresh((struct connection *)db);
    return report((struct connection *)db, err);
}

void pg_hang_up(struct db *db)
{
    hang_up((struct connection *)db);
}

PGconn *pg_handle(const struct db *db)
{
    return ((const struct connection *)db)->handle;
}

int pg_last_row_count(const struct db *db)
{
    return ((const struct connection *)db)->last_row_count;
}

void pg_set_patience(struct db *db, int64_t ms)
{
    ((struct connection *)db)->patience_ms = ms;
}

static void disconnect(struct db *db)
{
    struct connection *connection = (struct connection *)db;
    hang_up(connection);
    for (size_t i = 0; i < connection->statement_count; i++) {
        free(connection->statements[i].sql);
        free(connection->statements[i].types);
    }
    free(connection);
}

static void begin(struct connection *connection, const char *sql)
{
    start_afresh(connection);
    connection->in_transaction = true;
    enqueue(connection, sql, SQL_VALUES());
}

static void hold_snapshot(struct db *db)
{
    struct connection *connection = (struct connection *)db;
    if (!connection->in_transaction)
        begin(connection, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
}

/* Statements */

/* A connection can also break without a word, so a statement outside a transaction gets a second
 * try on a new one. A server that kept it waiting has had its time. */
static PGresult *execute(struct connection *connection, const char *sql, struct sql_values values)
{
    int64_t deadline = deadline_in_ms(connection->patience_ms);
    for (bool may_repeat = !connection->in_transaction && connection->role == PG_WORKER;;
         may_repeat = false) {
        if (!connection->in_transaction)
            start_afresh(connection);
        may_repeat = may_repeat && connection->handle;
        enqueue(connection, sql, values);
        PGresult *result = finish_queued(connection);
        if (connection->result != -ENOTCONN || !may_repeat || now_us() > deadline)
            return result;
    }
}

static int run(struct db *db, struct error *err, const char *sql, struct sql_values values)
{
    struct connection *connection = (struct connection *)db;
    PGresult *result = execute(connection, sql, values);
    if (!result)
        return report(connection, err);
    bool is_select = bytes_start_with(bytes_of(PQcmdStatus(result)), "SELECT");
    int count = is_select ? 0 : (int)strtol(PQcmdTuples(result), NULL, 10);
    PQclear(result);
    return count;
}

/* A pipeline takes one statement at a time, but EXECUTE takes a script. */
int pg_script(struct db *db, const char *sql, struct error *err)
{
    auto_free char *block = xformat(
        SQL_PLAN_EACH_TIME "DO $block$ BEGIN EXECUTE $script$%s\n$script$; END $block$", sql);
    return db_run(db, err, block);
}

static int send_statement(struct db *db, struct error *err, const char *sql,
                          struct sql_values values)
{
    struct connection *connection = (struct connection *)db;
    if (!connection->in_transaction)
        return run(db, err, sql, values);
    enqueue(connection, sql, values);
    return report(connection, err);
}

/* The rows' cursor is their result, and their status is how many have been visited. A failed query
 * has no result, and its status is negative. */
static struct rows query(struct db *db, const char *sql, struct sql_values values)
{
    struct connection *connection = (struct connection *)db;
    PGresult *result = execute(connection, sql, values);
    return (struct rows){db, result, connection->result};
}

static struct rows query_page(struct db *db, const char *sql, struct sql_values values)
{
    auto_free char *declaration =
        xformat(SQL_PLAN_EACH_TIME "DECLARE page NO SCROLL CURSOR FOR %s", sql);
    hold_snapshot(db);
    enqueue((struct connection *)db, "CLOSE ALL", SQL_VALUES());
    enqueue((struct connection *)db, declaration, values);
    return query(db, FETCH_FROM_PAGE, SQL_VALUES());
}

static bool next_row(struct rows *rows)
{
    if (rows->status == PQntuples(rows->cursor) && !strcmp(PQcmdStatus(rows->cursor), FULL_FETCH)) {
        PQclear(rows->cursor);
        *rows = query(rows->db, FETCH_FROM_PAGE, SQL_VALUES());
    }
    if (!rows->cursor || rows->status == PQntuples(rows->cursor))
        return false;
    pg_decode_row(rows->cursor, rows->status++);
    return true;
}

static int check_rows(const struct rows *rows, struct error *err)
{
    if (rows->status >= 0)
        return 0;
    *err = ((const struct connection *)rows->db)->failure;
    return rows->status;
}

static void close_rows(struct rows *rows)
{
    PQclear(rows->cursor);
}

static bool column_is_null(const struct rows *rows, int column)
{
    return PQgetisnull(rows->cursor, rows->status - 1, column);
}

static int64_t column_integer(const struct rows *rows, int column)
{
    return pg_integer(rows->cursor, rows->status - 1, column);
}

static const char *column_text(const struct rows *rows, int column)
{
    return column_is_null(rows, column) ? NULL : PQgetvalue(rows->cursor, rows->status - 1, column);
}

static struct bytes column_bytes(const struct rows *rows, int column)
{
    return pg_bytes(rows->cursor, rows->status - 1, column);
}

static struct sql_value column_payload(const struct rows *rows, int column)
{
    return pg_payload(rows->cursor, rows->status - 1, column);
}

/* Ending transactions */

/* Returns the result of the statement that failed the transaction, or 0 if none did. */
static int roll_back(struct connection *connection)
{
    PQclear(finish_queued(connection));
    int result = connection->result;
    connection->result = 0;
    if (connection->handle && PQtransactionStatus(connection->handle) != PQTRANS_IDLE) {
        enqueue(connection, "ROLLBACK", SQL_VALUES());
        PQclear(finish_queued(connection));
    }
    if (connection->result < 0)
        hang_up(connection);
    connection->in_transaction = false;
    return result;
}

static int commit(struct connection *connection, struct error *err)
{
    bool is_sent = connection->result >= 0;
    enqueue(connection, "COMMIT", SQL_VALUES());
    PQclear(finish_queued(connection));
    int r = report(connection, err);
    /* A server that fails to write its log reports that and stops, and may have committed. */
    bool is_in_doubt = r < 0 && is_sent && !connection->handle;
    (void)roll_back(connection);
    return is_in_doubt ? COMMIT_IN_DOUBT : r;
}

static int try_transaction(struct connection *connection, db_change *body, void *argument,
                           struct error *err)
{
    begin(connection, "BEGIN");
    int result = report(connection, err);
    if (result >= 0)
        result = body(&connection->db, argument, err);
    if (result >= 0) {
        int r = commit(connection, err);
        return r < 0 ? r : result;
    }
    /* The body may have put its own error in place of one that calls for another try. */
    int cause = roll_back(connection);
    if (cause != -EDEADLK && cause != -ENOTCONN)
        return result;
    *err = connection->failure;
    return cause;
}

int pg_transact(struct db *db, db_change *body, void *argument, struct error *err)
{
    struct connection *connection = (struct connection *)db;
    int64_t deadline = deadline_in_ms(connection->patience_ms);
    bool may_reconnect = connection->handle != NULL;
    for (int tries = 1;; tries++) {
        int r = try_transaction(connection, body, argument, err);
        if (r == -ENOTCONN && may_reconnect && now_us() < deadline)
            may_reconnect = false;
        else if (r != -EDEADLK || tries >= MAX_TRIES)
            return r;
    }
}

static void release(struct db *db)
{
    if (((struct connection *)db)->in_transaction)
        (void)roll_back((struct connection *)db);
}

static const struct db_operations operations = {
    .run = run,
    .send = send_statement,
    .query = query,
    .query_page = query_page,
    .next = next_row,
    .check = check_rows,
    .close = close_rows,
    .is_null = column_is_null,
    .integer = column_integer,
    .text = column_text,
    .bytes = column_bytes,
    .payload = column_payload,
    .hold_snapshot = hold_snapshot,
    .release = release,
    .disconnect = disconnect,
};
