/* The state that the files of the generic reader share. It reads the text directly, with no tokens,
 * since a string may have code in it and a here document lies past the end of its line. */
#pragma once

#include "analysis/rules/scan.h"
#include "base/cleanup.h"

/* Past these, a value counts as unknown, so that a long table or chain takes linear time. */
enum { MAX_LIST_ITEMS = 256, MAX_PATH_SIZE = 128 };

#define APPENDING_METHODS "append concat push_str"
#define ENVIRONMENTS "ENV $_ENV $_SERVER"

enum { MAX_GUARDS = 8 };

/* A stretch of the source that does not run. */
struct generic_guard {
    const char *start, *end;
    const char *path; /* Unless this is NULL, only acts on this path are kept from running. */
};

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
    bool handles_errors; /* Somewhere, the source catches an error or checks for one. */
    bool follows_conditions;
    struct generic_guard guards[MAX_GUARDS];
    struct binding *last_variable; /* The variable that was named last, or NULL. */
    struct value yielded;          /* What a block or a callback that starts here is given. */
    const char *iterated;          /* The list whose items the next Ruby block is given, or NULL. */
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

/* The alias of a function that the program defines, and the name of what has none. */
extern const char generic_unnamed[];

struct operand {
    struct value value;
    const char *path;         /* Its names with a dot between them, such as "Runtime.getRuntime". */
    struct binding *variable; /* The variable that a method of it would change, or NULL. */
    bool has_new_command;     /* `value` is a command that has yet to be judged. */
};

static inline struct operand operand_of(struct value value)
{
    return (struct operand){value, generic_unnamed};
}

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

/* guards.c */
/* Call this after taking a name, which may start a condition. */
void generic_note_keyword(struct generic_reader *reader, struct bytes keyword);
/* Whether the act that was just read, from `start` on, cannot run. `path` may be NULL. */
bool generic_is_guarded(const struct generic_reader *reader, const char *start, const char *path);

/* library.c. The first two return NULL for what they do not know. */
const struct library_function *generic_library(const struct language *language);
const struct library_function *generic_find(const struct generic_reader *reader, const char *path);
/* Notes what the call does, and returns its result. */
struct value generic_apply(struct generic_reader *reader, const struct library_function *function,
                           const struct generic_call *call);

/* values.c */
struct value generic_variable(struct generic_reader *reader, struct bytes name);
struct value generic_read_variable(struct scan *scan, const char *name);
bool generic_is_serialiser(const char *name);
struct value generic_append(struct scan *scan, struct value left, struct value right);
/* Makes one flat list of words and lists. */
struct value generic_list_of(struct scan *scan, struct words words);
struct value generic_join_flat(struct scan *scan, struct words words, const char *separator);
/* Returns the result of a function that runs no command. `receiver` is unknown if it has none. */
struct value generic_fold_call(struct generic_reader *reader, const char *name,
                               struct value receiver, struct words arguments);
/* Returns false if the path names nothing that reads the program's inputs. */
bool generic_read_input(struct scan *scan, const char *path, struct words arguments,
                        struct value *ret);
/* Returns the list of arguments or the environment that the path names, or else `value`. */
struct value generic_as_arguments(struct scan *scan, const char *path, struct value value);

/* commands.c */
/* Judges a line of shell or a list of words, whose code starts at `start`. Returns its output. */
struct value generic_run(struct generic_reader *reader, const char *start, struct value command);
/* Judges code in the reader's own language. */
void generic_evaluate(struct generic_reader *reader, struct value code);
/* Whether the command is a shell that runs whatever comes to its input. */
bool generic_is_bare_shell(const char *command);
/* Returns the `command_form` of the function at this path, or -1 if it runs no command. */
int generic_command_form_of(const struct language *language, const char *path);
struct value generic_command_of(struct scan *scan, enum command_form form, struct words arguments);

/* lists.c */
/* Reads up to and including the bracket that closes one which was just taken. */
struct value generic_read_brackets(struct generic_reader *reader);
/* Gives new values to the variables that are named before `closing`, on this line. */
void generic_declare_parameters(struct generic_reader *reader, const char *closing,
                                struct value value);
/* Reads what is between commas, through the closing bracket unless the list has no brackets.
 * Returns the taints of the options, which are not among the items. */
unsigned generic_read_items(struct generic_reader *reader, bool has_brackets, struct words *items);
struct value generic_read_list(struct generic_reader *reader);

/* calls.c */
bool generic_is_known_function(const struct generic_reader *reader, const char *path);
/* Returns false if the library has no such function. */
bool generic_call_library(struct generic_reader *reader, const struct generic_call *call,
                          struct operand *operand);
void generic_read_call(struct generic_reader *reader, bool has_brackets, struct operand *operand);

/* operands.c */
bool generic_read_operand(struct generic_reader *reader, struct operand *ret);

/* generic.c */
void generic_set_line(struct generic_reader *reader, const char *start);
bool generic_read_expression(struct generic_reader *reader, struct operand *ret);
