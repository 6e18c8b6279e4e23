#include "base/wire.h"
#include "unit.h"

static const struct bytes binary = {"a\0b", 3};

static struct buffer sample(void)
{
    auto_strings struct strings list = {0};
    strings_add(&list, "");
    strings_add(&list, "żółw");
    struct buffer out = {0};
    wire_add(&out, binary);
    wire_add_integer(&out, -INT64_MAX);
    wire_add_strings(&out, &list);
    return out;
}

TEST(fields_come_back_as_they_were_added)
{
    auto_buffer struct buffer encoded = sample();
    auto_strings struct strings list = {0};
    struct wire_reader reader = {buffer_bytes(&encoded)};
    assert_true(bytes_equal(wire_read(&reader), binary));
    assert_int_equal(wire_read_integer(&reader), -INT64_MAX);
    wire_read_strings(&reader, &list);
    assert_int_equal(list.count, 2);
    assert_string_equal(list.items[1], "żółw");
    assert_false(reader.broken);
    assert_int_equal(reader.rest.size, 0);
}

TEST(a_cut_anywhere_breaks_the_reader)
{
    auto_buffer struct buffer encoded = sample();
    for (size_t size = 0; size < encoded.size; size++) {
        auto_strings struct strings list = {0};
        struct wire_reader reader = {{encoded.data, size}};
        (void)wire_read(&reader);
        (void)wire_read_integer(&reader);
        wire_read_strings(&reader, &list);
        assert_true(reader.broken);
    }
}

TEST(a_broken_reader_gives_only_empty_values)
{
    auto_buffer struct buffer encoded = {0};
    wire_add_text(&encoded, "no number");
    wire_add_text(&encoded, "whole");
    struct wire_reader reader = {buffer_bytes(&encoded)};
    assert_int_equal(wire_read_integer(&reader), 0);
    assert_string_equal(wire_read_text(&reader), "");
    assert_true(reader.broken);
}

TEST(a_field_must_end_in_nul)
{
    auto_buffer struct buffer encoded = {0};
    wire_add_text(&encoded, "text");
    encoded.data[encoded.size - 1] = '!';
    struct wire_reader reader = {buffer_bytes(&encoded)};
    assert_int_equal(wire_read(&reader).size, 0);
    assert_true(reader.broken);
}

TEST(huge_lengths_and_counts_are_not_believed)
{
    struct wire_reader reader = {{"\xff\xff\xff\xff", 5}};
    assert_int_equal(wire_field_size(reader.rest), UINT64_C(0xffffffff) + 5);
    assert_int_equal(wire_field_size((struct bytes){reader.rest.data, 3}), 0);
    assert_int_equal(wire_read(&reader).size, 0);

    auto_buffer struct buffer encoded = {0};
    auto_strings struct strings list = {0};
    wire_add_integer(&encoded, INT64_MAX);
    reader = (struct wire_reader){buffer_bytes(&encoded)};
    wire_read_strings(&reader, &list);
    assert_true(reader.broken);
    assert_in_range(list.count, 0, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_come_back_as_they_were_added),
        cmocka_unit_test(a_cut_anywhere_breaks_the_reader),
        cmocka_unit_test(a_broken_reader_gives_only_empty_values),
        cmocka_unit_test(a_field_must_end_in_nul),
        cmocka_unit_test(huge_lengths_and_counts_are_not_believed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
