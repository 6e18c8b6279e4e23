/* Names with their values, in nested scopes. Texts are borrowed. Zero-initialised is empty. */
#pragma once

#include "analysis/rules/value.h"

enum { NAME_BUCKETS = 256 };

struct binding {
    const char *name;
    struct value value;
    const char *alias; /* the qualified name that it stands for, or NULL */
    void *body;        /* of the function that it names, or NULL */
    struct binding *next_in_bucket, *older;
};

struct names {
    struct binding *buckets[NAME_BUCKETS];
    struct binding *newest;
};

/* The innermost binding, or NULL. */
struct binding *names_find(const struct names *names, const char *name);
/* A new binding of an unknown value, which hides any other of that name. */
struct binding *names_declare(struct names *names, const char *name);
/* The innermost binding, declared if there is none. */
struct binding *names_obtain(struct names *names, const char *name);
/* Ends a scope: drops what was declared since `newest` had this value. */
void names_unwind(struct names *names, const struct binding *newest);
void names_free(struct names *names);
