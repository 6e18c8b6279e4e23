/* A slow statement and a frozen server look the same to the thread that waits. So this thread asks
 * the server something trivial every second, and it alone decides that the server is away. */
#include "store/postgresql/monitor.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "store/notifications.h"
#include "store/postgresql/connection.h"
#include "store/postgresql/server.h"

enum { CHECK_MS = 1000, PATIENCE_MS = 5000, RECONNECT_MS = 200 };

static pthread_t thread;
static int stop_fd = -1;
static struct db *connection;
static _Atomic bool is_full;

bool monitor_finds_writable(void)
{
    return !pg_is_away() && !is_full;
}

void monitor_note_write(int result, const struct error *err)
{
    if ((result == -ENOSPC || result == -EIO) && !atomic_exchange(&is_full, true))
        log_error("cannot store anything: %s", err->message);
}

/* A small write can fit in a page that has room, so the trial is a row that needs new ones. It is a
 * payload without a holder, which the next collection removes. */
static void try_full_disk(void)
{
    struct error err;
    if (db_run(connection, &err,
               "WITH trial AS (INSERT INTO payloads (name, size)"
               " VALUES ('trial ' || gen_random_uuid(), 0) RETURNING name)"
               " INSERT INTO payload_pieces SELECT name, 0, convert_to(repeat('x', 262144), "
               "'UTF8') FROM trial") < 0)
        return;
    is_full = false;
    log_info("the database can be written again");
}

/* Returns 1 if it had to start listening. */
static int check_server(struct error *err)
{
    auto_rows struct rows rows =
        db_query(connection, "SELECT current_setting('transaction_read_only') = 'on',"
                             " EXISTS (SELECT FROM pg_listening_channels())");
    int r = rows_check(&rows, err);
    if (rows_next(&rows) && row_int(&rows, 0))
        r = pg_fail_as_away("it is read-only", err);
    if (r >= 0 && row_int(&rows, 1))
        return 0;
    if (r >= 0)
        r = db_run(connection, err, "LISTEN cordon");
    if (r < 0)
        pg_hang_up(connection);
    return r < 0 ? r : 1;
}

/* Returns the time of the next check. */
static int64_t check(void)
{
    struct error err;
    bool was_connected = pg_handle(connection) != NULL;
    int64_t patience_end = deadline_in_ms(PATIENCE_MS);
    int r = check_server(&err);
    /* One connection that was cut says nothing about the server. */
    if (r < 0 && was_connected && now_us() < patience_end)
        r = check_server(&err);
    if (r < 0) {
        pg_mark_away(&err);
        return deadline_in_ms(RECONNECT_MS);
    }
    pg_mark_present();
    if (r > 0)
        notifications_deliver(NULL, NULL);
    if (is_full)
        try_full_disk();
    return deadline_in_ms(CHECK_MS);
}

static void deliver_received(PGconn *handle)
{
    for (PGnotify *received; (received = PQnotifies(handle)); PQfreemem(received)) {
        char *detail = received->extra;
        const char *topic = strsep(&detail, " ");
        notifications_deliver(topic, detail ? detail : "");
    }
}

static void *watch(__attribute__((unused)) void *unused)
{
    for (int64_t due = deadline_in_ms(CHECK_MS);;) {
        PGconn *handle = pg_handle(connection);
        deliver_received(handle);
        struct pollfd watched[] = {{stop_fd, POLLIN}, {PQsocket(handle), POLLIN}};
        (void)poll(watched, COUNT_OF(watched), ms_until(due));
        if (watched[0].revents)
            return NULL;
        bool is_broken = watched[1].revents && !PQconsumeInput(handle);
        if (is_broken)
            pg_hang_up(connection);
        if (is_broken || now_us() >= due)
            due = check();
    }
}

int monitor_start(struct error *err)
{
    connection = pg_new_connection(PG_MONITOR);
    pg_set_patience(connection, PATIENCE_MS);
    pg_withhold_causes(true);
    is_full = false;
    int r = check_server(err);
    if (r < 0)
        return r;
    stop_fd = eventfd(0, EFD_CLOEXEC);
    if (stop_fd < 0)
        return fail(err, errno, "cannot watch the database: %m");
    r = thread_start("database", watch, NULL, &thread, err);
    if (r < 0)
        close_fd(&stop_fd);
    return r;
}

void monitor_stop(void)
{
    if (stop_fd >= 0) {
        (void)eventfd_write(stop_fd, 1);
        (void)pthread_join(thread, NULL);
    }
    pg_withhold_causes(false);
    close_fd(&stop_fd);
    db_disconnect(&connection);
}
