#include "analysis/rules/value.h"

#include <stdlib.h>
#include <sys/auxv.h>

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

/* The readers ask this several times for each token, and most words differ at their start. */
bool is_one_of(const char *text, const char *words)
{
    if (!*text || *text == ' ')
        return false;
    for (const char *word = words; (word = strchr(word, *text)); word++) {
        if (word != words && word[-1] != ' ')
            continue;
        size_t size = 1;
        while (text[size] && text[size] == word[size] && text[size] != ' ')
            size++;
        if (!text[size] && (word[size] == ' ' || !word[size]))
            return true;
    }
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
        if ((*pattern.data == *text || *pattern.data == '*') && matches(text, pattern))
            return true;
    return false;
}

/* The seed differs in each process, so that no source can choose names that share a bucket. */
static size_t hash_of(const char *name)
{
    uint64_t hash = getauxval(AT_SYSINFO_EHDR);
    for (; *name; name++) {
        hash = (hash ^ (unsigned char)*name) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 32;
    }
    return hash;
}

/* Returns the link to the name's binding, or the empty link at the end of its bucket. */
static struct binding **link_to(const struct names *names, const char *name, size_t hash)
{
    struct binding **link = &names->buckets[hash & (names->bucket_count - 1)];
    while (*link && ((*link)->hash != hash || strcmp((*link)->name, name) != 0))
        link = &(*link)->next_in_bucket;
    return link;
}

static void grow(struct names *names)
{
    size_t count = names->bucket_count ? names->bucket_count * 4 : 16;
    struct binding **buckets = (struct binding **)xcalloc(count, sizeof(void *));
    for (size_t i = 0; i < names->bucket_count; i++) {
        for (struct binding *binding; (binding = names->buckets[i]);) {
            names->buckets[i] = binding->next_in_bucket;
            binding->next_in_bucket = buckets[binding->hash & (count - 1)];
            buckets[binding->hash & (count - 1)] = binding;
        }
    }
    free((void *)names->buckets);
    names->buckets = buckets;
    names->bucket_count = count;
}

struct binding *names_find(const struct names *names, const char *name)
{
    return names->name_count ? *link_to(names, name, hash_of(name)) : NULL;
}

struct binding *names_declare(struct names *names, const char *name)
{
    if (names->name_count == names->bucket_count)
        grow(names);
    size_t hash = hash_of(name);
    struct binding **link = link_to(names, name, hash), *binding = NEW(struct binding);
    *binding = (struct binding){
        .name = name,
        .value = unknown_value(0),
        .hash = hash,
        .next_in_bucket = *link ? (*link)->next_in_bucket : NULL,
        .hidden = *link,
        .older = names->newest,
    };
    names->name_count += !*link;
    *link = binding;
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
        struct binding **link = link_to(names, binding->name, binding->hash);
        if (binding->hidden)
            binding->hidden->next_in_bucket = binding->next_in_bucket;
        *link = binding->hidden ? binding->hidden : binding->next_in_bucket;
        names->name_count -= !binding->hidden;
        names->newest = binding->older;
        free(binding);
    }
}

void names_free(struct names *names)
{
    /* The names are borrowed, and may be gone by now. */
    for (struct binding *binding; (binding = names->newest); free(binding))
        names->newest = binding->older;
    free((void *)names->buckets);
    *names = (struct names){0};
}
