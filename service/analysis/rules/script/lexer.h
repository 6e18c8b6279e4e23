#pragma once

#include "analysis/rules/scan.h"

enum token_kind { TOKEN_END, TOKEN_NAME, TOKEN_NUMBER, TOKEN_STRING, TOKEN_SYMBOL };

struct token {
    const char *text; /* of a string, its value */
    int line;
    unsigned span : 28; /* from an opening bracket, the distance to its closer or to the end */
    enum token_kind kind : 3;
    bool starts_line : 1;
};

static inline bool is_c(enum syntax language)
{
    return language == SYNTAX_C || language == SYNTAX_CPP;
}

/* An array to free(), whose last token is TOKEN_END. Comments are dropped, a template literal
 * becomes a sum in brackets, a macro becomes an assignment, and A::B becomes B. */
struct token *script_tokenise(struct scan *scan, enum syntax language, const char *code);
