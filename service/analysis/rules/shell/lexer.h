/* Splits shell code into words and operators. Any text is accepted. */
#pragma once

#include "analysis/rules/scan.h"

enum shell_token_kind {
    SHELL_END,
    SHELL_WORD,     /* as written, with its quotes */
    SHELL_OPERATOR, /* a new line is ";" */
    SHELL_REDIRECT, /* without its descriptor; a word or a document follows */
    SHELL_DOCUMENT, /* the body of a here-document, in which $ and ` are expanded */
    SHELL_LITERAL_DOCUMENT,
};

struct shell_token {
    enum shell_token_kind kind;
    int line;
    const char *text;
};

/* An array to free(), whose last token is SHELL_END. */
struct shell_token *shell_tokenise(struct scan *scan, const char *code, int first_line);

/* What follows the quotation, or the bracketed text, that opens at `opener`. */
const char *shell_skip_group(const char *opener);
