/* The two numbers are subtracted digit by digit. As doubles, 0.124 and 0.123 would be more than
 * 0.001 apart, long integers would lose their last digits, and all past 1e308 would be equal. */
#include "exec/decimal.h"

#include <ctype.h>
#include <stdint.h>
#include <sys/param.h>

enum { MAX_EXPONENT = 1000000000, PRECISION = 18, MAX_SHIFT = 1000 };
/* The tolerance came as a double, so it may be a little below the number that the caller wrote. */
static const long double rounding_allowance = 1 + 1e-14L;

/* Its value is 0.DIGITS times 10 to the `exponent`. The first digit is not 0, so zero has none. */
struct decimal {
    bool is_negative;
    int64_t exponent;
    size_t count;
    signed char digits[2 * DECIMAL_MAX_BYTES + PRECISION + 1];
};

static bool skip(struct bytes *text, char wanted)
{
    bool is_there = text->size && *text->data == wanted;
    *text = bytes_after(*text, is_there);
    return is_there;
}

static bool read_minus(struct bytes *text)
{
    return !skip(text, '+') && skip(text, '-');
}

static struct bytes read_digits(struct bytes *text)
{
    struct bytes digits = {text->data, 0};
    while (digits.size < text->size && isdigit((unsigned char)digits.data[digits.size]))
        digits.size++;
    *text = bytes_after(*text, digits.size);
    return digits;
}

static void append_digit(struct decimal *number, int digit)
{
    if (digit || number->count)
        number->digits[number->count++] = (signed char)digit;
    else
        number->exponent--;
}

static bool read_exponent(struct bytes *text, int64_t *ret)
{
    bool is_negative = read_minus(text);
    struct bytes digits = read_digits(text);
    int64_t value = 0;
    for (size_t i = 0; i < digits.size && value <= MAX_EXPONENT; i++)
        value = value * 10 + (digits.data[i] - '0');
    *ret = is_negative ? -value : value;
    return digits.size && value <= MAX_EXPONENT;
}

static bool parse(struct bytes text, struct decimal *ret)
{
    if (text.size > DECIMAL_MAX_BYTES)
        return false;
    ret->is_negative = read_minus(&text);
    struct bytes whole = read_digits(&text);
    struct bytes fraction = skip(&text, '.') ? read_digits(&text) : bytes_of("");
    int64_t exponent = 0;
    if ((skip(&text, 'e') || skip(&text, 'E')) && !read_exponent(&text, &exponent))
        return false;
    ret->exponent = exponent + (int64_t)whole.size;
    ret->count = 0;
    for (size_t i = 0; i < whole.size; i++)
        append_digit(ret, whole.data[i] - '0');
    for (size_t i = 0; i < fraction.size; i++)
        append_digit(ret, fraction.data[i] - '0');
    if (!ret->count)
        ret->exponent = INT32_MIN; /* Zero is smaller than any other number. */
    return (whole.size || fraction.size) && !text.size;
}

/* Returns the digit that counts 10 to the `power`. */
static int digit_at(const struct decimal *number, int64_t power)
{
    int64_t index = number->exponent - 1 - power;
    return index >= 0 && index < (int64_t)number->count ? number->digits[index] : 0;
}

/* Gives the size of the difference. Digits that are too far below the larger number to matter are
 * left out, so that 1e999999999 - 1 takes no longer than its text is long. */
static void subtract(const struct decimal *a, const struct decimal *b, struct decimal *ret)
{
    int64_t top = MAX(a->exponent, b->exponent);
    int64_t bottom = top - (int64_t)(a->count + b->count + PRECISION), first = top;
    while (first > bottom && digit_at(a, first) == digit_at(b, first))
        first--;
    bool is_a_larger = digit_at(a, first) >= digit_at(b, first);
    const struct decimal *larger = is_a_larger ? a : b, *smaller = is_a_larger ? b : a;

    int sign = a->is_negative == b->is_negative ? -1 : 1, carry = 0;
    for (int64_t power = bottom; power <= top; power++) {
        int sum = digit_at(larger, power) + sign * digit_at(smaller, power) + carry;
        carry = sum < 0 ? -1 : sum / 10;
        ret->digits[top - power] = (signed char)(sum - 10 * carry);
    }
    ret->exponent = top + 1;
    ret->count = 0;
    for (int64_t i = 0; i <= top - bottom; i++)
        append_digit(ret, ret->digits[i]);
}

/* Returns the number's size divided by 10 to the `power`, within the range of a long double. */
static long double scaled(const struct decimal *number, int64_t power)
{
    size_t count = MIN(number->count, PRECISION);
    long double value = 0, factor = 1, square = 10;
    for (size_t i = 0; i < count; i++)
        value = value * 10 + number->digits[i];
    int64_t shift = number->exponent - (int64_t)count - power;
    for (int64_t left = MIN(MAX(shift, -shift), MAX_SHIFT); left; left /= 2) {
        factor *= left % 2 ? square : 1;
        square *= square;
    }
    return shift < 0 ? value / factor : value * factor;
}

bool decimals_are_close(struct bytes expected, struct bytes got, double tolerance)
{
    struct decimal wanted, printed, difference;
    if (!parse(expected, &wanted) || !parse(got, &printed))
        return false;
    subtract(&wanted, &printed, &difference);
    long double allowed = tolerance * rounding_allowance;
    /* Below 1 the absolute error is the laxer of the two, and from there on the relative one. */
    if (wanted.exponent <= 0)
        return scaled(&difference, 0) <= allowed;
    return scaled(&difference, wanted.exponent) <= allowed * scaled(&wanted, wanted.exponent);
}
