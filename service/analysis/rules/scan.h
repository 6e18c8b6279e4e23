/* The state of judging one source. Readers of each language turn code into acts (acts.h), acts are
 * noted as facts, and the table of rules (table.h) turns facts into findings.
 *
 * Every text of a scan lives until scan_end(). Work is bounded in depth, memory and time; what is
 * left unread for that reason is itself a finding. */
#pragma once

#include <stdint.h>

#include "analysis/rules/names.h"
#include "analysis/rules/table.h"
#include "runtimes/program.h"

/* A text stops growing once it is past this. Its copy is then a hole, and a finding. */
enum { MAX_TEXT_SIZE = 16 * MIB };

/* How many of each were met so far. */
struct pace {
    unsigned spawns;
    unsigned brakes; /* ways out of a loop, and waits within it */
};

enum peer { PEER_NONE, PEER_LOCAL, PEER_REMOTE };

struct scan {
    const struct program *program;
    struct report *report;
    const char *file; /* NULL for the program's code */

    int line;
    int nesting;           /* of code within code, whose lines are not the source's */
    int depth;             /* of the readers' recursion */
    unsigned within;       /* WITHIN_ traits */
    const char *directory; /* the current one */
    struct value input;    /* of the shell code being read */
    struct pace pace;
    const char *last_spawn;
    enum peer peer;        /* the furthest that any socket reaches */
    struct names written;  /* files by path, with what the code put there */
    struct names screened; /* texts that the code has tested */

    struct allocation *allocations;
    size_t spent;
    unsigned steps, repeats;
    bool exhausted;
};

void scan_begin(struct scan *scan, const struct program *program, const char *file,
                struct report *report);
void scan_end(struct scan *scan);

/* Reads a whole source. */
void scan_source(struct scan *scan, enum syntax language, struct bytes source);
/* Reads code that the source runs. Returns what that code prints. */
struct value scan_nested(struct scan *scan, enum syntax language, struct value code);

void scan_set_line(struct scan *scan, int line);
void scan_note(struct scan *scan, enum act act, const char *subject, unsigned traits);

/* After the body of a loop whose condition always holds, with the pace from before that body. */
void scan_end_unbounded_loop(struct scan *scan, struct pace before);

/* Whether a loop or function may be read once more, for other values. */
bool scan_may_repeat(struct scan *scan);
/* Counts a step of work. False once memory or time has run out: the reader must stop. */
bool scan_continues(struct scan *scan);
/* Goes one level down in a reader's recursion. If true, follow with scan_leave(). */
bool scan_enter(struct scan *scan);
void scan_leave(struct scan *scan);

/* Counts memory that a reader holds by itself. False once it has run out. */
bool scan_spend(struct scan *scan, size_t size);
/* Zeroed memory. */
void *scan_allocate(struct scan *scan, size_t size);
/* A copy in which NUL is a hole. It is all a hole once memory has run out. */
const char *scan_text(struct scan *scan, struct bytes text);
const char *scan_concat(struct scan *scan, const char *left, const char *right);
struct value scan_join(struct scan *scan, struct value left, struct value right);
/* For a path that stands for all entries of a directory: one that stands for only some. */
const char *scan_narrow(struct scan *scan, const char *path);
/* Takes the first item of `*list`, or all of it if it is no list. False when none is left. */
bool scan_next_item(struct scan *scan, const char **list, const char **ret);
