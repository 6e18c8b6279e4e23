#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "exec/comparison.h"
#include "exec/decimal.h"
#include "unit.h"

#define auto_mismatch __attribute__((cleanup(mismatch_free)))

enum { MAX_UNITS = 64 };

static unsigned seed = 1;

static size_t random_below(size_t bound)
{
    return (size_t)rand_r(&seed) % bound;
}

static struct mismatch compared(struct expectation expectation, struct bytes output,
                                size_t max_piece)
{
    struct comparison comparison = comparison_begin(&expectation);
    while (output.size) {
        size_t size = 1 + random_below(max_piece);
        size = MIN(size, output.size);
        comparison_add(&comparison, (struct bytes){output.data, size});
        assert_true(comparison.surplus.size <= DECIMAL_MAX_BYTES + 1);
        output = bytes_after(output, size);
    }
    return comparison_end(&comparison);
}

/* The model holds both texts whole, splits them, and compares the two lists. */

struct units {
    struct bytes text[MAX_UNITS];
    int64_t line[MAX_UNITS], last_line;
    size_t count;
};

static bool is_space(enum compare_mode mode, char byte)
{
    return mode != COMPARE_EXACT && (byte ? !!strchr(" \t\n\v\f\r", byte) : mode == COMPARE_JUDGE0);
}

static struct units split(enum compare_mode mode, struct bytes all)
{
    all = mode == COMPARE_EXACT ? all : utf8_without_bom(all);
    struct units units = {.last_line = 1};
    for (size_t start = 0, end = 0; end <= all.size; end++) {
        bool is_last = end == all.size;
        if (!is_last &&
            (mode == COMPARE_TOKENS ? !is_space(mode, all.data[end]) : all.data[end] != '\n'))
            continue;
        struct bytes unit = {all.data + start, end - start + !is_last};
        while (unit.size && is_space(mode, unit.data[unit.size - 1]))
            unit.size--;
        if (unit.size || mode != COMPARE_TOKENS) {
            units.line[units.count] = units.last_line;
            units.text[units.count++] = unit;
        }
        units.last_line += !is_last && all.data[end] == '\n';
        start = end + 1;
    }
    return units;
}

static void assert_shows(const struct buffer *excerpt, struct bytes unit)
{
    struct bytes shown = buffer_bytes(excerpt);
    unit.size -= unit.size > shown.size && bytes_end_with(unit, "\n");
    assert_true(bytes_equal(shown, unit));
}

/* Returns whether they match. */
static bool check_against_model(enum compare_mode mode, struct bytes expected, struct bytes output)
{
    auto_mismatch struct mismatch found =
        compared((struct expectation){expected, mode, -1}, output, 1 + random_below(12));
    struct units wanted = split(mode, expected), printed = split(mode, output);
    for (size_t i = 0; i < MAX(wanted.count, printed.count); i++) {
        struct bytes left = i < wanted.count ? wanted.text[i] : bytes_of("");
        struct bytes right = i < printed.count ? printed.text[i] : bytes_of("");
        if (bytes_equal(left, right))
            continue;
        int64_t token_line = i < printed.count ? printed.line[i] : printed.last_line;
        assert_int_equal(found.line, mode == COMPARE_TOKENS ? token_line : (int64_t)i + 1);
        assert_shows(&found.expected, left);
        assert_shows(&found.got, right);
        assert_false(bytes_equal(buffer_bytes(&found.expected), buffer_bytes(&found.got)));
        return false;
    }
    assert_int_equal(found.line, 0);
    return true;
}

static void add_random_piece(struct buffer *text)
{
    static const char *const pieces[] = {
        "a",    "b", "1", " ",    "\t",       "\n",           "\n",
        "\r\n", "",  "é", "\xFF", "\xEF\xBB", "\xEF\xBB\xBF", "\f"};
    const char *piece = pieces[random_below(COUNT_OF(pieces))];
    buffer_add(text, piece, MAX(strlen(piece), 1)); /* The empty piece stands for NUL. */
}

TEST(random_texts_in_random_pieces_agree_with_the_model)
{
    enum { ROUNDS = 40000 };
    for (enum compare_mode mode = 0; compare_mode_names[mode]; mode++) {
        int matches = 0;
        for (int round = 0; round < ROUNDS; round++) {
            auto_buffer struct buffer expected = {0}, output = {0};
            for (size_t count = random_below(12); count; count--) {
                size_t before = expected.size, choice = random_below(12);
                if (choice != 0)
                    add_random_piece(&expected);
                if (choice > 1)
                    buffer_add(&output, expected.data + before, expected.size - before);
                if (choice == 0 || choice == 2)
                    add_random_piece(&output);
            }
            matches += check_against_model(mode, buffer_bytes(&expected), buffer_bytes(&output));
        }
        assert_in_range(matches, ROUNDS / 10, ROUNDS * 9 / 10);
    }
}

static char *repeated(char byte, size_t count)
{
    return memset(xcalloc(count + 1, 1), byte, count);
}

TEST(a_huge_line_or_token_is_shown_around_its_difference)
{
    auto_free char *run = repeated('7', 1 << 20);
    auto_free char *expected = xformat("x\n%sa%s", run, run);
    auto_free char *output = xformat("x\n%sb%s", run, run);
    auto_free char *shown = xformat("…%.60sb%.139s…", run, run);
    for (enum compare_mode mode = 0; compare_mode_names[mode]; mode++) {
        struct expectation expectation = {bytes_of(expected), mode,
                                          mode == COMPARE_TOKENS ? 1 : -1};
        auto_mismatch struct mismatch none = compared(expectation, bytes_of(expected), 40000);
        auto_mismatch struct mismatch found = compared(expectation, bytes_of(output), 40000);
        assert_int_equal(none.line, 0);
        assert_int_equal(found.line, 2);
        assert_string_equal(found.got.data, shown);
        assert_true(bytes_contain(buffer_bytes(&found.expected), "7a7"));
    }
}

TEST(text_after_a_flood_of_blanks_counts)
{
    auto_free char *blanks = repeated(' ', 100000);
    auto_free char *right = xformat("a%s\n%s", blanks, blanks);
    auto_free char *wrong = xformat("a%sb%s", blanks, blanks);
    struct expectation expectation = {bytes_of("a"), COMPARE_LINES, -1};
    auto_mismatch struct mismatch none = compared(expectation, bytes_of(right), 5000);
    auto_mismatch struct mismatch found = compared(expectation, bytes_of(wrong), 5000);
    assert_int_equal(none.line, 0);
    assert_int_equal(found.line, 1);
    assert_true(bytes_end_with(buffer_bytes(&found.got), " …"));
}

TEST(a_token_is_not_judged_by_a_start_that_is_a_number)
{
    auto_free char *zeros = repeated('0', 10000);
    auto_free char *output = xformat("1.%sx", zeros);
    auto_mismatch struct mismatch found =
        compared((struct expectation){bytes_of("1"), COMPARE_TOKENS, 0.5}, bytes_of(output), 99);
    assert_int_equal(found.line, 1);
}

TEST(numbers_at_the_edges)
{
    static const struct {
        const char *expected, *got;
        double tolerance;
        bool is_close;
    } cases[] = {
        {"0.123", "0.124", 0.001, true},
        {"0.123", "0.1240001", 0.001, false},
        {"1000", "1001", 0.001, true},
        {"1000", "998.99", 0.001, false},
        {"1", "+001.000", 0, true},
        {"0", "-0.0e7", 0, true},
        {".5", "5.E-1", 0, true},
        {"0", "1e-400", 0, false},
        {"0", "1e-999999999", 0, false},
        {"0", "1e-999999999", 1e-300, true},
        {"1e400", "2e400", 1e-6, false},
        {"1e999999999", "1.0000001e999999999", 1e-6, true},
        {"1e999999999", "1", 0.5, false},
        {"1", "1e999999999", 1e300, false},
        {"1", "1e99999999999999999999", 1, false},
        {"123456789012345678901234567890", "123456789012345678901234567891", 0, false},
        {"123456789012345678901234567890", "123456789012345678901234567891", 1e-30, false},
        {"123456789012345678901234567890", "123456789012345678901234567891", 1e-29, true},
        {"1", "-1", 1, false},
        {"1", "nan", 1e300, false},
        {"1", "inf", 1e300, false},
        {"inf", "1", 1e300, false},
        {"16", "0x10", 1, false},
        {"1", "1,0", 1, false},
        {"1", "1e", 1, false},
        {"1", "+-1", 9, false},
        {"0", ".", 1, false},
        {"0", "-", 1, false},
        {"0", "", 1, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (decimals_are_close(bytes_of(cases[i].expected), bytes_of(cases[i].got),
                               cases[i].tolerance) != cases[i].is_close)
            fail_msg("%s and %s within %g", cases[i].expected, cases[i].got, cases[i].tolerance);
}

/* Writes a count of thousandths in one of its spellings. */
static char *spell(long thousandths)
{
    long size = labs(thousandths);
    const char *sign = thousandths < 0 ? "-" : random_below(4) ? "" : "+";
    switch (random_below(3)) {
    case 0:
        return xformat("%s%ld.%03ld", sign, size / 1000, size % 1000);
    case 1:
        return xformat("%s%ld00e-5", sign, size);
    default:
        return xformat("%s.%09ldE+6", sign, size);
    }
}

TEST(random_numbers_agree_with_integer_arithmetic)
{
    for (int round = 0; round < 100000; round++) {
        long range = 1L << random_below(24), percent = (long)random_below(30);
        long expected = (long)random_below((size_t)(2 * range)) - range;
        long allowed = percent * MAX(labs(expected), 1000) / 100;
        long got = expected + (random_below(2) ? 1 : -1) * (allowed + (long)random_below(3) - 1);
        auto_free char *left = spell(expected), *right = spell(got);
        struct expectation expectation = {bytes_of(left), COMPARE_TOKENS, (double)percent / 100};
        auto_mismatch struct mismatch found = compared(expectation, bytes_of(right), 5);
        if (!found.line != (labs(got - expected) <= allowed))
            fail_msg("%s and %s within %ld%%", left, right, percent);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_texts_in_random_pieces_agree_with_the_model),
        cmocka_unit_test(a_huge_line_or_token_is_shown_around_its_difference),
        cmocka_unit_test(text_after_a_flood_of_blanks_counts),
        cmocka_unit_test(a_token_is_not_judged_by_a_start_that_is_a_number),
        cmocka_unit_test(numbers_at_the_edges),
        cmocka_unit_test(random_numbers_agree_with_integer_arithmetic),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
