#include <glob.h>
#include <sys/file.h>

#include "fixture.h"
#include "store/payloads.h"
#include "store/postgresql/payload_pieces.h"

static char content[MAX_INLINE_PAYLOAD_BYTES + 1] = "start\0of it";
static const struct bytes largest_inline = {content, sizeof content - 1};
static const struct bytes large = {content, sizeof content};

static size_t count_files(void)
{
    if (store_is_shared())
        return (size_t)read_integer("SELECT count(DISTINCT name) FROM payload_pieces");
    auto_free char *pattern = xformat("%s/payloads/*", config.data_dir);
    glob_t found = {0};
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

static int insert_note(struct db *db, void *payload, struct error *err)
{
    int r = payload_register(db, payload, "note", err);
    return r < 0 ? r
                 : db_run(db, err,
                          "INSERT INTO notes VALUES (1, ?1, ?2) ON CONFLICT (id) DO UPDATE SET "
                          "body = ?1, sums = ?2",
                          sql_payload(payload), sql_checksums(payload));
}

static int drop_note_files(struct db *db, __attribute__((unused)) void *unused, struct error *err)
{
    return payloads_drop(db, "note", err);
}

static void store_note(struct bytes body)
{
    auto_payload struct payload payload = {0};
    assert_ok(payload_prepare(&payload, body, &failure));
    assert_ok(db_write(insert_note, &payload, &failure));
    payload_keep(&payload);
}

static struct stored_payload find_note(void)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows = db_query(db, "SELECT body, sums FROM notes");
    assert_true(rows_next(&rows));
    return row_payload(&rows, 0);
}

static int read_note(struct buffer *out)
{
    auto_stored_payload struct stored_payload note = find_note();
    return payload_read(&note, out, &failure);
}

static void assert_note_is(struct bytes expected)
{
    auto_buffer struct buffer body = {0};
    assert_ok(read_note(&body));
    assert_true(bytes_equal(buffer_bytes(&body), expected));
}

TEST(only_what_is_large_becomes_a_file)
{
    store_note(largest_inline);
    assert_note_is(largest_inline);
    assert_int_equal(count_files(), 0);
    store_note(large);
    assert_note_is(large);
    assert_int_equal(count_files(), 1);
}

TEST(files_without_a_row_are_removed)
{
    struct payload abandoned, crashed;
    store_note(large);
    assert_ok(payload_prepare(&abandoned, large, &failure));
    assert_ok(payload_prepare(&crashed, large, &failure));
    payload_release(&abandoned);
    buffer_free(&crashed.checksums);
    db_flush();
    assert_ok(payloads_collect(&failure));
    assert_eventually(count_files() == 2);

    if (store_is_shared()) {
        /* Another replica may still be writing it. */
        assert_ok(payload_pieces_remove_abandoned(&failure));
        assert_int_equal(count_files(), 2);
        assert_ok(db_write(
            run_sql, "UPDATE payloads SET written_at = now() - interval '61 minutes'", &failure));
    }
    store_close();
    assert_ok(store_open(STORE_SERVE, &failure));
    assert_eventually(count_files() == 1);
    assert_note_is(large);
}

TEST(dropped_files_outlast_a_running_backup)
{
    SKIP_ON_POSTGRESQL();
    store_note(large);
    auto_free char *directory = xformat("%s/payloads", config.data_dir);
    int backup_lock = open(directory, O_RDONLY | O_CLOEXEC);
    assert_int_equal(flock(backup_lock, LOCK_SH), 0);
    assert_ok(db_write(drop_note_files, NULL, &failure));
    assert_ok(payloads_collect(&failure));
    assert_int_equal(count_files(), 1);

    close_fd(&backup_lock);
    assert_ok(payloads_collect(&failure));
    assert_int_equal(count_files(), 0);
    assert_int_equal(read_integer("SELECT count(*) FROM payloads"), 0);
    auto_buffer struct buffer body = {0};
    assert_int_equal(read_note(&body), -ENOENT);
}

TEST(a_backup_can_be_opened_with_its_files)
{
    SKIP_ON_POSTGRESQL();
    const char *original = config.data_dir;
    auto_free char *copy = xformat("%s/copies/first", original);
    store_note(large);
    assert_ok(store_back_up(copy, false, &(struct backup_report){0}, &failure));
    assert_true(store_back_up(copy, false, &(struct backup_report){0}, &failure) < 0);
    store_note(bytes_of("later"));
    store_close();

    config.data_dir = copy;
    assert_ok(store_open(STORE_SERVE, &failure));
    config.data_dir = original;
    assert_note_is(large);
}

static bool range_opens(size_t offset, size_t size)
{
    auto_stored_payload struct stored_payload note = find_note();
    auto_close int fd = payload_open(&note, offset, size, &failure);
    assert_true(fd >= 0 || fd == -EBADMSG);
    return fd >= 0;
}

static void damage_second_block(void)
{
    if (store_is_shared()) {
        assert_ok(db_write(
            run_sql, "UPDATE payload_pieces SET data = set_byte(data, 7, 1) WHERE position = 1",
            &failure));
        return;
    }
    auto_stored_payload struct stored_payload note = find_note();
    auto_free char *path = xformat("%s/payloads/%s", config.data_dir, note.name);
    auto_close int fd = open(path, O_WRONLY | O_CLOEXEC);
    assert_int_equal(pwrite(fd, "x", 1, (256 << 10) + 7), 1);
}

TEST(a_range_has_its_bytes_at_their_offset_until_the_payload_is_dropped)
{
    enum { COUNT = 1 << 20, FIRST = 300001, TAKEN = 600000 };
    auto_free uint32_t *words = xcalloc(COUNT, sizeof *words);
    auto_free uint32_t *read = xcalloc(TAKEN, sizeof *read);
    for (uint32_t i = 0; i < COUNT; i++)
        words[i] = i;
    const struct bytes all = {(const char *)words, COUNT * sizeof *words};
    store_note(all);
    assert_note_is(all);
    auto_stored_payload struct stored_payload note = find_note();
    const size_t offset = FIRST * sizeof *words, size = TAKEN * sizeof *words;
    auto_close int fd = payload_open(&note, offset, size, &failure);
    assert_int_equal(pread(fd, read, size, (off_t)offset), size);
    assert_memory_equal(read, words + FIRST, size);

    assert_ok(db_write(drop_note_files, NULL, &failure));
    assert_ok(payloads_collect(&failure));
    assert_eventually(count_files() == 0);
    assert_int_equal(payload_open(&note, offset, size, &failure), -ENOENT);
}

TEST(a_payload_that_lost_a_piece_before_its_commit_is_refused)
{
    if (!store_is_shared())
        skip();
    auto_payload struct payload payload = {0};
    assert_ok(payload_prepare(&payload, large, &failure));
    assert_ok(db_write(run_sql, "DELETE FROM payload_pieces WHERE position = 1", &failure));
    assert_true(db_write(insert_note, &payload, &failure) < 0);
    assert_int_equal(failure.kind, ERROR_UNAVAILABLE);
}

TEST(a_range_is_refused_exactly_if_it_touches_a_damaged_block)
{
    const size_t block = 256 << 10, size = 3 * block + 5;
    auto_free char *zeros = xcalloc(size, 1);
    store_note((struct bytes){zeros, size});
    assert_true(range_opens(0, size));
    assert_true(range_opens(size, 0));
    assert_false(range_opens(size - 1, 2));

    damage_second_block();
    assert_true(range_opens(0, block));
    assert_true(range_opens(2 * block, block + 5));
    assert_false(range_opens(block - 1, 2));
    assert_false(range_opens(2 * block - 1, 2));
    assert_false(range_opens(0, size));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(only_what_is_large_becomes_a_file),
        STORE_TEST(files_without_a_row_are_removed),
        STORE_TEST(dropped_files_outlast_a_running_backup),
        STORE_TEST(a_range_has_its_bytes_at_their_offset_until_the_payload_is_dropped),
        STORE_TEST(a_payload_that_lost_a_piece_before_its_commit_is_refused),
        STORE_TEST(a_range_is_refused_exactly_if_it_touches_a_damaged_block),
        STORE_TEST(a_backup_can_be_opened_with_its_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
