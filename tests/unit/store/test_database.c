#include <stdatomic.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/limits.h"
#include "base/thread.h"
#include "fixture.h"

static char fill_notes[] =
    "INSERT INTO notes (body) WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n"
    " WHERE i < 100) SELECT zeroblob(100000) FROM n";

static struct stat stat_of(const char *name)
{
    auto_free char *path = xformat("%s/%s", config.data_dir, name);
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status;
}

TEST(values_come_back_as_they_were_bound)
{
    struct bytes binary = {"a\0'b", 4};
    json_auto_t *object = json_pack("{ss#}", "k", binary.data, (int)binary.size);
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db, "SELECT ?, ?, ?, ?, ?, ?", sql_int(INT64_MIN), sql_text("'); --"),
                 sql_text(NULL), sql_blob(binary), sql_blob((struct bytes){0}), sql_json(object));
    assert_true(rows_next(&rows));
    assert_true(row_int(&rows, 0) == INT64_MIN);
    assert_string_equal(row_text(&rows, 1), "'); --");
    assert_null(row_text(&rows, 2));
    assert_true(bytes_equal(row_bytes(&rows, 3), binary));
    assert_non_null(row_text(&rows, 4));
    json_auto_t *read = row_json(&rows, 5);
    assert_true(json_equal(read, object));
}

TEST(text_that_is_not_utf8_comes_back_and_equals_only_itself)
{
    static const char *const texts[] = {
        "\xFF",         "\xFE",     "\001ff",           "\001",         "a\xC3",
        "\xED\xA0\x80", "\xC0\x80", "\xF4\x90\x80\x80", "\xEF\xBF\xBD", ""};
    auto_reader struct db *db = db_reader();
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        for (size_t j = 0; j < COUNT_OF(texts); j++) {
            auto_rows struct rows rows =
                db_query(db, "SELECT ?1, ?1 = ?2", sql_text(texts[i]), sql_text(texts[j]));
            assert_true(rows_next(&rows));
            assert_true(bytes_equal(row_bytes(&rows, 0), bytes_of(texts[i])));
            assert_int_equal(row_int(&rows, 1), i == j);
        }
    }
}

TEST(a_sum_is_read_whole)
{
    static const int64_t numbers[] = {0,         -1,          9999,      10000,
                                      100000000, -1200003400, INT64_MAX, INT64_MIN};
    auto_reader struct db *db = db_reader();
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        int64_t sum = 1;
        assert_ok(
            db_integer(db, &sum, &failure, "SELECT sum(?) WHERE '?' <> ''", sql_int(numbers[i])));
        assert_true(sum == numbers[i]);
    }
}

static int send_notes(struct db *db, void *last_id, struct error *err)
{
    static const char body[3000];
    int r = 0;
    for (int id = 1; id <= 1000 && r >= 0; id++)
        r = db_send(db, err, "INSERT INTO notes (id, body) VALUES (?, ?)",
                    sql_int(id < 1000 ? id : *(int *)last_id),
                    sql_blob((struct bytes){body, id < 500 ? 1 : sizeof body}));
    return r;
}

TEST(statements_that_are_only_sent_stand_or_fall_together)
{
    assert_int_equal(db_write(send_notes, &(int){1}, &failure), -EEXIST);
    assert_int_equal(read_integer("SELECT count(*) FROM notes"), 0);
    assert_ok(db_write(send_notes, &(int){1000}, &failure));
    assert_int_equal(read_integer("SELECT count(*) FROM notes"), 1000);
}

TEST(a_held_snapshot_hides_later_commits)
{
    assert_ok(db_write(run_sql, "INSERT INTO notes (id) VALUES (1)", &failure));
    {
        auto_reader struct db *db = db_reader();
        db_hold_snapshot(db);
        auto_rows struct rows rows = db_query(db, "SELECT id FROM notes");
        assert_true(rows_next(&rows));
        assert_ok(db_write(run_sql, "DELETE FROM notes", &failure));
        assert_int_equal(read_integer("SELECT count(*) FROM notes"), 1);
    }
    assert_int_equal(read_integer("SELECT count(*) FROM notes"), 0);
}

TEST(mistakes_in_a_statement_are_errors)
{
    auto_reader struct db *db = db_reader();
    assert_true(db_run(db, &failure, "SELECT ?, ?", sql_int(1)) < 0);
    assert_true(db_run(db, &failure, "SELECT * FROM nowhere") < 0);
    assert_non_null(strstr(failure.message, SQL_FOR("no such table", "does not exist")));
    if (!store_is_shared())
        assert_true(db_run(db, &failure, "DELETE FROM notes") < 0);
}

TEST(statements_nest_and_outnumber_the_cache)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows outer = db_query(db, "SELECT 7");
    assert_true(rows_next(&outer));
    for (int i = 0; i < 300; i++) {
        auto_free char *sql = xformat("SELECT %d", i);
        assert_int_equal(read_integer(sql), i);
    }
    assert_int_equal(row_int(&outer, 0), 7);
}

static int insert_then_fail(struct db *db, void *sql, struct error *err)
{
    int r = run_sql(db, sql, err);
    return r < 0 ? r : refuse(err, ERROR_CONFLICT, "no");
}

TEST(a_failing_write_is_undone_and_spares_its_group)
{
    db_write_later(run_sql, "INSERT INTO notes (id) VALUES (1)", NULL);
    db_write_later(insert_then_fail, "INSERT INTO notes (id) VALUES (2)", NULL);
    db_write_later(run_sql, "INSERT INTO notes (id) VALUES (4)", NULL);
    assert_int_equal(db_write(run_sql, "INSERT INTO notes (id) VALUES (4)", &failure), -EEXIST);
    assert_int_equal(failure.kind, ERROR_CONFLICT);
    assert_int_equal(read_integer("SELECT sum(id) FROM notes"), 5);
}

TEST(late_writes_land_by_flush_by_time_and_at_close)
{
    static const char insert[] = "INSERT INTO notes DEFAULT VALUES";
    db_write_later(run_sql, xstrdup(insert), free);
    db_flush();
    assert_int_equal(read_integer("SELECT count(*) FROM notes"), 1);

    db_write_later(run_sql, xstrdup(insert), free);
    assert_eventually(read_integer("SELECT count(*) FROM notes") == 2);

    db_write_later(run_sql, xstrdup(insert), free);
    store_close();
    assert_true(db_write(run_sql, "DELETE FROM notes", &failure) < 0);
    assert_ok(store_open(STORE_SERVE, &failure));
    assert_int_equal(read_integer("SELECT count(*) FROM notes"), 3);
}

enum { THREADS = 64, WRITES_EACH = 20 };
static _Atomic int faults;

static void *write_and_read_back(__attribute__((unused)) void *argument)
{
    static _Atomic int last_id;
    struct error err;
    for (int i = 0; i < WRITES_EACH; i++) {
        int id = ++last_id;
        auto_free char *insert = xformat("INSERT INTO notes (id) VALUES (%d)", id);
        if (i % 2) {
            db_write_later(run_sql, TAKE(insert), free);
            db_flush();
        } else {
            faults += db_write(run_sql, insert, &err) != 1;
            faults += db_write(run_sql, insert, &err) != -EEXIST;
        }
        int64_t found = 0;
        auto_reader struct db *db = db_reader();
        (void)db_integer(db, &found, &err, "SELECT id FROM notes WHERE id = ?", sql_int(id));
        faults += found != id;
    }
    return NULL;
}

TEST(each_of_many_threads_gets_its_own_result)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_ok(thread_start("writer", write_and_read_back, NULL, &threads[i], &failure));
    for (int i = 0; i < THREADS; i++)
        (void)pthread_join(threads[i], NULL);
    assert_int_equal(faults, 0);
    assert_int_equal(read_integer("SELECT count(*) FROM notes"), THREADS * WRITES_EACH);
}

TEST(a_full_database_is_unavailable_until_there_is_room)
{
    SKIP_ON_POSTGRESQL();
    assert_ok(db_write(run_sql, "PRAGMA max_page_count = 200", &failure));
    assert_int_equal(db_write(run_sql, fill_notes, &failure), -ENOSPC);
    assert_int_equal(failure.kind, ERROR_UNAVAILABLE);
    assert_int_equal(read_integer("SELECT count(*) FROM notes"), 0);

    assert_ok(db_write(run_sql, "PRAGMA max_page_count = 100000", &failure));
    assert_eventually(store_is_writable());
    assert_int_equal(db_write(run_sql, fill_notes, &failure), 100);
}

TEST(deleted_rows_give_their_room_back)
{
    SKIP_ON_POSTGRESQL();
    assert_ok(db_write(run_sql, fill_notes, &failure));
    assert_eventually(stat_of("cordon.db").st_size > 9 * MIB);
    assert_ok(db_write(run_sql, "DELETE FROM notes", &failure));
    assert_eventually(stat_of("cordon.db").st_size < 5 * MIB);
}

TEST(files_are_private)
{
    SKIP_ON_POSTGRESQL();
    static const char *const names[] = {"cordon.db", "cordon.db-wal", "cordon.db-shm", "payloads"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_int_equal(stat_of(names[i]).st_mode & (S_IRWXG | S_IRWXO), 0);
}

static json_t *id_item(const struct rows *rows, __attribute__((unused)) void *context)
{
    return json_integer(row_int(rows, 0));
}

static json_t *list_notes(const char *cursor)
{
    struct page page = {.limit = 2, .cursor = cursor};
    int64_t before = 0;
    json_t *list = NULL;
    if (page_before(&page, &before, &failure) < 0)
        return NULL;
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query_page(db, "SELECT id FROM notes WHERE id < ? ORDER BY id DESC LIMIT ?",
                      sql_int(before), sql_int(page.limit + 1));
    assert_ok(page_collect(&page, &rows, id_item, NULL, &list, &failure));
    return list;
}

TEST(a_long_page_has_every_row)
{
    assert_ok(db_write(send_notes, &(int){1000}, &failure));
    auto_reader struct db *db = db_reader();
    for (int limit = 127; limit <= 129; limit++) {
        auto_rows struct rows rows =
            db_query_page(db, "SELECT id FROM notes ORDER BY id LIMIT ?", sql_int(limit));
        int count = 0;
        while (rows_next(&rows))
            assert_int_equal(row_int(&rows, 0), ++count);
        assert_ok(rows_check(&rows, &failure));
        assert_int_equal(count, limit);
    }
}

TEST(pages_cover_a_list_once)
{
    assert_ok(db_write(run_sql, "INSERT INTO notes (id) VALUES (1), (2), (3), (4)", &failure));
    json_auto_t *first = list_notes(NULL);
    assert_ok(db_write(run_sql, "INSERT INTO notes (id) VALUES (5)", &failure));
    json_auto_t *second = list_notes(json_text_member(first, "next"));
    json_auto_t *expected = json_pack("{s[ii]sn}", "items", 2, 1, "next");
    assert_true(json_equal(second, expected));

    static const char *const foreign[] = {"", "3", "zzz", "000000000000000300000000"};
    for (size_t i = 0; i < COUNT_OF(foreign); i++) {
        assert_null(list_notes(foreign[i]));
        assert_string_equal(failure.field, "cursor");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(values_come_back_as_they_were_bound),
        STORE_TEST(text_that_is_not_utf8_comes_back_and_equals_only_itself),
        STORE_TEST(a_sum_is_read_whole),
        STORE_TEST(statements_that_are_only_sent_stand_or_fall_together),
        STORE_TEST(a_held_snapshot_hides_later_commits),
        STORE_TEST(mistakes_in_a_statement_are_errors),
        STORE_TEST(statements_nest_and_outnumber_the_cache),
        STORE_TEST(a_failing_write_is_undone_and_spares_its_group),
        STORE_TEST(late_writes_land_by_flush_by_time_and_at_close),
        STORE_TEST(each_of_many_threads_gets_its_own_result),
        STORE_TEST(a_full_database_is_unavailable_until_there_is_room),
        STORE_TEST(deleted_rows_give_their_room_back),
        STORE_TEST(files_are_private),
        STORE_TEST(a_long_page_has_every_row),
        STORE_TEST(pages_cover_a_list_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
