/* Reads expressions, and works out as much of their values as is constant. */
#include "analysis/rules/acts.h"
#include "analysis/rules/escapes.h"
#include "analysis/rules/scan.h"
#include "analysis/rules/script/reader.h"
#include "base/cleanup.h"

enum { MAX_NAME_SIZE = 120 };

static const char binary_operators[] =
    "+ - * / % < > <= >= == != === !== && || ?? & | ^ << ? -= *=";

void bind_operand(struct binding *variable, struct operand operand)
{
    variable->value = operand.value;
    variable->alias = operand.name;
    variable->body = operand.function;
}

struct operand module_named(const char *name)
{
    struct operand module = operand_of(unknown_value(0));
    name += bytes_start_with(bytes_of(name), "node:") ? strlen("node:") : 0;
    if (!has_hole(name) && strlen(name) < MAX_NAME_SIZE)
        module.name = strcmp(name, "fs/promises") == 0 ? "fs" : name;
    return module;
}

/* Gives the well-known globals, such as process.env, their values. */
static struct operand loaded(struct reader *reader, struct operand operand)
{
    if (!operand.name || operand.value.taints)
        return operand;
    if (is_one_of(operand.name, "process.env os.environ") ||
        (is_c(reader->syntax) && strcmp(operand.name, "environ") == 0))
        operand.value.taints = TAINT_ENVIRONMENT;
    else if (is_one_of(operand.name, "process.execPath"))
        operand.value.text = "node";
    else if (is_c(reader->syntax) && matches_one_of(operand.name, "O_* STD*_FILENO"))
        operand.value.text = operand.name;
    else if (is_c(reader->syntax) && is_one_of(operand.name, "INADDR_LOOPBACK AF_UNIX"))
        (void)act_listen(reader->scan, "localhost");
    return operand;
}

static struct operand look_up(struct reader *reader, const char *name)
{
    const struct binding *variable = names_find(&reader->variables, name);
    if (variable)
        return operand_in(variable);
    struct operand global = operand_of(unknown_value(0));
    global.name = name;
    return loaded(reader, global);
}

struct operand member_of(struct reader *reader, struct operand owner, const char *member)
{
    struct scan *scan = reader->scan;
    if (owner.name && is_one_of(owner.name, "globalThis global window process.mainModule module"))
        return look_up(reader, member);
    if (owner.name && is_one_of(member, "default promises call"))
        return owner;
    const char *prefix = owner.name && strlen(owner.name) < MAX_NAME_SIZE ? owner.name : "?";
    struct operand result = {unknown_value(owner.value.taints & ~TAINT_FILE),
                             .receiver = owner.value};
    result.name = scan_concat(scan, scan_concat(scan, prefix, "."), member);
    bool is_called = reader->at < reader->end && is_symbol(reader->at, "(");
    bool is_own_object = is_c(reader->syntax) || matches_one_of(prefix, "this ? *()");
    if (is_called && is_own_object && is_unknown(owner.value.text) && !owner.value.taints) {
        result.function = look_up(reader, member).function;
    } else if (!is_called && owner.value.taints & TAINTS_SENSITIVE) {
        struct call pick = {
            SYNTAX_JAVASCRIPT, "?.__getitem__", owner.value, 1, {{NULL, plain_value(member)}}};
        result.value = call_judge(scan, &pick);
    }
    return loaded(reader, result);
}

/* In C, {'l', 's', 0} and {108, 115, 0} are strings. */
static bool spell(struct reader *reader, const struct token *first, struct value *ret)
{
    auto_buffer struct buffer text = {0};
    for (const struct token *token = first; token < reader->end; token++) {
        if (token->kind == TOKEN_NUMBER)
            add_code_point(&text, strtoul(token->text, NULL, 0));
        else if (token->kind == TOKEN_STRING && strlen(token->text) == 1)
            buffer_add_text(&text, token->text);
        else if (!is_symbol(token, ","))
            return false;
    }
    struct bytes spelled = buffer_bytes(&text);
    spelled.size -= bytes_end_with(spelled, HOLE);
    *ret = plain_value(scan_text(reader->scan, spelled));
    return true;
}

/* Reads an item of a list or an object, where a brace opens a value and not a block. */
static struct value read_item(struct reader *reader)
{
    return (is_symbol(reader->at, "{") ? read_expression(reader) : read_statement(reader)).value;
}

static struct value read_list(struct reader *reader)
{
    const struct token *outer_end = enter_brackets(reader);
    auto_words struct words items = {0};
    words_add(&items, plain_value(""));
    struct value list;
    if (!is_c(reader->syntax) || !spell(reader, reader->at, &list)) {
        while (has_more(reader)) {
            if (is_symbol(reader->at, ",") || is_word(reader->at, "NULL nullptr"))
                reader->at++;
            else
                words_add(&items, read_item(reader));
        }
        list = words_join(reader->scan, items, ITEM);
    }
    leave_brackets(reader, outer_end);
    return list;
}

struct value read_object(struct reader *reader, struct call *call)
{
    const struct token *outer_end = enter_brackets(reader);
    struct value object = unknown_value(0);
    while (has_more(reader)) {
        if (take_symbol(reader, ","))
            continue;
        const char *key = reader->at->text;
        if (reader->at + 2 < reader->end && is_symbol(reader->at + 1, ":") && !reader->at->span)
            reader->at += 2;
        struct value value = read_item(reader);
        object.taints |= value.taints & ~TAINT_FILE;
        /* An object of connection options is represented by its host. */
        if (is_one_of(key, "host hostname"))
            object.text = value.text;
        if (call)
            call_add_argument(call, (struct argument){key, value});
    }
    leave_brackets(reader, outer_end);
    return object;
}

static struct operand read_unary(struct reader *reader);

/* Reads STREAM << A << B, for a stream that builds a string. */
static struct operand read_insertions(struct reader *reader, const char *name,
                                      struct operand stream)
{
    if (!scan_enter(reader->scan))
        return stream;
    while (take_symbol(reader, "<<"))
        stream.value = scan_join(reader->scan, stream.value, read_unary(reader).value);
    scan_leave(reader->scan);
    bind_operand(names_obtain(&reader->variables, name), stream);
    return stream;
}

static struct operand read_name(struct reader *reader)
{
    const char *name = reader->at++->text;
    if (take_symbol(reader, "=")) {
        struct operand value = read_expression(reader);
        bind_operand(names_obtain(&reader->variables, name), value);
        return value;
    }
    struct operand variable = look_up(reader, name);
    if (variable.name && matches_one_of(variable.name, "*stringstream"))
        return read_insertions(reader, name, variable);
    if (take_symbol(reader, "+=")) {
        variable =
            operand_of(scan_join(reader->scan, variable.value, read_expression(reader).value));
        bind_operand(names_obtain(&reader->variables, name), variable);
    }
    return variable;
}

static struct operand read_primary(struct reader *reader)
{
    const struct token *token = reader->at;
    if (starts_function(reader))
        return read_function(reader, unknown_value(0));
    if (token->kind == TOKEN_NAME)
        return read_name(reader);
    if (token->kind == TOKEN_NUMBER)
        return operand_of(plain_value(reader->at++->text));
    if (token->kind == TOKEN_STRING) {
        const char *text = reader->at++->text;
        while (has_more(reader) && reader->at->kind == TOKEN_STRING &&
               (is_c(reader->syntax) || !reader->at->starts_line))
            text = scan_concat(reader->scan, text, reader->at++->text);
        return operand_of(plain_value(text));
    }
    if (is_symbol(token, "("))
        return read_block(reader);
    if (is_symbol(token, "[") || (is_c(reader->syntax) && is_symbol(token, "{")))
        return operand_of(read_list(reader));
    return operand_of(is_symbol(token, "{") ? read_object(reader, NULL) : unknown_value(0));
}

static struct operand read_subscript(struct reader *reader, struct operand owner)
{
    struct value key = read_block(reader).value;
    if (!has_hole(key.text) && key.text[strspn(key.text, "0123456789")])
        return member_of(reader, owner, key.text);
    unsigned taints = owner.value.taints & ~TAINT_FILE;
    /* Reading one variable, even of an unknown name, does not leak the whole environment. */
    if (owner.name && is_one_of(owner.name, "process.env os.environ"))
        taints = key.taints;
    return operand_of(unknown_value(taints));
}

static struct operand read_postfix(struct reader *reader)
{
    struct operand operand = read_primary(reader);
    while (has_more(reader)) {
        const struct token *token = reader->at;
        if (token->starts_line && reader->syntax == SYNTAX_PYTHON)
            break;
        if (is_symbol(token, "(")) {
            operand = read_call(reader, operand);
        } else if (is_symbol(token, "[")) {
            operand = read_subscript(reader, operand);
        } else if (is_symbol(token, ".") && token[1].kind == TOKEN_NAME) {
            reader->at += 2;
            operand = member_of(reader, operand, token[1].text);
        } else if (!take_symbol(reader, "++ -- .")) {
            break;
        }
    }
    return operand;
}

/* Recognises a pointer cast, such as "(char *)". */
static bool is_at_cast(const struct reader *reader)
{
    const struct token *token = reader->at;
    return is_c(reader->syntax) && is_symbol(token, "(") && token->span > 2 &&
           is_symbol(token + token->span - 1, "*") && after(token) < reader->end;
}

static struct operand read_unary(struct reader *reader)
{
    bool negated = false;
    while (has_more(reader)) {
        negated = is_symbol(reader->at, "-") || (negated && reader->at->kind == TOKEN_NUMBER);
        reader->scan->loop_counts.exits_and_waits += is_word(reader->at, "await");
        if (is_at_cast(reader))
            reader->at = after(reader->at);
        else if (is_word(reader->at, "await new async void typeof"))
            reader->at++;
        else if (!take_symbol(reader, "- + ! ~ * & ... ++ --"))
            break;
    }
    if (reader->at >= reader->end)
        return operand_of(unknown_value(0));
    struct operand operand = read_postfix(reader);
    if (negated)
        operand.value.text = scan_concat(reader->scan, "-", operand.value.text);
    return operand;
}

/* Precedence is ignored, because it rarely changes how strings are put together. */
static struct operand combine(struct reader *reader, struct operand left, const char *symbol,
                              struct operand right)
{
    struct scan *scan = reader->scan;
    if (is_one_of(symbol, "+ |"))
        return operand_of(scan_join(scan, left.value, right.value));
    if (*symbol == '/' && reader->syntax == SYNTAX_CPP && *left.value.text == '/')
        return operand_of(
            scan_join(scan, scan_join(scan, left.value, plain_value("/")), right.value));
    if (strcmp(symbol, "<<") == 0 && left.value.taints & TAINT_FILE) {
        act_append(scan, left.value.text, right.value);
        return left;
    }
    reader->branches += is_one_of(symbol, "&& || ?? ?");
    if (is_one_of(symbol, "|| ??")) {
        left.value.taints |= right.value.taints;
        return left;
    }
    if (strcmp(symbol, "?") == 0 && take_symbol(reader, ":"))
        right.value.taints |= read_expression(reader).value.taints;
    return operand_of(unknown_value(is_one_of(symbol, "? &&") ? right.value.taints : 0));
}

struct operand read_expression(struct reader *reader)
{
    if (!scan_enter(reader->scan)) {
        reader->at = reader->end;
        return operand_of(unknown_value(0));
    }
    struct operand left = read_unary(reader);
    while (has_more(reader) && is_symbol(reader->at, binary_operators)) {
        const char *symbol = reader->at++->text;
        if (is_one_of(symbol, "== === != !=="))
            guard_note_tested(reader->scan, left.value.text);
        struct operand right = *symbol == '?' ? read_expression(reader) : read_unary(reader);
        left = combine(reader, left, symbol, right);
    }
    scan_leave(reader->scan);
    return left;
}
