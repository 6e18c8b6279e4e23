#include "analysis/rules/value.h"

#include <stdlib.h>

#include "base/alloc.h"

bool next_word(const char **words, struct bytes *ret)
{
    const char *end = strchrnul(*words, ' ');
    if (end == *words)
        return false;
    *ret = (struct bytes){*words, (size_t)(end - *words)};
    *words = *end ? end + 1 : end;
    return true;
}

bool is_one_of(const char *text, const char *words)
{
    size_t size = strlen(text);
    if (size == 0 || memchr(text, ' ', size))
        return false;
    for (const char *found = words; (found = strstr(found, text)); found += size)
        if ((found == words || found[-1] == ' ') && (found[size] == ' ' || !found[size]))
            return true;
    return false;
}

static bool matches(const char *text, struct bytes pattern)
{
    const char *retry_text = NULL;
    size_t at = 0, retry_at = 0;
    while (*text) {
        if (at < pattern.size && pattern.data[at] == '*') {
            retry_at = ++at;
            retry_text = text;
        } else if (at < pattern.size && pattern.data[at] == *text) {
            at++;
            text++;
        } else if (retry_text) {
            at = retry_at;
            text = ++retry_text;
        } else {
            return false;
        }
    }
    while (at < pattern.size && pattern.data[at] == '*')
        at++;
    return at == pattern.size;
}

bool matches_one_of(const char *text, const char *patterns)
{
    for (struct bytes pattern; next_word(&patterns, &pattern);)
        if (matches(text, pattern))
            return true;
    return false;
}

static size_t bucket_of(const char *name)
{
    size_t hash = 0;
    while (*name)
        hash = hash * 31 + (unsigned char)*name++;
    return hash % NAME_BUCKETS;
}

struct binding *names_find(const struct names *names, const char *name)
{
    struct binding *binding = names->buckets[bucket_of(name)];
    while (binding && strcmp(binding->name, name) != 0)
        binding = binding->next_in_bucket;
    return binding;
}

struct binding *names_declare(struct names *names, const char *name)
{
    struct binding **bucket = &names->buckets[bucket_of(name)];
    struct binding *binding = NEW(struct binding);
    *binding = (struct binding){
        .name = name,
        .value = unknown_value(0),
        .next_in_bucket = *bucket,
        .older = names->newest,
    };
    *bucket = binding;
    names->newest = binding;
    return binding;
}

struct binding *names_obtain(struct names *names, const char *name)
{
    struct binding *binding = names_find(names, name);
    return binding ? binding : names_declare(names, name);
}

void names_unwind(struct names *names, const struct binding *newest)
{
    while (names->newest != newest) {
        struct binding *binding = names->newest;
        names->buckets[bucket_of(binding->name)] = binding->next_in_bucket;
        names->newest = binding->older;
        free(binding);
    }
}

void names_free(struct names *names)
{
    names_unwind(names, NULL);
}
