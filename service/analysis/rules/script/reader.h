/* What the parts of the script reader share. */
#pragma once

#include "analysis/rules/calls.h"
#include "analysis/rules/script/lexer.h"
#include "analysis/rules/words.h"

struct function {
    const struct token *parameters; /* their opening bracket, or the only one */
    const struct token *body;
    bool active;
    unsigned branches; /* the reader's count when it was entered */
    struct pace pace;  /* and the scan's */
    struct value result;
};

struct operand {
    struct value value;
    const char *name; /* qualified, as in `struct call`; or NULL */
    struct value receiver;
    struct function *function;
};

struct reader {
    struct scan *scan;
    enum syntax language;
    const struct token *at;
    const struct token *end; /* of the innermost brackets; `at` never passes it */
    const struct token *last;
    struct names variables;
    struct binding *declaring; /* whose initial value is being read, or NULL */
    unsigned branches;         /* conditions met so far */
    struct value returned;     /* by the current function so far; its text is NULL until then */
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

/* What follows a token, or the bracketed tokens that it opens. */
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
/* In braces. With a `call`, its members become keyword arguments. */
struct value read_object(struct reader *reader, struct call *call);

/* functions.c */
bool starts_function(const struct reader *reader);
/* Reads the function at `at`, whose parameters all have this value. */
struct operand read_function(struct reader *reader, struct value parameter);
/* Declares the functions that are defined anywhere, since a call may come first. */
void hoist_functions(struct reader *reader);
/* At the bracket that opens the arguments. */
struct operand read_call(struct reader *reader, struct operand callee);

/* statements.c. It consumes at least one token. Returns the value of an expression statement. */
struct operand read_statement(struct reader *reader);
/* In any brackets. Returns the last value. */
struct operand read_block(struct reader *reader);

/* library.c. False if the call is not one whose result can be worked out. `variables` has, for
 * each argument that is one, the variable. */
bool fold_call(struct reader *reader, const struct call *call, struct binding *const *variables,
               struct operand *ret);
