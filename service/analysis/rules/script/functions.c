/* Functions and calls. A function is read where it is defined, and again where it is called with
 * anything that is known. */
#include "analysis/rules/script/reader.h"
#include "base/cleanup.h"

/* The C library or the compiler calls these, and a program's own definition replaces theirs. */
static const char called_by_c_library[] =
    "main _* malloc calloc realloc free puts putchar fputc fputs fwrite mem* strlen strcpy";
static const char keywords[] = "if for while switch catch with return sizeof function";
/* A loop that calls one of these can end or wait, so it is not a fork bomb. */
static const char exits_and_waits[] =
    "exit _exit wait waitpid sleep usleep pause accept read recv scanf "
    "getchar fgets kill";

const struct token *after_annotation(const struct token *token)
{
    enum { MAX_TOKENS = 16 };
    if (!is_symbol(token, ":") || token[1].kind != TOKEN_NAME)
        return token;
    const struct token *next = token + 1;
    while (next < token + MAX_TOKENS && (next == token + 1 || !next->starts_line) &&
           (next->kind == TOKEN_NAME || is_symbol(next, ". < > | [")))
        next = after(next);
    return next;
}

/* Returns the brace after a function's parameters, or NULL. */
static const struct token *body_after(const struct token *parameters)
{
    if (!is_symbol(parameters, "("))
        return NULL;
    const struct token *next = after_annotation(after(parameters));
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
        *function = (struct function){token + 1, body_after(token + 1), .result = unknown_value(0),
                                      .last = reader->last, .file = reader->scan->file};
        names_declare(&reader->variables, token->text)->body = function;
    }
}

struct operand read_default(struct reader *reader, const struct token *start,
                            const struct token *end)
{
    const struct token *at = reader->at, *outer_end = reader->end;
    reader->at = start;
    reader->end = end;
    struct operand value = read_expression(reader);
    reader->at = at;
    reader->end = outer_end;
    return value;
}

/* What a function is given. */
struct arguments {
    const struct call *call; /* This is NULL if the call is not known. */
    struct value rest;       /* The value of the parameters past those in `call`. */
    unsigned mark;           /* See flow.h. */
};

/* Returns the name or pattern that a parameter declares. It is last in C, and first in JavaScript.
 */
static const struct token *declared_by(const struct reader *reader, const struct token *start,
                                       const struct token *end)
{
    const struct token *found = NULL;
    for (const struct token *token = start; token < end && !is_symbol(token, "= :");
         token = after(token))
        if (token->kind == TOKEN_NAME || (!is_c(reader->syntax) && token->span))
            found = token;
    return found;
}

static void declare_parameter(struct reader *reader, const struct token *start,
                              const struct token *end, struct value value, unsigned mark)
{
    const struct token *target = declared_by(reader, start, end);
    if (!target)
        return;
    const struct token *next = after_annotation(after(target));
    struct operand operand =
        operand_of(is_symbol(start, "...") ? unknown_value(value.taints) : value);
    if (operand.value.type == TYPE_NULL && next < end && is_symbol(next, "="))
        operand = read_default(reader, next + 1, end);
    /* One variable is not the whole environment. */
    operand.value.taints &= ~(is_symbol(target, "{") ? TAINT_ENVIRONMENT : 0);
    declare(reader, target, operand, mark);
    if (target->kind == TOKEN_NAME)
        reader->variables.newest->is_parameter = true;
}

static void declare_parameters(struct reader *reader, const struct token *first,
                               const struct arguments *given)
{
    const struct token *end = first->span ? first + first->span : first + 1;
    const struct token *start = first + (first->span > 0);
    for (size_t position = 0; start < end; position++) {
        const struct token *stop = start;
        for (int angles = 0; stop < end && (angles > 0 || !is_symbol(stop, ","));
             stop = after(stop))
            angles += is_symbol(stop, "<") - is_symbol(stop, ">");
        bool is_given = given->call && position < given->call->count;
        declare_parameter(reader, start, stop < end ? stop : end,
                          is_given ? given->call->arguments[position].value : given->rest,
                          given->mark);
        start = stop + 1;
    }
}

/* Leaves `at` after the body. */
static struct value run_function(struct reader *reader, struct function *function,
                                 const struct arguments *given)
{
    struct scan *scan = reader->scan;
    const struct binding *scope = reader->variables.newest;
    struct value outer_returned = reader->returned;
    struct binding *outer_declaring = TAKE(reader->declaring);
    struct stretch call = flow_enter(scan, STRETCH_ONCE, IS_TRUE);
    function->active = true;
    declare_parameters(reader, function->parameters, given);
    function->branches = reader->branches;
    function->loop_counts = scan->loop_counts;
    reader->returned = (struct value){0};
    reader->at = function->body;
    if (is_symbol(function->body, "{")) {
        read_body(reader);
        scan->flow.unsure_uses += reader->returned.text && !scan->flow.is_stopped;
    } else {
        reader->returned = read_expression(reader).value;
    }
    /* What an async function throws does not stop a caller that does not wait for it. */
    bool may_be_async = function->is_async;
    flow_join(scan, flow_leave(scan, &call,
                               JUMP_RETURN | JUMP_BREAK | JUMP_CONTINUE |
                                   (may_be_async ? JUMP_THROW : 0)));
    struct value result = reader->returned.text ? reader->returned : unknown_value(0);
    function->active = false;
    reader->returned = outer_returned;
    reader->declaring = outer_declaring;
    names_unwind(&reader->variables, scope);
    return result;
}

/* Whether every call of a function is one that the reader follows. `is_variable` says that it was
 * declared as one, and `is_method` that it has no keyword. */
static bool has_only_plain_calls(const struct reader *reader, const char *name, bool is_variable,
                                 bool is_method)
{
    const struct scan *scan = reader->scan;
    if (!name || !is_close(reader) || scan->shares_functions)
        return false;
    struct mentions mentions = mentions_of(reader, name);
    if (mentions.values > is_variable || mentions.definitions > !is_variable)
        return false;
    if (is_c(reader->syntax))
        return !matches_one_of(name, called_by_c_library) &&
               !(scan->report->files && scan->report->files->any_may_run);
    if (strcmp(name, "constructor") == 0)
        return !mentions_of(reader, "extends").values && mentions_of(reader, "class").values == 1;
    return !is_method || mentions.calls > 1;
}

/* Reads a function's body where it stands, for whatever calls of it are not followed. */
static struct value read_definition(struct reader *reader, struct function *function,
                                    struct value parameter, bool is_called)
{
    unsigned mark = unsure_uses(reader) - reader->is_given_unsure;
    reader->is_given_unsure = false;
    struct stretch body =
        flow_enter(reader->scan, STRETCH_DEFERRED, is_called ? UNDECIDED : IS_FALSE);
    struct value result =
        run_function(reader, function, &(struct arguments){NULL, parameter, mark});
    (void)flow_leave(reader->scan, &body, ~0U);
    return result;
}

static struct value read_main(struct reader *reader, struct function *function)
{
    struct call call = {reader->syntax};
    if (function->parameters->span > 2) {
        struct value list = program_arguments(reader->scan, ITEM "./main");
        call_add_argument(
            &call, (struct argument){NULL, member_of(reader, operand_of(list), "length").value});
        call_add_argument(&call, (struct argument){NULL, list});
    }
    return run_function(reader, function,
                        &(struct arguments){&call, unknown_value(0), unsure_uses(reader)});
}

/* Steps to the body of the function at `at`. Returns NULL if it has none. */
static struct function *find_function(struct reader *reader, const char **ret_name)
{
    const struct token *token = reader->at;
    while (is_word(token, "async function"))
        token++;
    struct function *function = NULL;
    if (is_named_definition(token)) {
        *ret_name = token->text;
        const struct binding *hoisted = names_find(&reader->variables, token++->text);
        function = hoisted ? hoisted->body : NULL;
    }
    if (!function || function->parameters != token)
        function = scan_allocate(reader->scan, sizeof *function);
    function->parameters = token;
    function->body = body_after(token) ? body_after(token) : after(after(token));
    function->last = reader->last;
    function->is_async = is_word(reader->at, "async");
    function->file = reader->scan->file;
    if (function->body <= reader->end)
        return function;
    reader->at = reader->end;
    return NULL;
}

struct operand read_function(struct reader *reader, struct value parameter)
{
    struct scan *scan = reader->scan;
    const char *variable = TAKE(reader->unread_name), *name = NULL;
    bool has_keyword = is_word(reader->at, "function") || is_word(reader->at + 1, "function");
    bool is_expression = has_keyword && reader->at != reader->statement;
    struct function *function = find_function(reader, &name);
    if (!function)
        return operand_of(unknown_value(0));
    is_expression |= has_keyword && is_symbol(after(function->body), ") ] , .");
    bool is_followed =
        variable ? !name && has_only_plain_calls(reader, variable, true, false)
                 : !is_expression && has_only_plain_calls(reader, name, false, !has_keyword);
    const char *directory = scan->directory;
    unsigned within = scan->within;
    if (is_followed && mentions_of(reader, variable ? variable : name).calls == !variable)
        scan->within |= WITHIN_UNCALLED;
    function->result = name && is_c(reader->syntax) && strcmp(name, "main") == 0
                           ? read_main(reader, function)
                           : read_definition(reader, function, parameter, !is_followed);
    function->is_widened = !is_followed;
    scan->within = within;
    scan->directory = directory;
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
                                  const struct call *call, unsigned mark)
{
    struct scan *scan = reader->scan;
    if (function->active && function->branches == reader->branches)
        scan_end_unbounded_loop(scan, function->loop_counts);
    bool is_needed = is_close(reader) && !scan->flow.is_stopped;
    if (function->active || !(is_needed || is_worth_following(call)) || !scan_may_repeat(scan)) {
        /* A function that is not followed may wait. */
        scan->loop_counts.exits_and_waits += !function->active;
        scan->flow.unsure_uses++;
        if (!function->is_widened)
            flow_doubt(scan);
        return function->result.text ? function->result : unknown_value(0);
    }
    struct reader outer = *reader;
    const char *file = scan->file;
    scan->file = function->file;
    reader->end = reader->last = function->last;
    bool is_whole = is_close(reader) && call->count < MAX_ARGUMENTS - 1;
    struct value result =
        run_function(reader, function,
                     &(struct arguments){call, {HOLE, 0, is_whole ? TYPE_NULL : TYPE_TEXT}, mark});
    scan->file = file;
    reader->at = outer.at;
    reader->end = outer.end;
    reader->last = outer.last;
    return result;
}

/* Follows the calls that end the program, or may. */
static void follow_jumps(struct reader *reader, const struct call *call, unsigned mark)
{
    if (is_one_of(call->name,
                  is_c(reader->syntax) ? "exit _exit _Exit abort" : "process.exit process.abort"))
        flow_jump(reader->scan, JUMP_EXIT);
    else if (call->count && is_one_of(call->name, "assert assert.ok") &&
             !mentions_of(reader, "NDEBUG").values &&
             flow_decide(reader->scan, mark, truth_of_value(reader, call->arguments[0].value)) ==
                 IS_FALSE)
        flow_jump(reader->scan, JUMP_THROW);
}

static struct operand judge(struct reader *reader, struct operand callee, const struct call *call,
                            struct binding *const *variables, int line, unsigned mark)
{
    struct operand result = operand_of(unknown_value(0));
    if (callee.function)
        return operand_of(call_function(reader, callee.function, call, mark));
    scan_set_line(reader->scan, line);
    if (is_close(reader))
        follow_jumps(reader, call, mark);
    if ((is_close(reader) && decide_call(reader, call, &result.value)) ||
        fold_call(reader, call, variables, mark, &result))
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

/* A callback is given each item of a list, or else what its call returns. Returns what the call
 * gives, which some() and every() take from the callback. */
static struct value read_callback(struct reader *reader, const struct call *call,
                                  struct value result, unsigned mark)
{
    struct scan *scan = reader->scan;
    const struct token *start = reader->at;
    const char *items = call->receiver.text, *item, *name;
    if (!is_list(items) || !matches_one_of(call->name, "*.forEach *.map *.some *.every")) {
        unsigned within = scan->within;
        if (is_close(reader) && matches_one_of(call->name, "*.throws *.rejects expect"))
            scan->within |= WITHIN_PROBE;
        reader->is_given_unsure = mark != unsure_uses(reader);
        (void)read_function(reader, result);
        scan->within = within;
        return result;
    }
    enum truth some = IS_FALSE, every = IS_TRUE;
    while (scan_next_item(scan, &items, &item) && (reader->at == start || scan_may_repeat(scan))) {
        reader->at = start;
        struct function *function = find_function(reader, &name);
        if (!function)
            break;
        bool is_one = mark == unsure_uses(reader) && !is_unknown(item) &&
                      !bytes_end_with(bytes_of(item), "*");
        struct call given = {reader->syntax, .count = 1,
                             .arguments = {{NULL, {item, call->receiver.taints}}}};
        struct stretch round =
            flow_enter(scan, is_one ? STRETCH_ONCE : STRETCH_REPEATED, UNDECIDED);
        enum truth truth = truth_of_value(
            reader,
            run_function(reader, function,
                         &(struct arguments){&given, unknown_value(call->receiver.taints), mark}));
        (void)flow_leave(scan, &round, ~0U);
        some = truth_or(some, truth);
        every = truth_and(every, truth);
    }
    if (!is_close(reader) || *items || !matches_one_of(call->name, "*.some *.every"))
        return result;
    return value_of_truth(matches_one_of(call->name, "*.some") ? some : every);
}

/* Follows data from the network into a callback that is given by name, as in then(eval). */
static void call_named_callback(struct reader *reader, struct operand callback, unsigned taints,
                                int line)
{
    bool runs_code =
        callback.name && matches_one_of(callback.name, "eval Function vm.* child_process.*");
    if (!(taints & TAINTS_OF_NETWORK) || !(callback.function || runs_code))
        return;
    struct call call = {reader->syntax,
                        runs_code ? callback.name : "?",
                        unknown_value(0),
                        1,
                        {{NULL, unknown_value(taints & TAINTS_OF_NETWORK)}}};
    struct stretch later = flow_enter(reader->scan, STRETCH_DEFERRED, UNDECIDED);
    (void)judge(reader, callback, &call, (struct binding *[MAX_ARGUMENTS]){0}, line,
                unsure_uses(reader) - 1);
    (void)flow_leave(reader->scan, &later, ~0U);
}

/* Arguments for which the call has no room go to `rest`. */
static struct operand read_argument(struct reader *reader, struct call *call,
                                    struct binding **variables, struct words *rest, bool is_library)
{
    const struct token *token = reader->at;
    reader->scan->flow.unsure_uses += is_symbol(token, "...");
    if (is_symbol(token, "{") && reader->syntax == SYNTAX_JAVASCRIPT && is_library) {
        return operand_of(read_object(reader, call));
    }
    struct argument argument = {0};
    if (reader->syntax == SYNTAX_PYTHON && token->kind == TOKEN_NAME && is_symbol(token + 1, "=")) {
        argument.keyword = token->text;
        reader->at += 2;
    } else if (token->kind == TOKEN_NAME && call->count < MAX_ARGUMENTS) {
        variables[call->count] = names_find(&reader->variables, token->text);
    }
    struct operand operand = read_expression(reader);
    argument.value = operand.value;
    while (has_more(reader) && !is_symbol(reader->at, ","))
        argument.value = unknown_value(argument.value.taints | read_statement(reader).value.taints);
    if (call->count < MAX_ARGUMENTS - 1)
        call_add_argument(call, argument);
    else
        words_add(rest, argument.value);
    return operand;
}

/* Reflect.apply(FUNCTION, THIS, [ARGUMENT…]) is a call whose arguments are in the list. */
static struct operand read_applied(struct reader *reader, unsigned mark)
{
    const struct token *outer_end = enter_brackets(reader);
    struct operand callee = read_expression(reader), result = operand_of(unknown_value(0));
    if (take_symbol(reader, ","))
        (void)read_expression(reader);
    if (take_symbol(reader, ",") && is_at_symbol(reader, "["))
        result = read_call(reader, callee, mark);
    while (has_more(reader))
        result.value.taints |= read_statement(reader).value.taints;
    leave_brackets(reader, outer_end);
    return result;
}

struct operand read_call(struct reader *reader, struct operand callee, unsigned mark)
{
    if (callee.name && strcmp(callee.name, "Reflect.apply") == 0 && scan_enter(reader->scan)) {
        struct operand result = read_applied(reader, mark);
        scan_leave(reader->scan);
        return result;
    }
    if (callee.name && strcmp(callee.name, "util.promisify") == 0)
        return read_block(reader);
    struct call call = {reader->syntax, callee.name ? callee.name : "?", callee.receiver};
    struct binding *variables[MAX_ARGUMENTS] = {0};
    int line = reader->at->line;
    const struct token *outer_end = enter_brackets(reader);
    const struct token *first = reader->at;
    auto_words struct words rest = {0};
    struct operand callback = operand_of(unknown_value(0));
    while (has_more(reader) && !starts_function(reader)) {
        if (take_symbol(reader, ","))
            continue;
        bool is_handler = call.count && bytes_end_with(bytes_of(call.name), ".then");
        struct operand given = read_argument(reader, &call, variables, &rest, !callee.function);
        callback = is_handler ? callback : given; /* The second of then() gets only errors. */
    }
    if (rest.count)
        call_add_argument(&call, (struct argument){NULL, words_join(reader->scan, rest, ITEM)});
    reader->names_input = is_word(first, "cin") || is_word(reader->end - 1, "stdin");
    /* The arguments from a callback on are not among those of the call. */
    reader->scan->flow.unsure_uses += callee.function && reader->at < reader->end;
    bool was_stopped = reader->scan->flow.is_stopped;
    unsigned handed_before = reader->handed_on;
    reader->handed_on = 0;
    struct operand result = judge(reader, callee, &call, variables, line, mark);
    if (reader->syntax == SYNTAX_JAVASCRIPT) {
        if (!callee.name && !callee.function)
            handed_before |= call_taints(&call) & TAINTS_OF_NETWORK;
        result.value.taints |= has_more(reader) ? reader->handed_on : 0;
        call_named_callback(reader, callback,
                            callee.function ? reader->handed_on : result.value.taints, line);
    }
    if (reader->at < reader->end)
        reader->scan->flow.is_stopped = was_stopped;
    /* A callback runs later, when the variable that the call is assigned to has its value. */
    if (reader->declaring && has_more(reader))
        bind_operand(reader->declaring, result);
    while (has_more(reader)) {
        if (starts_function(reader))
            result.value = read_callback(reader, &call, result.value, mark);
        else
            (void)read_statement(reader);
    }
    if (strcmp(call.name, "Promise") == 0)
        result.value.taints |= reader->handed_on;
    reader->handed_on |= handed_before;
    leave_brackets(reader, outer_end);
    return result;
}
