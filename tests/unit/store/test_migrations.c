#include "fixture.h"
#include "store/postgresql/migrations.h"
#include "store/sqlite/migrations.h"

#define MIGRATION(name, sql) \
    {                        \
        name, sql, NULL      \
    }

static struct db *connect_to_new_file(void)
{
    struct db *db = NULL;
    char path[] = "/tmp/cordon-migrations-XXXXXX";
    auto_close int fd = mkstemp(path);
    assert_ok(sqlite_connect(path, &db, &failure));
    assert_ok(
        sqlite_script(db, "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF", &failure));
    assert_int_equal(unlink(path), 0);
    return db;
}

static int64_t integer_of(struct db *db, const char *sql)
{
    int64_t number = 0;
    assert_ok(db_integer(db, &number, &failure, sql));
    return number;
}

TEST(the_built_in_numbers_have_no_gap_or_repeat)
{
    assert_non_null(migration_assets[0].name);
    for (int i = 0; migration_assets[i].name; i++)
        assert_int_equal(migration_number(&migration_assets[i]), i + 1);
    for (int i = 0; postgresql_migration_assets[i].name; i++)
        assert_int_equal(migration_number(&postgresql_migration_assets[i]), i + 1);
}

TEST(each_migration_applies_once)
{
    static const struct asset older[] = {MIGRATION("0001_a.sql", "CREATE TABLE a (x); -- end"),
                                         {0}};
    static const struct asset newer[] = {MIGRATION("0001_a.sql", "CREATE TABLE a (x)"),
                                         MIGRATION("0003_b.sql", "INSERT INTO a VALUES (1)"),
                                         {0}};
    auto_disconnect struct db *db = connect_to_new_file();
    assert_ok(migrations_apply(db, older, &failure));
    assert_int_equal(migrations_pending(db, newer, &failure), 1);
    assert_ok(migrations_apply(db, newer, &failure));
    assert_ok(migrations_apply(db, newer, &failure));
    assert_int_equal(integer_of(db, "SELECT count(*) FROM a"), 1);
    assert_int_equal(integer_of(db, "PRAGMA user_version"), 3);

    assert_true(migrations_pending(db, older, &failure) < 0);
    assert_non_null(strstr(failure.message, "newer version"));
}

TEST(a_failing_migration_leaves_nothing_of_itself)
{
    static const struct asset broken[] = {MIGRATION("0001_a.sql", "CREATE TABLE a (x)"),
                                          MIGRATION("0002_b.sql", "CREATE TABLE b (x); nonsense"),
                                          {0}};
    auto_disconnect struct db *db = connect_to_new_file();
    assert_true(migrations_apply(db, broken, &failure) < 0);
    assert_non_null(strstr(failure.message, "0002_b.sql"));
    assert_int_equal(integer_of(db, "PRAGMA user_version"), 1);
    assert_int_equal(integer_of(db, "SELECT count(*) FROM sqlite_schema"), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_built_in_numbers_have_no_gap_or_repeat),
        cmocka_unit_test(each_migration_applies_once),
        cmocka_unit_test(a_failing_migration_leaves_nothing_of_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
