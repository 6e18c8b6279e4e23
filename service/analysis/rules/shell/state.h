/* What the parts of the shell reader share. */
#pragma once

#include "analysis/rules/words.h"

/* The value of $0. */
#define OWN_SCRIPT "/workspace/" HOLE ".sh"

struct shell {
    struct scan *scan;
    unsigned hole_marks;
    struct names variables, functions;
    struct value connection; /* the last that was opened on a descriptor of its own */
    unsigned branches;       /* conditions met so far */
    unsigned definitions;    /* of functions, that are being read */
    bool recursed;           /* a function called itself with no condition on the way */
};

/* Reads more code with the same variables. Returns what it prints. */
struct value shell_interpret(struct shell *shell, const char *code, struct value input);

/* Adds the fields that a word, as written, stands for. */
void shell_expand(struct shell *shell, const char *word, struct words *fields);
/* The same as one value, where fields are not split. */
struct value shell_expand_whole(struct shell *shell, const char *word);
struct value shell_expand_document(struct shell *shell, const char *body);

/* Judges one command that is no function. Returns what it prints. */
struct value command_run(struct shell *shell, struct words words, struct value input);
