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

struct shell {
    struct scan *scan;
    unsigned hole_taints;
    struct names variables, functions;
    struct value connection; /* The last connection that was opened on a descriptor. */
    unsigned branches;       /* The number of conditions met so far. */
    unsigned definitions;    /* How many function definitions are being read. */
    bool recursed;           /* A function called itself unconditionally. */
};

/* Reads more code with the same variables. Returns what it prints. */
struct value shell_interpret(struct shell *shell, const char *code, struct value input);

/* Adds the fields that a word, as written, stands for. */
void shell_expand(struct shell *shell, const char *word, struct words *fields);
/* Expands a word into one value, without splitting it into fields. */
struct value shell_expand_whole(struct shell *shell, const char *word);
struct value shell_expand_document(struct shell *shell, const char *body);

/* Judges one command that is not a shell function, and returns what it prints. */
struct value command_run(struct shell *shell, struct words words, struct value input);
