/* The state that the files of the generic reader share. It reads the text directly, with no tokens,
 * since a string may have code in it and a here document lies past the end of its line. */
#pragma once

#include "analysis/rules/scan.h"

struct generic_reader {
    struct scan *scan;
    const struct language *language;
    struct bytes rest;
    const char *heredoc_end; /* The code resumes here after the current line, unless it is NULL. */
    bool follows_operand;    /* So a slash divides, and starts no regular expression. */
    struct names variables;
    const char *counted; /* `line` is the number of the line that this is in. */
    int line;
    const char *source; /* The start of all the text. */

    const struct library_function *library; /* This is NULL for a language that has none. */
    bool is_ruby, is_go;
    bool handles_errors;           /* Somewhere, the source catches an error or checks for one. */
    struct names tested;           /* The texts whose prefix the code has checked. */
    struct binding *last_variable; /* The variable that was named last, or NULL. */
    struct value yielded;          /* What a block or a callback that starts here is given. */
    unsigned option_taints;        /* Those of the options that the current list left out. */
    int endless_loops;
};

struct generic_call {
    const char *path;
    struct value receiver;
    struct words arguments;
    unsigned taints;   /* Those of the arguments and options together. */
    struct bytes text; /* The source of the arguments. */
};

static inline void skip(struct generic_reader *reader, size_t size)
{
    reader->rest = bytes_after(reader->rest, size < reader->rest.size ? size : reader->rest.size);
}

static inline bool take(struct generic_reader *reader, const char *text)
{
    bool found = bytes_start_with(reader->rest, text);
    skip(reader, found ? strlen(text) : 0);
    return found;
}

static inline bool is_at_one_of(const struct generic_reader *reader, const char *characters)
{
    return reader->rest.size && strchr(characters, *reader->rest.data);
}

/* literals.c */
/* Skips white space and comments. Returns whether it passed the end of a line. */
bool generic_skip_space(struct generic_reader *reader);
/* Takes the name or number at the start. The result is empty if there is none. */
struct bytes generic_take_name(struct generic_reader *reader);
/* Reads a string, or another literal that may have quotes in it. Returns false if none is there. */
bool generic_read_literal(struct generic_reader *reader, struct value *ret);

/* library.c. The first two return NULL for what they do not know. */
const struct library_function *generic_library(const struct language *language);
const struct library_function *generic_find(const struct generic_reader *reader, const char *path);
/* Notes what the call does, and returns its result. */
struct value generic_apply(struct generic_reader *reader, const struct library_function *function,
                           const struct generic_call *call);

/* generic.c */
void generic_set_line(struct generic_reader *reader, const char *start);
struct value generic_read_variable(struct scan *scan, const char *name);
/* Judges code in the reader's own language. */
void generic_evaluate(struct generic_reader *reader, struct value code);
/* Reads up to and including the bracket that closes one which was just taken. */
struct value generic_read_brackets(struct generic_reader *reader);
struct value generic_variable(struct generic_reader *reader, struct bytes name);
/* Judges a line of shell or a list of words, whose code starts at `start`. Returns its output. */
struct value generic_run(struct generic_reader *reader, const char *start, struct value command);
