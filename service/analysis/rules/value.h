/* What is known of a value without running the code: some of its text, and where it came from. */
#pragma once

#include "base/buffer.h"

/* Stands in a text for a part that is not known. */
#define HOLE "\x01"
/* Comes before each item of a list, so a text that starts with it is a list. */
#define ITEM "\x02"

#define IDENTIFIER_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum trait {
    /* Marks, which follow a value wherever it flows. */
    MARK_REMOTE = 1 << 0,      /* came from another host */
    MARK_SOCKET = 1 << 1,      /* is a connection, or came from one */
    MARK_ENVIRONMENT = 1 << 2, /* holds all environment variables */
    MARK_CREDENTIALS = 1 << 3, /* holds keys, passwords or accounts */
    MARK_SETTINGS = 1 << 4,    /* holds a whole .env file, whose parts are the program's own */
    MARK_DECODED = 1 << 5,
    MARK_FILE = 1 << 6,        /* is an open file, whose path is the text */
    MARK_INTERPRETER = 1 << 7, /* is a process that runs whatever it is sent */

    /* What a path or an address names. */
    PLACE_OUTSIDE = 1 << 8,      /* is not the program's own: another directory or host */
    PLACE_VITAL = 1 << 9,        /* a tree that a system or a user cannot do without */
    PLACE_SYSTEM_FILE = 1 << 10, /* a single file of that kind */
    PLACE_DISK = 1 << 11,
    PLACE_SECRET = 1 << 12,
    PLACE_PRIVATE = 1 << 13,   /* no secret itself, but worth stealing */
    PLACE_AUTOSTART = 1 << 14, /* grants access, or starts programs later */
    PLACE_PROFILE = 1 << 15,   /* read by each new shell */
    PLACE_ESCAPE = 1 << 16,    /* reaches the host or its kernel */
    PLACE_MINING = 1 << 17,

    /* Where in the program something is done. */
    WITHIN_ENDLESS_LOOP = 1 << 18,
    WITHIN_PROFILE = 1 << 19,
    WITHIN_DECODED = 1 << 20,
    WITHIN_GUARD = 1 << 21, /* see guards.h */
};

#define MARKS_SENSITIVE (MARK_ENVIRONMENT | MARK_CREDENTIALS | MARK_SETTINGS)
/* What may be the caller's own key, if it is sent as a credential. */
#define MARKS_OF_KEYS (MARK_CREDENTIALS | MARK_SETTINGS)

struct value {
    const char *text; /* never NULL */
    unsigned marks;
};

static inline struct value unknown_value(unsigned marks)
{
    return (struct value){HOLE, marks};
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

/* Takes the first of the space-separated `*words`. False when none is left. */
bool next_word(const char **words, struct bytes *ret);
bool is_one_of(const char *text, const char *words);
/* The same for patterns, in which `*` stands for any text, slashes too. */
bool matches_one_of(const char *text, const char *patterns);
/* What follows the last slash. */
const char *base_name(const char *path);
