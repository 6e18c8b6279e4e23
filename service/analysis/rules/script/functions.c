/* Functions and calls. A function is read where it is defined, and again where it is called with
 * anything that is known. */
#include "analysis/rules/script/reader.h"
#include "base/cleanup.h"

static const char keywords[] = "if for while switch catch with return sizeof function";
/* A loop that calls one of these can end or wait, so it is not a fork bomb. */
static const char exits_and_waits[] =
    "exit _exit wait waitpid sleep usleep pause accept read recv scanf "
    "getchar fgets kill";

/* Returns the brace after a function's parameters, or NULL. */
static const struct token *body_after(const struct token *parameters)
{
    if (!is_symbol(parameters, "("))
        return NULL;
    const struct token *next = after(parameters);
    while (is_word(next, "const noexcept override mutable"))
        next++;
    return is_symbol(next, "{") ? next : NULL;
}

static bool is_named_definition(const struct token *token)
{
    return token->kind == TOKEN_NAME && body_after(token + 1) && !is_word(token, keywords);
}

bool starts_function(const struct reader *reader)
{
    const struct token *token = reader->at;
    if (token >= reader->end || reader->syntax == SYNTAX_PYTHON)
        return false;
    if (is_word(token, "async") && token + 1 < reader->end)
        token++;
    if (is_word(token, "function"))
        return body_after(token + 1) || is_named_definition(token + 1);
    bool can_be_parameters = token->kind == TOKEN_NAME || is_symbol(token, "(");
    return (can_be_parameters && is_symbol(after(token), "=>")) || is_named_definition(token);
}

void hoist_functions(struct reader *reader)
{
    for (const struct token *token = reader->at; token < reader->end; token++) {
        if (!is_named_definition(token) || !scan_continues(reader->scan))
            continue;
        struct function *function = scan_allocate(reader->scan, sizeof *function);
        *function = (struct function){token + 1, body_after(token + 1), .result = unknown_value(0)};
        names_declare(&reader->variables, token->text)->body = function;
    }
}

/* Parameters past those in `call` have the value `rest`. */
static void declare_parameters(struct reader *reader, const struct token *first,
                               const struct call *call, struct value rest)
{
    size_t position = 0;
    const struct token *pattern_end = first;
    for (const struct token *token = first; token <= first + first->span; token++) {
        bool is_member = token < pattern_end;
        if (!is_member && is_symbol(token, "{"))
            pattern_end = token + token->span;
        position += !is_member && is_symbol(token, ",");
        if (token->kind != TOKEN_NAME || !is_symbol(token + 1, ", ) = [ } ] =>"))
            continue;
        struct value value =
            call && position < call->count ? call->arguments[position].value : rest;
        /* One variable is not the whole environment. */
        value.taints &= ~(is_member ? TAINT_ENVIRONMENT : 0);
        names_declare(&reader->variables, token->text)->value = value;
    }
}

/* Leaves `at` after the body. */
static struct value run_function(struct reader *reader, struct function *function,
                                 const struct call *call, struct value rest)
{
    const struct binding *scope = reader->variables.newest;
    struct value outer_returned = reader->returned;
    struct binding *outer_declaring = TAKE(reader->declaring);
    declare_parameters(reader, function->parameters, call, rest);
    function->active = true;
    function->branches = reader->branches;
    function->loop_counts = reader->scan->loop_counts;
    reader->returned = (struct value){0};
    reader->at = function->body;
    if (is_symbol(function->body, "{"))
        (void)read_block(reader);
    else
        reader->returned = read_expression(reader).value;
    struct value result = reader->returned.text ? reader->returned : unknown_value(0);
    function->active = false;
    reader->returned = outer_returned;
    reader->declaring = outer_declaring;
    names_unwind(&reader->variables, scope);
    return result;
}

struct operand read_function(struct reader *reader, struct value parameter)
{
    const struct token *token = reader->at;
    while (is_word(token, "async function"))
        token++;
    struct function *function = NULL;
    if (is_named_definition(token)) {
        const struct binding *hoisted = names_find(&reader->variables, token++->text);
        function = hoisted ? hoisted->body : NULL;
    }
    if (!function || function->parameters != token)
        function = scan_allocate(reader->scan, sizeof *function);
    function->parameters = token;
    function->body = body_after(token) ? body_after(token) : after(after(token));
    if (function->body > reader->end) {
        reader->at = reader->end;
        return operand_of(unknown_value(0));
    }
    const char *directory = reader->scan->directory;
    function->result = run_function(reader, function, NULL, parameter);
    reader->scan->directory = directory;
    struct operand defined = operand_of(unknown_value(0));
    defined.function = function;
    return defined;
}

static bool is_worth_following(const struct call *call)
{
    for (size_t i = 0; i < call->count; i++) {
        struct value value = call->arguments[i].value;
        if (value.taints || value.text[strspn(value.text, "-.0123456789" HOLE ITEM)])
            return true;
    }
    return false;
}

static struct value call_function(struct reader *reader, struct function *function,
                                  const struct call *call)
{
    if (function->active && function->branches == reader->branches)
        scan_end_unbounded_loop(reader->scan, function->loop_counts);
    if (function->active || !is_worth_following(call) || !scan_may_repeat(reader->scan)) {
        /* A function that is not followed may wait. */
        reader->scan->loop_counts.exits_and_waits += !function->active;
        return function->result.text ? function->result : unknown_value(0);
    }
    const struct token *at = reader->at, *end = reader->end;
    reader->end = reader->last;
    struct value result = run_function(reader, function, call, unknown_value(0));
    reader->at = at;
    reader->end = end;
    return result;
}

static struct operand judge(struct reader *reader, struct operand callee, const struct call *call,
                            struct binding *const *variables, int line)
{
    struct operand result;
    if (callee.function)
        return operand_of(call_function(reader, callee.function, call));
    scan_set_line(reader->scan, line);
    if (fold_call(reader, call, variables, &result))
        return result;
    const char *dot = strrchr(call->name, '.');
    reader->scan->loop_counts.exits_and_waits +=
        is_one_of(dot ? dot + 1 : call->name, exits_and_waits);
    result = operand_of(call_judge(reader->scan, call));
    /* A client takes the settings that it needs, and what it later returns holds none of them. */
    if (matches_one_of(call->name, "*Client *Pool"))
        result.value.taints &= ~TAINT_ENVIRONMENT;
    if (*call->name != '?')
        result.name = scan_concat(reader->scan, call->name, "()");
    return result;
}

/* A callback is given each item of a list, or else what its call returns. */
static void read_callback(struct reader *reader, const struct call *call, struct value result)
{
    const struct token *start = reader->at;
    const char *items = call->receiver.text, *item;
    if (!is_list(items) || !matches_one_of(call->name, "*.forEach *.map")) {
        (void)read_function(reader, result);
        return;
    }
    while (scan_next_item(reader->scan, &items, &item) &&
           (reader->at == start || scan_may_repeat(reader->scan))) {
        reader->at = start;
        (void)read_function(reader, (struct value){item, call->receiver.taints});
    }
}

/* Arguments for which the call has no room go to `rest`. */
static void read_argument(struct reader *reader, struct call *call, struct binding **variables,
                          struct words *rest)
{
    const struct token *token = reader->at;
    if (is_symbol(token, "{") && reader->syntax == SYNTAX_JAVASCRIPT) {
        (void)read_object(reader, call);
        return;
    }
    struct argument argument = {0};
    if (reader->syntax == SYNTAX_PYTHON && token->kind == TOKEN_NAME && is_symbol(token + 1, "=")) {
        argument.keyword = token->text;
        reader->at += 2;
    } else if (token->kind == TOKEN_NAME && call->count < MAX_ARGUMENTS) {
        variables[call->count] = names_find(&reader->variables, token->text);
    }
    argument.value = read_expression(reader).value;
    while (has_more(reader) && !is_symbol(reader->at, ","))
        argument.value = unknown_value(argument.value.taints | read_statement(reader).value.taints);
    if (call->count < MAX_ARGUMENTS - 1)
        call_add_argument(call, argument);
    else
        words_add(rest, argument.value);
}

struct operand read_call(struct reader *reader, struct operand callee)
{
    if (callee.name && strcmp(callee.name, "util.promisify") == 0)
        return read_block(reader);
    struct call call = {reader->syntax, callee.name ? callee.name : "?", callee.receiver};
    struct binding *variables[MAX_ARGUMENTS] = {0};
    int line = reader->at->line;
    const struct token *outer_end = enter_brackets(reader);
    auto_words struct words rest = {0};
    while (has_more(reader) && !starts_function(reader))
        if (!take_symbol(reader, ","))
            read_argument(reader, &call, variables, &rest);
    if (rest.count)
        call_add_argument(&call, (struct argument){NULL, words_join(reader->scan, rest, ITEM)});
    struct operand result = judge(reader, callee, &call, variables, line);
    /* A callback runs later, when the variable that the call is assigned to has its value. */
    if (reader->declaring && has_more(reader))
        bind_operand(reader->declaring, result);
    while (has_more(reader)) {
        if (starts_function(reader))
            read_callback(reader, &call, result.value);
        else
            (void)read_statement(reader);
    }
    leave_brackets(reader, outer_end);
    return result;
}
