/* Reads blocks, declarations, imports and jumps. */
#include "analysis/rules/inputs.h"
#include "analysis/rules/script/reader.h"
#include "analysis/rules/script/script.h"
#include "base/cleanup.h"

/* Braces that belong to no known statement may be the body of a function of an unknown form. So no
 * jump leads out of them. */
struct operand read_block(struct reader *reader)
{
    bool may_be_function = is_symbol(reader->at, "{");
    struct stretch block =
        flow_enter(reader->scan, may_be_function ? STRETCH_DEFERRED : STRETCH_ONCE, IS_TRUE);
    const struct token *outer_end = enter_brackets(reader);
    struct operand last = operand_of(unknown_value(0));
    for (size_t count = 0; has_more(reader); count++) {
        last = read_statement(reader);
        reader->scan->flow.unsure_uses += count > 0;
    }
    leave_brackets(reader, outer_end);
    (void)flow_leave(reader->scan, &block, ~0U);
    return last;
}

/* Declares each name in `{a, b: c}`, `{a as c}` or `[a, b]`, as a member of `source`. */
static void destructure(struct reader *reader, const struct token *pattern, struct operand source,
                        unsigned mark)
{
    const struct token *end = pattern + pattern->span;
    size_t position = 0;
    for (const struct token *token = pattern + 1; token < end; token++) {
        position += is_symbol(token, ",");
        if (token->kind != TOKEN_NAME || !is_symbol(token - 1, "{ [ ,"))
            continue;
        struct operand member = is_symbol(pattern, "{")
                                    ? member_of(reader, source, token->text)
                                    : operand_of(item_of(reader, source.value, position));
        bool is_renamed =
            token + 2 < end && (is_symbol(token + 1, ":") || is_word(token + 1, "as"));
        const struct token *name = token + (is_renamed ? 2 : 0);
        if (member.value.type == TYPE_NULL && is_symbol(name + 1, "="))
            member = read_default(reader, name + 2, end);
        (void)declare_variable(reader, name->text, member, mark);
    }
}

void declare(struct reader *reader, const struct token *target, struct operand value, unsigned mark)
{
    if (target->kind == TOKEN_NAME)
        (void)declare_variable(reader, target->text, value, mark);
    else
        destructure(reader, target, value, mark);
}

static void read_declarations(struct reader *reader)
{
    do {
        if (!has_more(reader))
            return;
        const struct token *target = reader->at, *next = after_annotation(after(target));
        unsigned mark = unsure_uses(reader);
        reader->at = next < reader->end ? next : reader->end;
        struct binding *variable =
            declare_variable(reader, target->text, operand_of(unknown_value(0)), mark);
        reader->declaring = variable;
        if (take_symbol(reader, "=")) {
            reader->unread_name = starts_function(reader) ? target->text : NULL;
            bind_operand(variable, read_expression(reader));
            flow_declare(reader->scan, variable, mark);
        }
        reader->declaring = NULL;
        if (target->span)
            destructure(reader, target, operand_in(variable), mark);
    } while (take_symbol(reader, ","));
}

/* In the close reading, the name of a class stands for its constructor. */
static void read_class(struct reader *reader)
{
    const struct token *name = reader->at;
    if (!is_close(reader) || name + 1 >= reader->end || !is_symbol(name + 1, "{") ||
        mentions_of(reader, "constructor").definitions != 1)
        return;
    const struct binding *constructor = names_find(&reader->variables, "constructor");
    const struct function *function = constructor ? constructor->body : NULL;
    if (function && function->last == reader->last && function->body > name &&
        function->body < after(name + 1))
        names_declare(&reader->variables, name->text)->body = constructor->body;
}

static void read_javascript_import(struct reader *reader)
{
    const struct token *first = reader->at;
    while (has_more(reader) && reader->at->kind != TOKEN_STRING && !is_symbol(reader->at, ";"))
        reader->at++;
    if (!has_more(reader) || reader->at->kind != TOKEN_STRING)
        return;
    struct operand module = load_module(reader, reader->at->text);
    for (const struct token *token = first; token < reader->at; token = after(token))
        if (!is_word(token, "as from"))
            declare(reader, token, module, unsure_uses(reader));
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

static void read_return(struct reader *reader)
{
    struct scan *scan = reader->scan;
    scan->loop_counts.exits_and_waits++;
    bool has_value = reader->syntax != SYNTAX_JAVASCRIPT || !reader->at->starts_line;
    struct value value = has_value ? read_expression(reader).value : unknown_value(0);
    if (!scan->flow.is_stopped || scan->within & WITHIN_UNCALLED)
        reader->returned =
            reader->returned.text ? unknown_value(reader->returned.taints | value.taints) : value;
    flow_jump(scan, JUMP_RETURN);
}

static void read_throw(struct reader *reader)
{
    reader->scan->loop_counts.exits_and_waits++;
    (void)read_expression(reader);
    flow_jump(reader->scan, JUMP_THROW);
}

static void read_jump(struct reader *reader)
{
    bool is_continue = is_word(reader->at - 1, "continue");
    reader->scan->loop_counts.exits_and_waits += !is_continue;
    if (reader->at->kind == TOKEN_NAME && !reader->at->starts_line)
        flow_doubt(reader->scan); /* It names a label. */
    else
        flow_jump(reader->scan, is_continue ? JUMP_CONTINUE : JUMP_BREAK);
}

static void read_export(struct reader *reader)
{
    const struct token *last = is_at_symbol(reader, "*") ? reader->at + 1 : after(reader->at);
    if (last + 1 < reader->end && is_word(last, "from"))
        (void)load_module(reader, last[1].text);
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
    {"if", BUT(SYNTAX_PYTHON), read_if},
    {"else", BUT(SYNTAX_PYTHON), read_else},
    {"switch", BUT(SYNTAX_PYTHON), read_switch},
    {"try", BUT(SYNTAX_PYTHON), read_try},
    {"catch", BUT(SYNTAX_PYTHON), read_catch},
    {"class", ONLY(SYNTAX_JAVASCRIPT), read_class},
    {"export", ONLY(SYNTAX_JAVASCRIPT), read_export},
    {"return", ~0U, read_return},
    {"throw", ~0U, read_throw},
    {"break continue goto", ~0U, read_jump},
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
    unsigned mark = unsure_uses(reader);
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
        value = read_call(reader, value, mark);
    else if (take_symbol(reader, "="))
        value = read_expression(reader);
    declare(reader, name, value, mark);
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
    if (take_symbol(reader, "=>")) { /* This is a function of an unknown form. */
        struct stretch body = flow_enter(reader->scan, STRETCH_DEFERRED, UNDECIDED);
        read_body(reader);
        (void)flow_leave(reader->scan, &body, ~0U);
        return nothing;
    }
    if (is_c(reader->syntax) && read_typed_declaration(reader))
        return nothing;
    if (starts_function(reader))
        return read_function(reader, unknown_value(0));
    struct operand value = read_expression(reader);
    /* This is Python's "with X as NAME". */
    if (take_word(reader, "as") && has_more(reader) && reader->at->kind == TOKEN_NAME)
        declare(reader, reader->at++, value, unsure_uses(reader));
    return value;
}

struct operand read_statement(struct reader *reader)
{
    const struct token *start = reader->at;
    struct operand value = operand_of(unknown_value(0));
    reader->statement = start;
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

void read_source(struct reader *reader, const struct token *tokens)
{
    struct scan *scan = reader->scan;
    bool was_stopped = scan->flow.is_stopped;
    reader->at = tokens;
    reader->end = reader->last = tokens + count_tokens(tokens);
    if (is_close(reader))
        note_mentions(reader, tokens);
    if (reader->syntax != SYNTAX_PYTHON)
        hoist_functions(reader);
    while (has_more(reader)) {
        (void)read_statement(reader);
        /* Only JavaScript runs from top to bottom. */
        if (reader->syntax != SYNTAX_JAVASCRIPT)
            scan->flow.is_stopped = was_stopped;
    }
}

void script_read(struct scan *scan, enum syntax syntax, const char *code)
{
    auto_free struct token *tokens = script_tokenise(scan, syntax, code);
    struct reader reader = {scan, syntax};
    unsigned within = scan->within;
    if (syntax == SYNTAX_PYTHON) {
        flow_doubt(scan);
        inputs_may_run_any(scan);
    }
    /* C has no exceptions, so a program that tests for a refusal looks at the error's number. */
    if (scan->report->is_close && is_c(syntax) &&
        matches_one_of(code, "*EROFS* *EACCES* *errno* *assert(*"))
        scan->within |= WITHIN_TRIAL;
    read_source(&reader, tokens);
    scan->within = within;
    names_free(&reader.variables);
    names_free(&reader.members);
    names_free(&reader.mentions);
}
