/* An expected output, a "|", and a program's output. */
#include <sys/param.h>

#include "exec/comparison.h"
#include "fuzz.h"

#define auto_mismatch __attribute__((cleanup(mismatch_free)))

static struct mismatch compared(const struct expectation *expectation, struct bytes output,
                                size_t piece)
{
    struct comparison comparison = comparison_begin(expectation);
    for (size_t at = 0; at < output.size; at += piece)
        comparison_add(&comparison, (struct bytes){output.data + at, MIN(piece, output.size - at)});
    return comparison_end(&comparison);
}

/* Returns whether the output matches. */
static bool try_expectation(struct expectation expectation, struct bytes output)
{
    size_t piece = piece_size_for(output.size);
    auto_mismatch struct mismatch itself = compared(&expectation, expectation.output, piece);
    auto_mismatch struct mismatch whole = compared(&expectation, output, output.size);
    auto_mismatch struct mismatch cut = compared(&expectation, output, piece);
    must(!itself.line && whole.line == cut.line);
    must(bytes_equal(buffer_bytes(&whole.expected), buffer_bytes(&cut.expected)));
    must(bytes_equal(buffer_bytes(&whole.got), buffer_bytes(&cut.got)));
    return !whole.line;
}

FUZZ(input)
{
    const char *bar = memchr(input.data, '|', input.size);
    if (!bar)
        return;
    struct bytes expected = {input.data, (size_t)(bar - input.data)};
    struct bytes output = bytes_after(input, expected.size + 1);
    bool exact = try_expectation((struct expectation){expected, COMPARE_EXACT, -1}, output);
    bool lines = try_expectation((struct expectation){expected, COMPARE_LINES, -1}, output);
    bool judge0 = try_expectation((struct expectation){expected, COMPARE_JUDGE0, -1}, output);
    bool tokens = try_expectation((struct expectation){expected, COMPARE_TOKENS, -1}, output);
    bool numbers = try_expectation((struct expectation){expected, COMPARE_TOKENS, 1e-6}, output);
    /* Each way accepts all that a stricter one does. */
    must(exact == bytes_equal(expected, output));
    must(exact <= lines && lines <= judge0 && lines <= tokens && tokens <= numbers);
}
