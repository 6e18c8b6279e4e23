/* The tokens and the state that the files of the shell reader share. */
#pragma once

#include "analysis/rules/scan.h"

enum shell_token_kind {
    SHELL_END,
    SHELL_WORD,     /* The text is as written, with its quotes. */
    SHELL_OPERATOR, /* A line break becomes ";". */
    SHELL_REDIRECT, /* The descriptor is dropped. A word or a here-document follows. */
    SHELL_DOCUMENT, /* A here-document's body, in which $ and ` are expanded. */
    SHELL_LITERAL_DOCUMENT,
};

struct shell_token {
    enum shell_token_kind kind;
    int line;
    const char *text;
};

/* Returns an array that ends with SHELL_END, which the caller frees. */
struct shell_token *shell_tokenise(struct scan *scan, const char *code, int first_line);

/* Returns what follows the quoted or bracketed text that starts at `opener`. */
const char *shell_skip_group(const char *opener);

/* The value of $0. */
#define OWN_SCRIPT "/workspace/" HOLE ".sh"

/* $1, $2 and so on. */
struct parameters {
    struct words words; /* These are borrowed. */
    enum { PARAMETERS_UNASKED, PARAMETERS_UNKNOWN, PARAMETERS_KNOWN } state;
    struct binding sureness;
};

struct shell {
    struct scan *scan;
    unsigned hole_taints;
    struct names variables, functions;
    struct parameters parameters;
    struct words script_arguments;
    struct value input;      /* The standard input of the command whose words are being expanded. */
    struct value connection; /* The last connection that was opened on a descriptor. */
    unsigned branches;       /* The number of conditions met so far. */
    unsigned definitions;    /* How many function definitions are being read. */
    bool recursed;           /* A function called itself unconditionally. */

    /* The rest serves the close reading. */
    enum truth status;   /* Whether the last command succeeded. */
    enum truth returned; /* The same for the current function, once `has_returned` is set. */
    bool has_returned;
    bool exits_on_error; /* This is "set -e". */
    bool is_testing;     /* The words being expanded are a test's, so an unset variable is "". */
    unsigned conditions; /* How many commands whose status is tested are being read. */
    unsigned loops;      /* How many loops are being read. */
    unsigned chains;     /* How many of those are tested only by "&&" or "||". */
    unsigned pipeline_mark, command_mark; /* The count of unsure uses when each of them began. */
    unsigned shifts;                      /* How many were reached. */
    unsigned assignments;                 /* How many have been read. */
    struct region *locals;                /* This ends when the current function returns. */
    /* Each name that stands anywhere without a "$". It has an `alias` if it does so twice. */
    struct names mentions;
};

/* A position in tokenised shell code. */
struct cursor {
    struct shell *shell;
    const struct shell_token *at;
};

static inline bool is_at(const struct cursor *cursor, enum shell_token_kind kind, const char *texts)
{
    return cursor->at->kind == kind && is_one_of(cursor->at->text, texts);
}

static inline bool take(struct cursor *cursor, enum shell_token_kind kind, const char *texts)
{
    bool found = is_at(cursor, kind, texts);
    cursor->at += found;
    return found;
}

/* shell.c. These return what the code prints. */
struct value shell_read_command(struct cursor *cursor, struct value input);
/* Reads commands up to whatever closes the enclosing compound command. */
struct value shell_read_list(struct cursor *cursor, struct value input);
/* Only the start of what several commands print is kept. */
struct value shell_add_output(struct shell *shell, struct value output, struct value printed);
void shell_skip_new_lines(struct cursor *cursor);

/* compounds.c. Each is called after the word that opens its command. */
struct value shell_read_if(struct cursor *cursor, struct value input);
struct value shell_read_case(struct cursor *cursor, struct value input);
struct value shell_read_while(struct cursor *cursor, struct value input);
struct value shell_read_for(struct cursor *cursor, struct value input);

/* conditions.c */
/* Decides the arguments of "test". */
enum truth shell_test(struct words words);
/* Sets the status for "((A))" or "((A OP B))". Returns false for any other arithmetic. */
bool shell_test_numbers(struct shell *shell, const char *command);
/* Reads "[[ … ]]" and sets the status. Returns false, and takes nothing, if it is not that. */
bool shell_read_test(struct cursor *cursor);
/* Whether a text matches a pattern, which is a word as written. */
enum truth shell_matches(struct shell *shell, const char *text, const char *word);

/* variables.c */
void shell_note_mentions(struct shell *shell, const char *code);
bool shell_is_mentioned_twice(const struct shell *shell, const char *name);
/* Returns a variable or a parameter. Its type is TYPE_NULL if it is known to be unset. */
struct value shell_variable(struct shell *shell, const char *name);
/* The value was worked out since `mark`: see flow.h. */
struct binding *shell_set(struct shell *shell, const char *name, struct value value, unsigned mark);
/* Returns NULL if the word is not NAME=VALUE. */
struct binding *shell_assign(struct shell *shell, const char *word);
/* Says that any variable named in this text may have changed. */
void shell_forget(struct shell *shell, const char *text);
const struct parameters *shell_parameters(struct shell *shell);

/* Reads more code with the same variables. Returns what it prints. */
struct value shell_interpret(struct shell *shell, const char *code, struct value input);
/* Does the same for "source", after which the code's functions stay defined. */
struct value shell_include(struct shell *shell, const char *code, struct value input);

/* Adds the fields that a word, as written, stands for. */
void shell_expand(struct shell *shell, const char *word, struct words *fields);
/* Expands a word into one value, without splitting it into fields. */
struct value shell_expand_whole(struct shell *shell, const char *word);
struct value shell_expand_document(struct shell *shell, const char *body);

bool command_is_listed(const char *name);
/* Judges one command that is not a shell function, and returns what it prints. */
struct value command_run(struct shell *shell, struct words words, struct value input);
