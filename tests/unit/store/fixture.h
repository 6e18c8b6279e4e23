/* A served store in a new directory, with a table `notes` to try things on. */
#pragma once

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/io.h"
#include "store/database.h"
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
    assert_ok(store_open(STORE_SERVE, &failure));
    assert_ok(db_write(run_sql, "CREATE TABLE notes (id INTEGER PRIMARY KEY, body)", &failure));
    return 0;
}

static inline int remove_store(__attribute__((unused)) void **state)
{
    store_close();
    auto_free char *directory = (char *)config.data_dir;
    return remove_tree_at(AT_FDCWD, directory);
}
