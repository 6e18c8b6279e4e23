#include "analysis/rules/words.h"

#include <stdlib.h>

#include "base/alloc.h"

void words_add(struct words *words, struct value word)
{
    bool is_full = (words->count & (words->count - 1)) == 0;
    if (is_full)
        words->items = xrealloc(words->items, words->count * 2 + 1, sizeof word);
    words->items[words->count++] = word;
}

void words_add_list(struct scan *scan, struct words *words, struct value list)
{
    for (const char *item; scan_next_item(scan, &list.text, &item);)
        words_add(words, (struct value){item, list.marks & (has_hole(item) ? ~0U : MARK_DECODED)});
}

void words_free(struct words *words)
{
    free(words->items);
    *words = (struct words){0};
}

struct value words_join(struct scan *scan, struct words words, const char *separator)
{
    auto_buffer struct buffer text = {0};
    unsigned marks = 0;
    for (size_t i = 0; i < words.count; i++) {
        if (text.size <= MAX_TEXT_SIZE)
            buffer_format(&text, "%s%s", i ? separator : "", words.items[i].text);
        marks |= words.items[i].marks;
    }
    return (struct value){scan_text(scan, buffer_bytes(&text)), marks};
}

struct value words_format(struct scan *scan, struct value format, struct words operands)
{
    auto_buffer struct buffer text = {0};
    for (const char *at = format.text; *at && text.size <= MAX_TEXT_SIZE; at++) {
        if (*at != '%' || !at[1] || *++at == '%') {
            buffer_add(&text, at, 1);
            continue;
        }
        at += strspn(at, "-+#.0123456789lhz");
        struct value operand = operands.count ? operands.items[0] : unknown_value(0);
        operands = words_after(operands, 1);
        buffer_add_text(&text, *at == 'c' ? HOLE : operand.text);
        format.marks |= operand.marks;
        if (!*at)
            break;
    }
    return (struct value){scan_text(scan, buffer_bytes(&text)), format.marks};
}
