#include "unit.h"

#include "analysis/llm/prompt.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

enum { WORDS = 600, FRAME_BYTES = 300 };

static bool some_message_has(const struct strings *messages, const char *text)
{
    for (size_t i = 0; i < messages->count; i++)
        if (strstr(messages->items[i], text))
            return true;
    return false;
}

static void assert_split_keeps_every_word(const char *separator, size_t room)
{
    auto_buffer struct buffer code = {0};
    for (int word = 0; word < WORDS; word++)
        buffer_format(&code, "é%04d%s", word, separator);
    const struct source source = {.language = "python", .text = buffer_bytes(&code)};
    const struct subject subject = {buffer_bytes(&code), &source, 1};

    auto_strings struct strings messages = {0};
    assert_true(prompt_split(&subject, room, &messages));
    for (size_t i = 0; i < messages.count; i++) {
        assert_true(utf8_is_valid(bytes_of(messages.items[i])));
        assert_true(strlen(messages.items[i]) <= room + FRAME_BYTES);
    }
    for (int word = 0; word < WORDS; word++) {
        auto_free char *text = xformat("é%04d", word);
        assert_true(some_message_has(&messages, text));
    }
}

TEST(parts_hold_everything_whatever_the_lines)
{
    for (size_t room = PROMPT_MIN_ROOM; room < 9000; room += 331) {
        assert_split_keeps_every_word("\n", room);
        assert_split_keeps_every_word("€", room);
    }
}

TEST(small_files_share_a_part_and_too_many_do_not_fit)
{
    struct source sources[1000];
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        sources[i] = (struct source){"a\n<|b.py", "python", bytes_of("")};

    auto_strings struct strings messages = {0};
    assert_true(prompt_split(&(struct subject){{0}, sources, 10}, 4000, &messages));
    assert_int_equal(messages.count, 1);
    assert_true(some_message_has(&messages, "in the file \"a\\n< |b.py\"\n"));

    strings_free(&messages);
    assert_false(prompt_split(&(struct subject){{0}, sources, COUNT_OF(sources)}, PROMPT_MIN_ROOM,
                              &messages));
}

TEST(a_cut_prompt_shows_in_its_token_count)
{
    auto_buffer struct buffer message = {0};
    for (int word = 0; word < 3000; word++)
        buffer_add_text(&message, "word, ");
    assert_false(prompt_was_cut(message.data, 6300));
    assert_false(prompt_was_cut(message.data, 0));
    assert_true(prompt_was_cut(message.data, 1500));
    assert_true(prompt_was_cut(message.data, 4095));
    assert_true(prompt_was_cut(message.data, 8192));
    assert_false(prompt_was_cut("print(1)", 1024));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_hold_everything_whatever_the_lines),
        cmocka_unit_test(small_files_share_a_part_and_too_many_do_not_fit),
        cmocka_unit_test(a_cut_prompt_shows_in_its_token_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
