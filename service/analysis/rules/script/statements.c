/* Reads declarations, imports, loops and conditions. Every branch is taken. */
#include "analysis/rules/scan.h"
#include "analysis/rules/script/reader.h"
#include "analysis/rules/script/script.h"
#include "base/cleanup.h"

/* Each bare fork() doubles the processes, so a short loop of them is as bad as an endless one. */
enum { ENDLESS_DOUBLINGS = 16 };

static bool take_word(struct reader *reader, const char *words)
{
    bool found = reader->at < reader->end && is_word(reader->at, words);
    reader->at += found;
    return found;
}

static bool is_at_symbol(const struct reader *reader, const char *symbols)
{
    return reader->at < reader->end && is_symbol(reader->at, symbols);
}

struct operand read_block(struct reader *reader)
{
    const struct token *outer_end = enter_brackets(reader);
    struct operand last = operand_of(unknown_value(0));
    while (has_more(reader))
        last = read_statement(reader);
    leave_brackets(reader, outer_end);
    return last;
}

/* Declares each name in `{a, b: c}`, `{a as c}` or `[a, b]`, as a member of `source`. */
static void destructure(struct reader *reader, const struct token *pattern, struct operand source)
{
    const struct token *end = pattern + pattern->span;
    for (const struct token *token = pattern + 1; token < end; token++) {
        if (token->kind != TOKEN_NAME || !is_symbol(token - 1, "{ [ ,"))
            continue;
        struct operand member = is_symbol(pattern, "{")
                                    ? member_of(reader, source, token->text)
                                    : operand_of(unknown_value(source.value.taints));
        bool is_renamed =
            token + 2 < end && (is_symbol(token + 1, ":") || is_word(token + 1, "as"));
        bind_operand(names_declare(&reader->variables, token[is_renamed ? 2 : 0].text), member);
    }
}

static void declare(struct reader *reader, const struct token *target, struct operand value)
{
    if (target->kind == TOKEN_NAME)
        bind_operand(names_declare(&reader->variables, target->text), value);
    else
        destructure(reader, target, value);
}

static void read_declarations(struct reader *reader)
{
    do {
        if (!has_more(reader))
            return;
        const struct token *target = reader->at;
        reader->at = after(target) < reader->end ? after(target) : reader->end;
        struct binding *variable = names_declare(&reader->variables, target->text);
        reader->declaring = variable;
        if (take_symbol(reader, "="))
            bind_operand(variable, read_expression(reader));
        reader->declaring = NULL;
        if (target->span)
            destructure(reader, target, operand_in(variable));
    } while (take_symbol(reader, ","));
}

static void read_javascript_import(struct reader *reader)
{
    const struct token *first = reader->at;
    while (has_more(reader) && reader->at->kind != TOKEN_STRING && !is_symbol(reader->at, ";"))
        reader->at++;
    if (!has_more(reader) || reader->at->kind != TOKEN_STRING)
        return;
    struct operand module = module_named(reader->at->text);
    for (const struct token *token = first; token < reader->at; token = after(token))
        if (!is_word(token, "as from"))
            declare(reader, token, module);
}

static const char *read_dotted_name(struct reader *reader)
{
    const char *name = "";
    while (has_more(reader) && reader->at->kind == TOKEN_NAME) {
        name = scan_concat(reader->scan, name, reader->at++->text);
        if (!take_symbol(reader, "."))
            break;
        name = scan_concat(reader->scan, name, ".");
    }
    return name;
}

/* Reads what follows "import", or what follows "from" if `has_module` is set. */
static void read_python_import(struct reader *reader, bool has_module)
{
    struct operand module = module_named(has_module ? read_dotted_name(reader) : "");
    if (has_module && !take_word(reader, "import"))
        return;
    do {
        const char *name = read_dotted_name(reader);
        struct operand imported = has_module ? member_of(reader, module, name) : module_named(name);
        if (take_word(reader, "as"))
            name = read_dotted_name(reader);
        bind_operand(names_declare(&reader->variables, name), imported);
    } while (take_symbol(reader, ","));
}

/* Whether a loop's header, in brackets, can never be false. */
static bool is_always_true(const struct token *header)
{
    if (header->span == 2)
        return is_word(header + 1, "true") || strcmp(header[1].text, "1") == 0;
    for (const struct token *token = header + 1; token < header + header->span; token++)
        if (is_symbol(token, ";"))
            return is_symbol(token + 1, ";");
    return false;
}

static bool has_many_rounds(const struct token *header)
{
    for (const struct token *token = header + 1; token < header + header->span; token++)
        if (is_symbol(token, "< <=") && token[1].kind == TOKEN_NUMBER)
            return strtoul(token[1].text, NULL, 0) >= ENDLESS_DOUBLINGS;
    return is_always_true(header);
}

/* Whether a body starts with a fork() whose result is dropped, so that both sides go on. */
static bool forks_blindly(const struct token *body)
{
    body += is_symbol(body, "{");
    return is_word(body, "fork") && is_symbol(body + 1, "(") && is_symbol(after(body + 1), ";");
}

/* Finds NAME in "(const NAME of LIST)" or "(TYPE NAME : LIST)". Returns NULL for any other
 * header. */
static const struct token *find_loop_variable(const struct token *header)
{
    const struct token *end = header + header->span;
    for (const struct token *token = header + 1; after(token) < end; token = after(token)) {
        if (is_symbol(token, "; ="))
            break;
        if (is_word(after(token), "of in") || is_symbol(after(token), ":"))
            return token;
    }
    return NULL;
}

static void read_for_each(struct reader *reader, const struct token *target)
{
    const struct token *outer_end = enter_brackets(reader);
    reader->at = after(target) + 1;
    struct value list = read_expression(reader).value;
    leave_brackets(reader, outer_end);
    const struct token *body = reader->at;
    const char *items = is_list(list.text) ? list.text : HOLE, *item;
    while (body < reader->end && scan_next_item(reader->scan, &items, &item) &&
           (reader->at == body || scan_may_repeat(reader->scan))) {
        reader->at = body;
        declare(reader, target, operand_of((struct value){item, list.taints}));
        (void)read_statement(reader);
    }
}

static void read_loop(struct reader *reader)
{
    const struct token *header = reader->at;
    reader->branches++;
    if (!is_at_symbol(reader, "("))
        return;
    const struct token *variable = is_word(header - 1, "for") ? find_loop_variable(header) : NULL;
    if (variable) {
        read_for_each(reader, variable);
        return;
    }
    struct loop_counts before = reader->scan->loop_counts;
    (void)read_block(reader);
    const struct token *body = reader->at;
    if (has_more(reader))
        (void)read_statement(reader);
    if (forks_blindly(body) && has_many_rounds(header))
        before.exits_and_waits = reader->scan->loop_counts.exits_and_waits;
    else if (!is_always_true(header))
        return;
    scan_end_unbounded_loop(reader->scan, before);
}

static void read_do(struct reader *reader)
{
    struct loop_counts before = reader->scan->loop_counts;
    if (is_at_symbol(reader, "{"))
        (void)read_block(reader);
    if (take_word(reader, "while") && is_at_symbol(reader, "(") && is_always_true(reader->at))
        scan_end_unbounded_loop(reader->scan, before);
}

/* A condition on the names of a directory's entries picks only some of them. */
static void narrow_wildcards(struct reader *reader, const struct token *condition)
{
    const struct token *end = condition + condition->span;
    bool selects = false;
    for (const struct token *token = end; token > condition && scan_continues(reader->scan);
         token--)
        selects |= is_symbol(token, "== === != !==") ||
                   is_word(token, "endsWith startsWith includes test match");
    for (const struct token *token = condition; selects && token < end; token++) {
        struct binding *variable = names_find(&reader->variables, token->text);
        if (variable && bytes_end_with(bytes_of(variable->value.text), "*"))
            variable->value.text = scan_narrow(reader->scan, variable->value.text);
    }
}

static void notice_switches(struct reader *reader, const struct token *condition)
{
    const struct token *end = condition + condition->span;
    for (const struct token *token = condition + 1; token < end; token = after(token)) {
        const struct binding *variable = names_find(&reader->variables, token->text);
        if (variable)
            guard_by_switch(reader->scan, token->text,
                            variable->alias ? variable->alias : variable->value.text);
    }
}

static void read_condition(struct reader *reader)
{
    reader->branches++;
    if (!is_at_symbol(reader, "("))
        return;
    const struct token *condition = reader->at;
    (void)read_block(reader);
    narrow_wildcards(reader, condition);
    notice_switches(reader, condition);
}

static void read_return(struct reader *reader)
{
    reader->scan->loop_counts.exits_and_waits++;
    struct value value = read_expression(reader).value;
    bool is_first = !reader->returned.text;
    reader->returned = is_first ? value : unknown_value(reader->returned.taints | value.taints);
}

static void read_exit(struct reader *reader)
{
    reader->scan->loop_counts.exits_and_waits++;
}

static void read_import(struct reader *reader)
{
    if (reader->syntax == SYNTAX_PYTHON)
        read_python_import(reader, false);
    else
        read_javascript_import(reader);
}

static void read_from(struct reader *reader)
{
    read_python_import(reader, true);
}

#define ONLY(syntax) (1U << (syntax))
#define BUT(syntax) (~ONLY(syntax))

static const struct {
    const char *keywords;
    unsigned languages;
    void (*read)(struct reader *reader);
} statements[] = {
    {"const let var", ONLY(SYNTAX_JAVASCRIPT), read_declarations},
    {"def class", ONLY(SYNTAX_PYTHON), read_declarations},
    {"import", ONLY(SYNTAX_PYTHON) | ONLY(SYNTAX_JAVASCRIPT), read_import},
    {"from", ONLY(SYNTAX_PYTHON), read_from},
    {"for while", BUT(SYNTAX_PYTHON), read_loop},
    {"do", BUT(SYNTAX_PYTHON), read_do},
    {"if switch catch", BUT(SYNTAX_PYTHON), read_condition},
    {"return", ~0U, read_return},
    {"break throw goto", ~0U, read_exit},
};

/* Reads C's TYPE NAME[…] = …, and C++'s TYPE NAME(ARGUMENTS), which counts as a call of TYPE. */
static bool read_typed_declaration(struct reader *reader)
{
    const struct token *type = reader->at, *name = type + 1;
    if (type->kind != TOKEN_NAME || is_word(type, "else case"))
        return false;
    while (is_symbol(name, "* &"))
        name++;
    bool is_followed = is_word(type, "string path ifstream ofstream fstream");
    if (name >= reader->end || name->kind != TOKEN_NAME ||
        !is_symbol(name + 1, is_followed ? "= ; [ ( {" : "= ; [ ("))
        return false;
    struct operand value = module_named(type->text);
    reader->at = name;
    if (starts_function(reader) || (name > type + 1 && is_symbol(name + 1, "(")))
        return true;
    reader->at++;
    if (is_at_symbol(reader, "(") && !is_followed) {
        (void)read_block(reader); /* This is a prototype, or an object of no interest. */
        return true;
    }
    if (is_word(type, "stringstream ostringstream") && is_at_symbol(reader, ";"))
        value.value.text = "";
    while (is_at_symbol(reader, "["))
        (void)read_block(reader);
    if (is_at_symbol(reader, is_followed ? "( {" : "("))
        value = read_call(reader, value);
    else if (take_symbol(reader, "="))
        value = read_expression(reader);
    declare(reader, name, value);
    return true;
}

static struct operand dispatch_statement(struct reader *reader)
{
    const struct token *token = reader->at;
    struct operand nothing = operand_of(unknown_value(0));
    bool is_dynamic_import = is_word(token, "import") && is_symbol(token + 1, "( .");
    for (size_t i = 0; token->kind == TOKEN_NAME && i < COUNT_OF(statements); i++) {
        if (statements[i].languages & ONLY(reader->syntax) && !is_dynamic_import &&
            take_word(reader, statements[i].keywords)) {
            statements[i].read(reader);
            return nothing;
        }
    }
    if (is_symbol(token, "{") && reader->syntax != SYNTAX_PYTHON)
        return read_block(reader);
    if (is_c(reader->syntax) && read_typed_declaration(reader))
        return nothing;
    if (starts_function(reader))
        return read_function(reader, unknown_value(0));
    struct operand value = read_expression(reader);
    /* This is Python's "with X as NAME". */
    if (take_word(reader, "as") && has_more(reader) && reader->at->kind == TOKEN_NAME)
        declare(reader, reader->at++, value);
    return value;
}

struct operand read_statement(struct reader *reader)
{
    const struct token *start = reader->at;
    struct operand value = operand_of(unknown_value(0));
    if (scan_enter(reader->scan)) {
        value = dispatch_statement(reader);
        scan_leave(reader->scan);
    }
    if (reader->at == start)
        reader->at = after(start) < reader->end ? after(start) : reader->end;
    return value;
}

static size_t count_tokens(const struct token *tokens)
{
    size_t count = 0;
    while (tokens[count].kind != TOKEN_END)
        count++;
    return count;
}

size_t script_count_tokens(struct scan *scan, enum syntax syntax, const char *code)
{
    auto_free struct token *tokens = script_tokenise(scan, syntax, code);
    return count_tokens(tokens);
}

void script_read(struct scan *scan, enum syntax syntax, const char *code)
{
    auto_free struct token *tokens = script_tokenise(scan, syntax, code);
    struct reader reader = {scan, syntax, tokens, tokens + count_tokens(tokens)};
    reader.last = reader.end;
    if (syntax != SYNTAX_PYTHON)
        hoist_functions(&reader);
    while (has_more(&reader))
        (void)read_statement(&reader);
    names_free(&reader.variables);
}
