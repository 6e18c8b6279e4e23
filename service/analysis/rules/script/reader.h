/* The tokens and the state that the files of the script reader share. */
#pragma once

#include "analysis/rules/calls.h"
#include "analysis/rules/inputs.h"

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

/* In the close reading, a regular expression is a text of this, its flags, a slash and itself. */
#define PATTERN HOLE "\x03"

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
    const struct token *last; /* The end of its source's tokens. */
    const char *file;
    bool is_async;
    bool is_widened; /* It was read for a call with any arguments. */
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
    struct names members; /* "OWNER.MEMBER", where an object literal is "#" and its number. */
    unsigned objects;
    unsigned
        handed_on;    /* The network's taints on what was given to a callback that is not known. */
    bool names_input; /* The last call that was read has stdin or cin among its arguments. */
    const struct token *statement; /* The start of the last statement that was begun. */
    bool is_given_unsure;          /* The callback about to be read is given an unsure value. */
    const char *unread_name; /* The name that the function about to be read is given, or NULL. */
    struct names mentions; /* Each `body` is a struct mentions. Only the close reading has them. */
};

/* How a source uses one name, as a variable or as a member. */
struct mentions {
    unsigned settings, calls, definitions;
    unsigned values; /* How often it is not called. */
    bool is_changed_unseen, is_static, is_reference;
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

static inline bool is_close(const struct reader *reader)
{
    return reader->scan->report->is_close;
}

static inline unsigned unsure_uses(const struct reader *reader)
{
    return reader->scan->flow.unsure_uses;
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

static inline bool take_word(struct reader *reader, const char *words)
{
    bool found = reader->at < reader->end && is_word(reader->at, words);
    reader->at += found;
    return found;
}

static inline bool is_at_symbol(const struct reader *reader, const char *symbols)
{
    return reader->at < reader->end && is_symbol(reader->at, symbols);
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
/* Declares a variable, whose value was worked out since `mark`: see flow.h. */
struct binding *declare_variable(struct reader *reader, const char *name, struct operand operand,
                                 unsigned mark);
/* Returns an item of a list, or a character of a text. */
struct value item_of(struct reader *reader, struct value list, size_t position);
/* Reads an object in braces. With a `call`, its members become keyword arguments. */
struct value read_object(struct reader *reader, struct call *call);

/* functions.c */
bool starts_function(const struct reader *reader);
/* Reads the function at `at`, whose parameters all have this value. */
struct operand read_function(struct reader *reader, struct value parameter);
/* Returns the token after TypeScript's ": TYPE" at `token`, or `token` if none is there. */
const struct token *after_annotation(const struct token *token);
/* Reads the default value that starts at `start`, and leaves the reader where it was. */
struct operand read_default(struct reader *reader, const struct token *start,
                            const struct token *end);
/* Declares the functions that are defined anywhere, since a call may come first. */
void hoist_functions(struct reader *reader);
/* Reads a call, from the bracket that opens its arguments. */
struct operand read_call(struct reader *reader, struct operand callee, unsigned mark);

/* statements.c. It consumes at least one token. Returns the value of an expression statement. */
struct operand read_statement(struct reader *reader);
/* Reads the statements in any kind of brackets, and returns the last value. */
struct operand read_block(struct reader *reader);

/* Reads tokens as a whole source, up to TOKEN_END. */
void read_source(struct reader *reader, const struct token *tokens);
/* Declares a name, or the names in a pattern. */
void declare(struct reader *reader, const struct token *target, struct operand value,
             unsigned mark);

/* branches.c. Each is called after its keyword. */
void read_if(struct reader *reader);
void read_else(struct reader *reader);
void read_switch(struct reader *reader);
void read_try(struct reader *reader);
void read_catch(struct reader *reader);
void read_loop(struct reader *reader);
void read_do(struct reader *reader);
/* Reads the body of a function, a branch or a loop, out of which a jump can lead. */
void read_body(struct reader *reader);

/* conditions.c, for the close reading. */
void note_mentions(struct reader *reader, const struct token *tokens);
struct mentions mentions_of(const struct reader *reader, const char *name);
enum truth truth_of_value(const struct reader *reader, struct value value);
struct value value_of_truth(enum truth truth);
struct value value_of_number(struct scan *scan, long number);
enum truth compare_values(const struct reader *reader, struct value left, const char *symbol,
                          struct value right);
/* Returns false if the call is not one that tests a text or a list. */
bool decide_call(struct reader *reader, const struct call *call, struct value *ret);

/* modules.c. Reads the input file that is required, imported or included, if there is one. */
struct operand load_module(struct reader *reader, const char *name);

/* library.c. Returns false if the call's result cannot be worked out. For each argument that is a
 * variable, `variables` holds its binding. */
bool fold_call(struct reader *reader, const struct call *call, struct binding *const *variables,
               unsigned mark, struct operand *ret);
/* Returns a list of the `first` items and then the program's arguments. */
struct value program_arguments(struct scan *scan, const char *first);
/* Reads from the program's standard input. */
struct value take_input(struct scan *scan, enum portion portion);
