#include "analysis/rules/names.h"

#include <stdlib.h>

#include "base/alloc.h"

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
