#include "exec/comparison.h"

#include <sys/param.h>

#include "base/text.h"
#include "exec/decimal.h"

enum { EXCERPT_BYTES = 200, CONTEXT_BYTES = 60 };

const char *const compare_mode_names[] = {"lines", "tokens", "exact", "judge0", NULL};

static const char bom[] = "\xEF\xBB\xBF";

void mismatch_free(struct mismatch *mismatch)
{
    buffer_free(&mismatch->expected);
    buffer_free(&mismatch->got);
    mismatch->line = 0;
}

static bool is_blank(enum compare_mode mode, char byte)
{
    if (mode == COMPARE_EXACT)
        return false;
    return byte == ' ' || (byte >= '\t' && byte <= '\r') || (!byte && mode == COMPARE_JUDGE0);
}

static struct bytes without_trailing_blanks(enum compare_mode mode, struct bytes text)
{
    while (text.size && is_blank(mode, text.data[text.size - 1]))
        text.size--;
    return text;
}

/* Returns the position of the byte that ends the first unit, or else the text's size. */
static size_t find_separator(enum compare_mode mode, struct bytes text)
{
    if (mode != COMPARE_TOKENS) {
        const char *end = memchr(text.data, '\n', text.size);
        return end ? (size_t)(end - text.data) : text.size;
    }
    size_t size = 0;
    while (size < text.size && !is_blank(mode, text.data[size]))
        size++;
    return size;
}

/* Past its end, the expected output goes on with empty units. So extra empty lines match, and any
 * other extra output does not. A line includes its "\n", unless that counts as blank. */
static void begin_unit(struct comparison *comparison)
{
    enum compare_mode mode = comparison->expectation.mode;
    struct bytes rest = comparison->later_units;
    while (mode == COMPARE_TOKENS && rest.size && is_blank(mode, *rest.data))
        rest = bytes_after(rest, 1);
    size_t separator = find_separator(mode, rest), size = MIN(separator + 1, rest.size);
    comparison->unit = without_trailing_blanks(mode, (struct bytes){rest.data, size});
    comparison->later_units = bytes_after(rest, size);
    comparison->matched = 0;
    comparison->is_surplus_cut = comparison->has_surplus_text = false;
    if (comparison->surplus.size)
        buffer_resize(&comparison->surplus, 0);
}

struct comparison comparison_begin(const struct expectation *expectation)
{
    bool is_exact = expectation->mode == COMPARE_EXACT;
    struct comparison comparison = {
        .expectation = *expectation,
        .later_units = is_exact ? expectation->output : utf8_without_bom(expectation->output),
        .line = 1,
        .is_past_bom = is_exact,
    };
    begin_unit(&comparison);
    return comparison;
}

static void add_to_unit(struct comparison *comparison, struct bytes piece)
{
    enum compare_mode mode = comparison->expectation.mode;
    if (!comparison->surplus.size) {
        struct bytes wanted = bytes_after(comparison->unit, comparison->matched);
        size_t same = 0, most = MIN(piece.size, wanted.size);
        while (same < most && piece.data[same] == wanted.data[same])
            same++;
        comparison->matched += same;
        piece = bytes_after(piece, same);
    }
    /* One byte more than the longest number is kept, so that a cut token is never taken for one. */
    size_t kept = MIN(piece.size, DECIMAL_MAX_BYTES + 1 - comparison->surplus.size);
    size_t text_size = without_trailing_blanks(mode, piece).size;
    if (kept)
        buffer_add(&comparison->surplus, piece.data, kept);
    comparison->has_surplus_text |= text_size > 0;
    comparison->is_surplus_cut |= text_size > kept;
}

/* Returns the output's unit from the byte `start` on, as far as it is known. */
static struct buffer printed_from(const struct comparison *comparison, size_t start)
{
    struct buffer printed = {0};
    buffer_add(&printed, comparison->unit.data + start, comparison->matched - start);
    buffer_add(&printed, buffer_bytes(&comparison->surplus).data, comparison->surplus.size);
    return printed;
}

static bool unit_matches(const struct comparison *comparison)
{
    if (comparison->matched == comparison->unit.size && !comparison->has_surplus_text)
        return true;
    double tolerance = comparison->expectation.tolerance;
    if (tolerance < 0 || comparison->unit.size > DECIMAL_MAX_BYTES)
        return false;
    auto_buffer struct buffer printed = printed_from(comparison, 0);
    return decimals_are_close(comparison->unit, buffer_bytes(&printed), tolerance);
}

static struct buffer excerpt_of(struct bytes text, bool lacks_start)
{
    struct bytes kept = text.size > EXCERPT_BYTES ? utf8_prefix(text, EXCERPT_BYTES) : text;
    struct buffer excerpt = {0};
    buffer_add_text(&excerpt, lacks_start ? "…" : "");
    buffer_add(&excerpt, kept.data, kept.size);
    buffer_add_text(&excerpt, kept.size < text.size ? "…" : "");
    return excerpt;
}

static struct bytes without_newline(struct bytes line)
{
    return (struct bytes){line.data, line.size - bytes_end_with(line, "\n")};
}

static void record_mismatch(struct comparison *comparison)
{
    /* A long unit is shown from a little before its first wrong byte. */
    size_t matched = comparison->matched;
    size_t start = matched > EXCERPT_BYTES - CONTEXT_BYTES
                       ? utf8_prefix(comparison->unit, matched - CONTEXT_BYTES).size
                       : 0;
    auto_buffer struct buffer printed = printed_from(comparison, start);
    struct bytes expected = bytes_after(comparison->unit, start), got = buffer_bytes(&printed);
    if (!comparison->is_surplus_cut)
        got = without_trailing_blanks(comparison->expectation.mode, got);
    /* The end of a line is shown only where it is all that differs. */
    if (!bytes_equal(without_newline(expected), without_newline(got))) {
        expected = without_newline(expected);
        got = without_newline(got);
    }
    comparison->mismatch = (struct mismatch){comparison->line, excerpt_of(expected, start > 0),
                                             excerpt_of(got, start > 0)};
}

static void end_unit(struct comparison *comparison)
{
    if (unit_matches(comparison))
        begin_unit(comparison);
    else
        record_mismatch(comparison);
}

static bool has_begun_unit(const struct comparison *comparison)
{
    return comparison->matched || comparison->surplus.size;
}

static void add_output(struct comparison *comparison, struct bytes output)
{
    enum compare_mode mode = comparison->expectation.mode;
    while (output.size && !comparison->mismatch.line) {
        size_t size = find_separator(mode, output);
        bool is_whole = size < output.size;
        add_to_unit(comparison,
                    (struct bytes){output.data, size + (is_whole && mode == COMPARE_EXACT)});
        if (!is_whole)
            return;
        if (mode != COMPARE_TOKENS || has_begun_unit(comparison))
            end_unit(comparison);
        comparison->line += output.data[size] == '\n';
        output = bytes_after(output, size + 1);
    }
}

static void leave_bom(struct comparison *comparison)
{
    if (!comparison->is_past_bom && comparison->bom_size < strlen(bom))
        add_output(comparison, (struct bytes){bom, comparison->bom_size});
    comparison->is_past_bom = true;
}

void comparison_add(struct comparison *comparison, struct bytes output)
{
    while (!comparison->is_past_bom && output.size) {
        if (comparison->bom_size < strlen(bom) && *output.data == bom[comparison->bom_size]) {
            comparison->bom_size++;
            output = bytes_after(output, 1);
        } else {
            leave_bom(comparison);
        }
    }
    add_output(comparison, output);
}

struct mismatch comparison_end(struct comparison *comparison)
{
    leave_bom(comparison);
    /* The output goes on with empty units too, until nothing more is expected. */
    while (!comparison->mismatch.line &&
           (has_begun_unit(comparison) || comparison->unit.size || comparison->later_units.size)) {
        end_unit(comparison);
        comparison->line += comparison->expectation.mode != COMPARE_TOKENS;
    }
    buffer_free(&comparison->surplus);
    return comparison->mismatch;
}
