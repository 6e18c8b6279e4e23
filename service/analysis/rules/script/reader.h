/* The tokens and the state that the files of the script reader share. */
#pragma once

#include "analysis/rules/calls.h"
#include "analysis/rules/scan.h"

enum token_kind { TOKEN_END, TOKEN_NAME, TOKEN_NUMBER, TOKEN_STRING, TOKEN_SYMBOL };

struct token {
    const char *text; /* For a string, this is its value. */
    int line;
    /* For an opening bracket, this is the distance to its closer, or to the end. */
    unsigned span : 28;
    enum token_kind kind : 3;
    bool starts_line : 1;
};

static inline bool is_c(enum syntax syntax)
{
    return syntax == SYNTAX_C || syntax == SYNTAX_CPP;
}

/* Returns an array that ends with TOKEN_END, which the caller frees. Comments are dropped, a
 * template literal becomes a sum in brackets, a macro becomes an assignment, and A::B becomes B. */
struct token *script_tokenise(struct scan *scan, enum syntax syntax, const char *code);

struct function {
    const struct token *parameters; /* Their opening bracket, or a lone parameter that has none. */
    const struct token *body;
    bool active;
    unsigned branches;              /* The reader's count when the function was entered. */
    struct loop_counts loop_counts; /* The scan's counts at that time. */
    struct value result;
};

struct operand {
    struct value value;
    const char *name; /* The qualified name, as in `struct call`, or NULL. */
    struct value receiver;
    struct function *function;
};

struct reader {
    struct scan *scan;
    enum syntax syntax;
    const struct token *at;
    const struct token *end; /* The end of the innermost brackets, which `at` never passes. */
    const struct token *last;
    struct names variables;
    struct binding *declaring; /* The variable whose initial value is being read, or NULL. */
    unsigned branches;         /* The number of conditions met so far. */
    /* What the current function has returned so far. Its text is NULL before the first return. */
    struct value returned;
};

static inline struct operand operand_of(struct value value)
{
    return (struct operand){value, .receiver = unknown_value(0)};
}

static inline struct operand operand_in(const struct binding *variable)
{
    return (struct operand){variable->value, variable->alias, unknown_value(0), variable->body};
}

static inline bool is_symbol(const struct token *token, const char *symbols)
{
    return token->kind == TOKEN_SYMBOL && is_one_of(token->text, symbols);
}

static inline bool is_word(const struct token *token, const char *words)
{
    return token->kind == TOKEN_NAME && is_one_of(token->text, words);
}

/* Returns the next token. For an opening bracket, that is the token after its closer. */
static inline const struct token *after(const struct token *token)
{
    token += token->span;
    return token + (token->kind != TOKEN_END);
}

static inline bool has_more(struct reader *reader)
{
    return reader->at < reader->end && scan_continues(reader->scan);
}

static inline bool take_symbol(struct reader *reader, const char *symbols)
{
    bool found = reader->at < reader->end && is_symbol(reader->at, symbols);
    reader->at += found;
    return found;
}

/* Steps into the brackets at `at`. Returns what to pass to leave_brackets(). */
static inline const struct token *enter_brackets(struct reader *reader)
{
    const struct token *outer_end = reader->end;
    reader->end = reader->at + reader->at->span;
    reader->at++;
    return outer_end;
}

static inline void leave_brackets(struct reader *reader, const struct token *outer_end)
{
    reader->at = reader->end < outer_end ? reader->end + 1 : outer_end;
    reader->end = outer_end;
}

/* expressions.c. Reading an expression consumes nothing if none starts there. */
struct operand read_expression(struct reader *reader);
struct operand member_of(struct reader *reader, struct operand owner, const char *member);
struct operand module_named(const char *name);
void bind_operand(struct binding *variable, struct operand operand);
/* Reads an object in braces. With a `call`, its members become keyword arguments. */
struct value read_object(struct reader *reader, struct call *call);

/* functions.c */
bool starts_function(const struct reader *reader);
/* Reads the function at `at`, whose parameters all have this value. */
struct operand read_function(struct reader *reader, struct value parameter);
/* Declares the functions that are defined anywhere, since a call may come first. */
void hoist_functions(struct reader *reader);
/* Reads a call, from the bracket that opens its arguments. */
struct operand read_call(struct reader *reader, struct operand callee);

/* statements.c. It consumes at least one token. Returns the value of an expression statement. */
struct operand read_statement(struct reader *reader);
/* Reads the statements in any kind of brackets, and returns the last value. */
struct operand read_block(struct reader *reader);

/* library.c. Returns false if the call's result cannot be worked out. For each argument that is a
 * variable, `variables` holds its binding. */
bool fold_call(struct reader *reader, const struct call *call, struct binding *const *variables,
               struct operand *ret);
