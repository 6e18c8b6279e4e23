/* A list of values. Zero-initialised is empty. */
#pragma once

#include "analysis/rules/scan.h"

struct words {
    struct value *items;
    size_t count;
};

void words_add(struct words *words, struct value word);
/* Adds each item of a list, with the list's marks on those that are not wholly known. */
void words_add_list(struct scan *scan, struct words *words, struct value list);
void words_free(struct words *words);
#define auto_words __attribute__((cleanup(words_free)))

/* All but the first `count`, borrowed. */
static inline struct words words_after(struct words words, size_t count)
{
    if (count >= words.count)
        return (struct words){0};
    return (struct words){words.items + count, words.count - count};
}

struct value words_join(struct scan *scan, struct words words, const char *separator);
/* As printf() would. */
struct value words_format(struct scan *scan, struct value format, struct words operands);
