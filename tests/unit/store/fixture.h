/* A served store in a new directory, with a table `notes` to try things on. With
 * CORDON_TEST_DATABASE_URL it is that PostgreSQL database, as tests/e2e/test_store.py arranges. */
#pragma once

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/io.h"
#include "store/postgresql/connection.h"
#include "store/store.h"
#include "unit.h"

#include <fcntl.h>

#define STORE_TEST(name) cmocka_unit_test_setup_teardown(name, open_new_store, remove_store)

static struct error failure;

#define assert_ok(call)                      \
    do {                                     \
        if ((call) < 0)                      \
            fail_msg("%s", failure.message); \
    } while (0)

#define assert_eventually(condition)                                             \
    for (int64_t deadline = deadline_in_ms(30000); !(condition); sleep_us(5000)) \
    assert_true(now_us() < deadline)

#define SKIP_ON_POSTGRESQL()   \
    do {                       \
        if (store_is_shared()) \
            skip();            \
    } while (0)

/* A change whose argument is one statement. */
static inline int run_sql(struct db *db, void *sql, struct error *err)
{
    return db_run(db, err, sql);
}

static inline int64_t read_integer(const char *sql)
{
    int64_t number = 0;
    auto_reader struct db *db = db_reader();
    assert_ok(db_integer(db, &number, &failure, sql));
    return number;
}

static inline int open_new_store(__attribute__((unused)) void **state)
{
    config.data_dir = mkdtemp(xstrdup("/tmp/cordon-store-XXXXXX"));
    config.database_url = getenv("CORDON_TEST_DATABASE_URL");
    if (store_is_shared())
        assert_int_equal(setenv("CORDON_SEAL_KEY", "a key of thirty-two or more characters", true),
                         0);
    assert_ok(store_open(STORE_SERVE, &failure));
    assert_ok(
        db_write(run_sql,
                 SQL_FOR("CREATE TABLE notes (id INTEGER PRIMARY KEY, body, sums)",
                         "CREATE TABLE notes (id bigserial PRIMARY KEY, body bytea, sums bytea)"),
                 &failure));
    return 0;
}

static inline int remove_store(__attribute__((unused)) void **state)
{
    store_close();
    if (store_is_shared()) {
        auto_disconnect struct db *db = pg_new_connection(PG_WORKER);
        assert_ok(pg_script(db, "DROP TABLE notes; DELETE FROM payloads; DELETE FROM sealed_values",
                            &failure));
    }
    auto_free char *directory = (char *)config.data_dir;
    return remove_tree_at(AT_FDCWD, directory);
}
