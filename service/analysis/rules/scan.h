/* The state of analysing one source. Each language's reader interprets the code abstractly, and
 * calls acts.h for what the code would do. That records facts, which the table of rules (table.h)
 * turns into findings.
 *
 * Every text that a scan allocates lives until scan_end(). The work is bounded in depth, memory and
 * time, and code that is left unread for that reason is itself a finding. */
#pragma once

#include <stdint.h>

#include "analysis/rules/flow.h"
#include "analysis/rules/table.h"
#include "analysis/rules/value.h"
#include "languages/program.h"

/* A text stops growing once it is past this. Its copy is then a hole, and a finding. */
enum { MAX_TEXT_SIZE = 16 * MIB };

/* Running totals. A loop whose body adds a spawn, but no exit or wait, is a fork bomb. */
struct loop_counts {
    unsigned spawns;
    unsigned exits_and_waits; /* These are ways out of a loop, and waits within it. */
};

enum peer { PEER_NONE, PEER_LOCAL, PEER_REMOTE };

struct scan {
    const struct program *program;
    struct report *report;
    const char *file; /* This is NULL for the request's own code. */

    int line;
    int nesting;           /* How deeply code is embedded in other code. */
    int depth;             /* The depth of the readers' recursion. */
    unsigned within;       /* The WITHIN_ traits that apply here. */
    const char *directory; /* The code's current directory. */
    struct value input;    /* The standard input of the shell code being read. */
    struct loop_counts loop_counts;
    const char *last_spawn;
    enum peer peer;       /* The furthest that any of the code's sockets reaches. */
    struct names written; /* What the code has written to each path. */
    struct flow flow;
    bool shares_functions; /* Code that is not read here may call the source's functions. */

    /* See inputs.h. */
    struct value
        arguments; /* A script's list of arguments. With no text, they are the request's. */
    const char *request_arguments;
    struct names exported;
    size_t input_taken;
    const struct region *input_region;
    bool input_is_unsure;
    int open_files;

    struct allocation *allocations;
    size_t spent;
    unsigned steps, repeats;
    bool exhausted;
};

void scan_begin(struct scan *scan, const struct program *program, const char *file,
                struct report *report);
void scan_end(struct scan *scan);

/* Reads a whole source. */
void scan_source(struct scan *scan, enum syntax syntax, struct bytes source);
/* Reads code that the source runs. Returns what that code prints. */
struct value scan_nested(struct scan *scan, enum syntax syntax, struct value code);

void scan_set_line(struct scan *scan, int line);
void scan_note(struct scan *scan, enum act act, const char *subject, unsigned traits);

/* Call this after the body of a loop whose condition always holds, with the counts from before the
 * body. */
void scan_end_unbounded_loop(struct scan *scan, struct loop_counts before);

/* Whether a loop or function may be read once more, for other values. */
bool scan_may_repeat(struct scan *scan);
/* Counts a step of work. Once memory or time has run out it returns false, and the reader must
 * stop. */
bool scan_continues(struct scan *scan);
/* Goes one level down in a reader's recursion. If it returns true, call scan_leave() afterwards. */
bool scan_enter(struct scan *scan);
void scan_leave(struct scan *scan);

/* Counts memory that a reader allocates itself. Returns false once memory has run out. */
bool scan_spend(struct scan *scan, size_t size);
/* Returns zeroed memory. */
void *scan_allocate(struct scan *scan, size_t size);
/* Copies a text, with a hole for each NUL. Once memory has run out, it returns just a hole. */
const char *scan_text(struct scan *scan, struct bytes text);
const char *scan_concat(struct scan *scan, const char *left, const char *right);
struct value scan_join(struct scan *scan, struct value left, struct value right);
/* Joins like scan_join(), for a text that grows in many steps. Each step copies all that came
 * before, so once that has cost much, the rest of a long text is a hole. */
struct value scan_append(struct scan *scan, struct value left, struct value right);
/* Turns a path that matches all entries of a directory into one that matches only some. */
const char *scan_narrow(struct scan *scan, const char *path);
/* Returns the item of a list at this position, or NULL. */
const char *scan_item_at(struct scan *scan, const char *list, size_t position);
/* Takes the first item of `*list`, or all of it if it is not a list. Returns false when none is
 * left. */
bool scan_next_item(struct scan *scan, const char **list, const char **ret);

/* A list of values, such as a command's arguments. It is empty when zeroed. */

struct words {
    struct value *items;
    size_t count;
};

void words_add(struct words *words, struct value word);
/* Adds each item of a list, with the list's taints on those that are not wholly known. */
void words_add_list(struct scan *scan, struct words *words, struct value list);
void words_free(struct words *words);
#define auto_words __attribute__((cleanup(words_free)))

/* Borrows all words except the first `count`. */
static inline struct words words_after(struct words words, size_t count)
{
    if (count >= words.count)
        return (struct words){0};
    return (struct words){words.items + count, words.count - count};
}

struct value words_join(struct scan *scan, struct words words, const char *separator);
/* Formats the operands as printf() would. */
struct value words_format(struct scan *scan, struct value format, struct words operands);
