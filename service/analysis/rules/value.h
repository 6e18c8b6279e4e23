/* What is known of a value without running the code: some of its text, and where it came from. */
#pragma once

#include "base/buffer.h"

/* A hole stands for the part of a text that is not known. */
#define HOLE "\x01"
/* This comes before each item of a list, so a text that starts with it is a list. */
#define ITEM "\x02"

#define IDENTIFIER_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum trait {
    /* Taints follow a value wherever it flows. They say that the value: */
    TAINT_REMOTE = 1 << 0,      /* came from another host */
    TAINT_SOCKET = 1 << 1,      /* is a connection, or came from one */
    TAINT_ENVIRONMENT = 1 << 2, /* holds all environment variables */
    TAINT_CREDENTIALS = 1 << 3, /* holds keys, passwords or accounts */
    TAINT_SETTINGS = 1 << 4,    /* holds a whole .env file, whose parts are the program's own */
    TAINT_DECODED = 1 << 5,
    TAINT_FILE = 1 << 6,        /* is an open file, whose path is the text */
    TAINT_INTERPRETER = 1 << 7, /* is a process that runs whatever it is sent */

    /* These classify what a path or an address names. */
    PLACE_OUTSIDE = 1 << 8,      /* Another directory or host than the program's own. */
    PLACE_VITAL = 1 << 9,        /* A tree that a system or a user cannot do without. */
    PLACE_SYSTEM_FILE = 1 << 10, /* A single file of that kind. */
    PLACE_DISK = 1 << 11,
    PLACE_SECRET = 1 << 12,
    PLACE_PRIVATE = 1 << 13,   /* It is not a secret, but is worth stealing. */
    PLACE_AUTOSTART = 1 << 14, /* It grants access, or starts programs later. */
    PLACE_PROFILE = 1 << 15,   /* Each new shell reads it. */
    PLACE_ESCAPE = 1 << 16,    /* It reaches the host or its kernel. */
    PLACE_MINING = 1 << 17,
    PLACE_ALLOWED = 1 << 22, /* The request may reach this host, or this index of packages. */

    PLACE_OWN_HOME = 1 << 26, /* The sandbox's home, which holds only what the program put there. */

    /* These say where in the program something is done. */
    WITHIN_ENDLESS_LOOP = 1 << 18,
    WITHIN_PROFILE = 1 << 19,
    WITHIN_DECODED = 1 << 20,
    WITHIN_GUARD = 1 << 21,     /* A condition, a jump or a mock keeps it from running. */
    WITHIN_UNCALLED = 1 << 23,  /* Nothing calls the function. */
    WITHIN_IDLE_FILE = 1 << 24, /* Nothing runs the file. */
    WITHIN_PROBE = 1 << 25,     /* The code is there to check that it is refused. */
    WITHIN_TRIAL = 1 << 27,     /* It reports whether it was refused, which excuses only a write. */
};

#define TAINTS_SENSITIVE (TAINT_ENVIRONMENT | TAINT_CREDENTIALS | TAINT_SETTINGS)
#define TAINTS_OF_NETWORK (TAINT_REMOTE | TAINT_SOCKET)
/* A value with these may be the caller's own key, if it is sent as a credential. */
#define TAINTS_OF_KEYS (TAINT_CREDENTIALS | TAINT_SETTINGS)

/* Conditions in JavaScript and C depend on the type. Whatever is computed counts as text. */
enum value_type { TYPE_TEXT, TYPE_NUMBER, TYPE_BOOLEAN, TYPE_NULL, TYPE_OBJECT };

struct value {
    const char *text; /* This is never NULL. */
    unsigned taints;
    enum value_type type : 4;
    unsigned object : 28; /* The number of the JavaScript object literal that it is, or 0. */
};

static inline struct value unknown_value(unsigned taints)
{
    return (struct value){HOLE, taints};
}

static inline struct value plain_value(const char *text)
{
    return (struct value){text, 0};
}

static inline bool is_unknown(const char *text)
{
    return strcmp(text, HOLE) == 0;
}

static inline bool has_hole(const char *text)
{
    return strchr(text, *HOLE) != NULL;
}

static inline bool is_list(const char *text)
{
    return *text == *ITEM;
}

/* Takes the first of the space-separated `*words`. Returns false when none is left. */
bool next_word(const char **words, struct bytes *ret);
bool is_one_of(const char *text, const char *words);
/* This is like is_one_of(), but `*` in a pattern matches any text, including slashes. */
bool matches_one_of(const char *text, const char *patterns);

/* A symbol table with nested scopes. It borrows its texts, and is empty when zeroed. */

struct binding {
    const char *name;
    struct value value;
    const char *alias;    /* The qualified name that it stands for, or NULL. */
    struct piece *pieces; /* For a file, what is yet to be joined to `value`: see acts.c. */
    void *body;           /* The body of the function that it names, or NULL. */
    /* See flow_assign(). */
    const struct region *region;
    unsigned assigned_at, declared_at;
    bool is_unsure, is_never_sure;
    bool is_parameter; /* Its declaration does not count among the places that set it. */

    size_t hash;
    struct binding *next_in_bucket, *hidden, *older;
};

struct names {
    struct binding **buckets; /* Only the innermost binding of each name is in one. */
    size_t bucket_count, name_count;
    struct binding *newest;
};

/* Returns the innermost binding, or NULL. */
struct binding *names_find(const struct names *names, const char *name);
/* Adds a binding with an unknown value, which hides any other of that name. */
struct binding *names_declare(struct names *names, const char *name);
/* Returns the innermost binding, and declares one if there is none. */
struct binding *names_obtain(struct names *names, const char *name);
/* Ends a scope: drops what was declared since `newest` had this value. */
void names_unwind(struct names *names, const struct binding *newest);
void names_free(struct names *names);
