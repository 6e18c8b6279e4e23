#include "base/clock.h"
#include "base/codec.h"
#include "base/text.h"
#include "unit.h"

static void assert_repaired(const char *text, const char *expected)
{
    auto_buffer struct buffer out = {0};
    utf8_repair(&out, bytes_of(text));
    assert_string_equal(buffer_bytes(&out).data, expected);
}

TEST(each_broken_sequence_becomes_one_replacement)
{
    assert_repaired("żółw🐢", "żółw🐢");
    assert_repaired("a\xFF!", "a\uFFFD!");
    assert_repaired("\xE2\x82!", "\uFFFD!");
    assert_repaired("\xC0\x80", "\uFFFD\uFFFD");
    assert_repaired("\xED\xA0\x80", "\uFFFD\uFFFD\uFFFD");
    assert_repaired("\xF4\x90", "\uFFFD\uFFFD");
}

TEST(text_is_cut_between_characters)
{
    static const size_t kept[] = {0, 1, 1, 1, 1, 5, 5};
    for (size_t size = 0; size < 7; size++)
        assert_int_equal(utf8_prefix(bytes_of("a🐢"), size).size, kept[size]);
    assert_int_equal(utf8_whole_size(bytes_of("a\xFF")), 2);
}

TEST(the_nearest_name_forgives_slips_and_missing_units)
{
    static const char *const names[] = {"timeout_ms", "memory_mb", "cpu_ms", "stdin", NULL};
    assert_string_equal(nearest_name(names, "timeout"), "timeout_ms");
    assert_string_equal(nearest_name(names, "memroy_MB"), "memory_mb");
    assert_string_equal(nearest_name(names, "std_in"), "stdin");
}

TEST(integers_have_nothing_around_them)
{
    int64_t value = 0;
    assert_true(parse_integer("-12", &value));
    assert_int_equal(value, -12);
    static const char *const bad[] = {"", " 1", "1 ", "+1", "1.0", "-", "99999999999999999999"};
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++)
        assert_false(parse_integer(bad[i], &value));
}

TEST(timestamps_keep_their_offset_and_fraction)
{
    int64_t wall = 0;
    char text[TIMESTAMP_SIZE];
    assert_true(parse_timestamp("2021-07-01T21:00:00.25+09:00", &wall));
    format_timestamp(wall, text);
    assert_string_equal(text, "2021-07-01T12:00:00.250000Z");
    assert_false(parse_timestamp("2021-07-01", &wall));
    assert_false(parse_timestamp("2021-07-01T12:00:00", &wall));
}

TEST(bad_base64_adds_nothing)
{
    auto_buffer struct buffer out = {0};
    assert_true(base64_parse(&out, bytes_of("aG\r\nk=")));
    assert_false(base64_parse(&out, bytes_of("aGk*")));
    assert_string_equal(out.data, "hi");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_broken_sequence_becomes_one_replacement),
        cmocka_unit_test(text_is_cut_between_characters),
        cmocka_unit_test(the_nearest_name_forgives_slips_and_missing_units),
        cmocka_unit_test(integers_have_nothing_around_them),
        cmocka_unit_test(timestamps_keep_their_offset_and_fraction),
        cmocka_unit_test(bad_base64_adds_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
