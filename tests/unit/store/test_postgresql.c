/* What only PostgreSQL can do to a write. Without CORDON_TEST_DATABASE_URL there is nothing to run.
 */
#include <linux/filter.h>
#include <stdatomic.h>
#include <sys/socket.h>

#include "fixture.h"
#include "store/notifications.h"
#include "store/postgresql/migrations.h"
#include "store/postgresql/monitor.h"
#include "store/postgresql/server.h"

#define ADD_NOTE "INSERT INTO notes DEFAULT VALUES"
#define COUNT_NOTES "SELECT count(*) FROM notes"

/* The first try of the change goes wrong. Nothing but the writer keeps it from adding two notes. */
struct mishap {
    const char *sql;
    bool loses_answer;
    int tries, process;
};

/* After shutdown() alone, TCP would still deliver an answer that came before it was read for. */
static void lose_answers(int fd)
{
    const struct sock_fprog drop_all = {1, &(struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0)};
    (void)setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &drop_all, sizeof drop_all);
    (void)shutdown(fd, SHUT_RD);
}

static int add_note(struct db *db, void *argument, struct error *err)
{
    struct mishap *mishap = argument;
    int r = db_run(db, err, ADD_NOTE);
    if (r < 0 || mishap->tries++)
        return r;
    mishap->process = PQbackendPID(pg_handle(db));
    if (mishap->sql)
        (void)db_send(db, err, mishap->sql);
    if (mishap->loses_answer)
        lose_answers(PQsocket(pg_handle(db)));
    return r;
}

static void assert_one_note_in_the_end(const struct mishap *mishap)
{
    auto_free char *sql =
        xformat("SELECT count(*) FROM pg_stat_activity WHERE pid = %d AND state <> 'idle'",
                mishap->process);
    assert_eventually(read_integer(sql) == 0);
    assert_int_equal(read_integer(COUNT_NOTES), 1);
    assert_ok(db_write(run_sql, "DELETE FROM notes", &failure));
}

TEST(a_write_that_goes_wrong_once_is_stored_once)
{
    struct mishap mishaps[] = {
        {.loses_answer = true},
        {"SELECT pg_sleep(0.2)", .loses_answer = true}, /* The commit comes after the inquiry. */
        {"SELECT pg_terminate_backend(pg_backend_pid())"},
        {"DO $$ BEGIN RAISE deadlock_detected; END $$"},
    };
    for (size_t i = 0; i < COUNT_OF(mishaps); i++) {
        assert_int_equal(db_write(add_note, &mishaps[i], &failure), 1);
        assert_one_note_in_the_end(&mishaps[i]);
    }
}

static int ignore_failure(struct db *db, __attribute__((unused)) void *unused, struct error *err)
{
    (void)db_run(db, err, ADD_NOTE);
    (void)db_run(db, err, "SELECT 1 / 0");
    return 0;
}

TEST(a_change_that_ignores_a_failure_is_not_taken_for_committed)
{
    assert_true(db_write(ignore_failure, NULL, &failure) < 0);
    assert_non_null(strstr(failure.message, "division by zero"));
    assert_int_equal(read_integer(COUNT_NOTES), 0);
}

static _Atomic int releases;

static void count_release(__attribute__((unused)) void *argument)
{
    releases++;
}

/* The monitor finds the server again within a second. */
TEST(late_writes_outlast_an_outage_in_their_order)
{
    (void)pg_fail_as_away("as the test pretends", &failure);
    pg_mark_away(&failure);
    db_write_later(run_sql, "INSERT INTO notes (id) VALUES (1)", count_release);
    db_flush();
    db_write_later(run_sql, "UPDATE notes SET id = id + 10", count_release);
    assert_eventually(releases == 2);
    assert_int_equal(read_integer("SELECT sum(id) FROM notes"), 11);
}

static int add_note_and_lose_server(struct db *db, void *mishap, struct error *err)
{
    int r = add_note(db, mishap, err);
    if (((struct mishap *)mishap)->tries == 1)
        pg_mark_away(&(struct error){.message = "the test pretends an outage"});
    return r;
}

TEST(a_late_write_whose_outcome_is_learnt_after_an_outage_is_stored_once)
{
    monitor_stop();
    releases = 0;
    struct mishap mishap = {.loses_answer = true};
    db_write_later(add_note_and_lose_server, &mishap, count_release);
    db_flush();
    assert_int_equal(db_write(run_sql, ADD_NOTE, &failure), -ENOTCONN);
    assert_int_equal(releases, 0);
    pg_mark_present();
    assert_eventually(releases == 1);
    assert_one_note_in_the_end(&mishap);
}

static _Atomic int notified, reconnected;

static void count_notification(const char *detail)
{
    if (!detail)
        reconnected++;
    else
        notified += strcmp(detail, "two words") == 0 ? 1 : 100;
}

static int notify_twice(struct db *db, void *result, struct error *err)
{
    int r = db_notify(db, "other", "", err);
    if (r >= 0)
        r = db_notify(db, "topic", "two words", err);
    return r < 0 ? r : *(int *)result;
}

TEST(subscribers_hear_of_commits_and_of_a_reconnect)
{
    static struct subscription subscription = {"topic", count_notification};
    notifications_subscribe(&subscription);
    (void)db_write(notify_twice, &(int){-EINVAL}, &failure);
    assert_ok(db_write(notify_twice, &(int){0}, &failure));
    assert_eventually(notified);

    (void)read_integer(
        "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity"
        " WHERE datname = current_database() AND usename = user AND pid <> pg_backend_pid()");
    assert_eventually(reconnected);
    assert_ok(db_write(notify_twice, &(int){0}, &failure));
    assert_eventually(notified > 1);
    notifications_unsubscribe(&subscription);
    assert_int_equal(notified, 2);
}

TEST(migrations_apply_once_and_all_together)
{
    struct asset migrations[] = {{"1", "CREATE TABLE a (x int); -- What's this?"},
                                 {"2", "INSERT INTO a VALUES (1)"},
                                 {"3", "nonsense"},
                                 {0}};
    auto_disconnect struct db *db = pg_new_connection(PG_WORKER);
    assert_ok(pg_script(db, "CREATE SCHEMA trial; SET search_path = trial", &failure));
    assert_true(pg_migrate(db, migrations, STORE_SERVE, &failure) < 0);
    assert_non_null(strstr(failure.message, "migration 3"));
    assert_int_equal(read_integer("SELECT count(*) FROM pg_tables WHERE schemaname = 'trial'"), 0);

    const struct asset first[] = {migrations[0], {0}};
    migrations[2].name = NULL;
    assert_ok(pg_migrate(db, first, STORE_COMMAND, &failure));
    assert_int_equal(pg_migrate(db, migrations, STORE_COMMAND, &failure), -EBUSY);
    assert_ok(pg_migrate(db, migrations, STORE_SERVE, &failure));
    assert_ok(pg_migrate(db, migrations, STORE_SERVE, &failure));
    assert_int_equal(read_integer("SELECT count(*) FROM trial.a"), 1);
    assert_int_equal(pg_migrate(db, first, STORE_SERVE, &failure), -ENOTSUP);
    assert_ok(pg_script(db, "DROP SCHEMA trial CASCADE", &failure));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_write_that_goes_wrong_once_is_stored_once),
        STORE_TEST(a_change_that_ignores_a_failure_is_not_taken_for_committed),
        STORE_TEST(late_writes_outlast_an_outage_in_their_order),
        STORE_TEST(a_late_write_whose_outcome_is_learnt_after_an_outage_is_stored_once),
        STORE_TEST(subscribers_hear_of_commits_and_of_a_reconnect),
        STORE_TEST(migrations_apply_once_and_all_together),
    };
    return getenv("CORDON_TEST_DATABASE_URL") ? cmocka_run_group_tests(tests, NULL, NULL) : 0;
}
