#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

enum { LONGEST_COMPARED_NAME = 64 };

struct sequence {
    size_t size;   /* How many bytes belong together, which is at least 1. */
    size_t wanted; /* The size of the whole character, or 0 if none starts here. */
};

/* Follows table 3-7 of the Unicode standard, so overlong forms and surrogates are invalid. */
static struct sequence next_sequence(const unsigned char *at, size_t left)
{
    unsigned lead = at[0];
    if (lead < 0x80)
        return (struct sequence){1, 1};
    if (lead < 0xC2 || lead > 0xF4)
        return (struct sequence){1, 0};
    struct sequence found = {1, lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4};
    unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    while (found.size < MIN(found.wanted, left) && at[found.size] >= low &&
           at[found.size] <= high) {
        found.size++;
        low = 0x80;
        high = 0xBF;
    }
    return found;
}

static size_t valid_size(struct bytes text)
{
    const unsigned char *data = (const unsigned char *)text.data;
    size_t at = 0;
    while (at < text.size) {
        struct sequence next = next_sequence(data + at, text.size - at);
        if (next.size != next.wanted)
            break;
        at += next.size;
    }
    return at;
}

bool utf8_is_valid(struct bytes text)
{
    return valid_size(text) == text.size;
}

void utf8_repair(struct buffer *out, struct bytes text)
{
    while (text.size) {
        size_t valid = valid_size(text);
        buffer_add(out, text.data, valid);
        text = bytes_after(text, valid);
        if (text.size) {
            buffer_add_text(out, "\xEF\xBF\xBD");
            text = bytes_after(text, next_sequence((const void *)text.data, text.size).size);
        }
    }
}

size_t utf8_whole_size(struct bytes text)
{
    for (size_t back = 1; back <= MIN(text.size, 3); back++) {
        struct sequence last = next_sequence((const void *)(text.data + text.size - back), back);
        if (last.size == back && last.wanted > back)
            return text.size - back;
    }
    return text.size;
}

struct bytes utf8_prefix(struct bytes text, size_t size)
{
    if (text.size > size)
        text.size = utf8_whole_size((struct bytes){text.data, size});
    return text;
}

struct bytes utf8_without_bom(struct bytes text)
{
    return bytes_start_with(text, "\xEF\xBB\xBF") ? bytes_after(text, 3) : text;
}

bool parse_integer(const char *text, int64_t *ret)
{
    if (!isdigit((unsigned char)text[text[0] == '-']))
        return false;
    char *end = NULL;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (errno || *end)
        return false;
    *ret = value;
    return true;
}

int name_index(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++)
        if (!strcmp(names[i], name))
            return i;
    return -1;
}

static size_t edit_distance(const char *from, const char *to)
{
    size_t width = strnlen(to, LONGEST_COMPARED_NAME);
    size_t row[LONGEST_COMPARED_NAME + 1];
    for (size_t j = 0; j <= width; j++)
        row[j] = j;
    for (size_t i = 0; i < LONGEST_COMPARED_NAME && from[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            bool differs = tolower((unsigned char)from[i]) != tolower((unsigned char)to[j - 1]);
            size_t best = MIN(diagonal + differs, MIN(row[j], row[j - 1]) + 1);
            diagonal = row[j];
            row[j] = best;
        }
    }
    return row[width];
}

const char *nearest_name(const char *const *names, const char *name)
{
    const char *nearest = NULL;
    size_t min = SIZE_MAX;
    for (; *names; names++) {
        /* A name that only lacks its unit, such as "timeout", counts as one edit away. */
        bool abbreviates = strlen(name) >= 3 && bytes_start_with(bytes_of(*names), name);
        size_t distance = abbreviates ? 1 : edit_distance(name, *names);
        if (distance < min) {
            min = distance;
            nearest = *names;
        }
    }
    return nearest;
}

void add_name_list(struct buffer *out, const char *const *names)
{
    for (size_t i = 0; names[i]; i++)
        buffer_format(out, "%s%s", !i ? "" : names[i + 1] ? ", " : " or ", names[i]);
}
