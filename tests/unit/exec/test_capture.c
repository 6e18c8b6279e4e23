#include <sys/param.h>

#include "base/text.h"
#include "exec/streams.h"
#include "unit.h"

/* Also checks that what was streamed is how the text starts. */
static struct capture captured(const char *output, size_t limit, size_t piece)
{
    struct capture capture = {.limit = limit};
    auto_buffer struct buffer streamed = {0};
    for (struct bytes rest = bytes_of(output); rest.size;) {
        size_t size = MIN(piece, rest.size);
        struct bytes added = capture_add(&capture, (struct bytes){rest.data, size});
        assert_true(utf8_is_valid(added));
        buffer_add(&streamed, added.data, added.size);
        rest = bytes_after(rest, size);
    }
    struct bytes last = capture_end(&capture);
    buffer_add(&streamed, last.data, last.size);
    assert_true(bytes_start_with(buffer_bytes(&capture.text), buffer_bytes(&streamed).data));
    assert_true(capture.truncated || streamed.size == capture.text.size);
    return capture;
}

static void assert_captured(const char *output, size_t limit, const char *expected)
{
    for (size_t piece = 1; piece <= strlen(output) + 1; piece++) {
        struct capture capture = captured(output, limit, piece);
        assert_string_equal(buffer_bytes(&capture.text).data, expected);
        assert_int_equal(capture.truncated, strlen(output) > limit);
        buffer_free(&capture.text);
    }
}

TEST(output_up_to_the_limit_is_whole)
{
    assert_captured("", 1, "");
    assert_captured("0123456789", 10, "0123456789");
    assert_captured("a🐢b", 6, "a🐢b");
}

TEST(past_the_limit_the_start_and_the_end_are_kept)
{
    assert_captured("0123456789", 9, "01234\n[... 1 bytes omitted ...]\n6789");
    assert_captured("abcdefghijklmnopqrstuvwxyz", 4, "ab\n[... 22 bytes omitted ...]\nyz");
    assert_captured("abc", 1, "a\n[... 2 bytes omitted ...]\n");
}

TEST(no_character_is_cut)
{
    assert_captured("🐢🐢🐢🐢🐢🐢", 11, "🐢\n[... 16 bytes omitted ...]\n🐢");
    assert_captured("🐢🐢", 2, "\n[... 8 bytes omitted ...]\n");
}

TEST(broken_sequences_are_replaced_however_they_arrive)
{
    assert_captured("a\xFF\xE2\x82!\xF0\x9F", 100, "a\uFFFD\uFFFD!\uFFFD");
}

TEST(a_flood_takes_bounded_memory)
{
    static const char chunk[1000];
    struct capture capture = {.limit = 100};
    for (int i = 0; i < 1000; i++)
        (void)capture_add(&capture, (struct bytes){chunk, sizeof chunk});
    assert_in_range(capture.text.capacity + capture.rest.capacity, 100, 10000);
    (void)capture_end(&capture);
    assert_true(bytes_contain(buffer_bytes(&capture.text), " 999900 bytes omitted"));
    buffer_free(&capture.text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(output_up_to_the_limit_is_whole),
        cmocka_unit_test(past_the_limit_the_start_and_the_end_are_kept),
        cmocka_unit_test(no_character_is_cut),
        cmocka_unit_test(broken_sequences_are_replaced_however_they_arrive),
        cmocka_unit_test(a_flood_takes_bounded_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
