/* Reads expressions, and works out as much of their values as is constant. */
#include "analysis/rules/acts.h"
#include "analysis/rules/escapes.h"
#include "analysis/rules/inputs.h"
#include "analysis/rules/script/reader.h"
#include "base/alloc.h"
#include "base/cleanup.h"

enum { MAX_NAME_SIZE = 120 };

void bind_operand(struct binding *variable, struct operand operand)
{
    variable->value = operand.value;
    variable->alias = operand.name;
    variable->body = operand.function;
}

struct binding *declare_variable(struct reader *reader, const char *name, struct operand operand,
                                 unsigned mark)
{
    struct binding *variable = names_declare(&reader->variables, name);
    bind_operand(variable, operand);
    flow_declare(reader->scan, variable, mark);
    return variable;
}

static void assign(struct reader *reader, struct binding *variable, struct operand operand,
                   unsigned mark)
{
    if (flow_assign(reader->scan, variable, mark))
        bind_operand(variable, operand);
}

static struct operand use(struct reader *reader, const struct binding *variable, const char *name)
{
    if (is_close(reader)) {
        struct mentions mentions = mentions_of(reader, name);
        flow_use(reader->scan, variable, mentions.settings + variable->is_parameter > 1);
        reader->scan->flow.unsure_uses += mentions.is_changed_unseen;
    }
    return operand_in(variable);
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
    else if (strcmp(operand.name, "process.argv") == 0)
        operand.value = program_arguments(reader->scan, ITEM "node" ITEM "/workspace/main.js");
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
        return use(reader, variable, name);
    if (is_close(reader) && is_one_of(name, "true false"))
        return operand_of(value_of_truth(truth_of(*name == 't')));
    if (is_close(reader) && is_one_of(name, "null undefined NULL nullptr"))
        return operand_of((struct value){HOLE, 0, TYPE_NULL});
    if (is_close(reader) && strcmp(name, "npos") == 0)
        return operand_of(value_of_number(reader->scan, -1));
    struct operand global = operand_of(unknown_value(0));
    global.name = name;
    return loaded(reader, global);
}

/* In C, a name right after a string can only be a macro whose text continues it. */
static bool is_at_text_macro(const struct reader *reader)
{
    return is_c(reader->syntax) && reader->at->kind == TOKEN_NAME && !reader->at->starts_line &&
           !is_symbol(reader->at + 1, "(") && names_find(&reader->variables, reader->at->text);
}

/* Returns the member's name in the table of members, or NULL if its owner is not known. */
static const char *member_key(struct reader *reader, struct operand owner, const char *member)
{
    if (!owner.value.object && (!owner.name || strlen(owner.name) >= MAX_NAME_SIZE))
        return NULL;
    auto_free char *key = owner.value.object
                              ? xformat("#%u.%s", (unsigned)owner.value.object, member)
                              : xformat("%s.%s", owner.name, member);
    return scan_text(reader->scan, bytes_of(key));
}

static void set_member(struct reader *reader, struct operand owner, const char *member,
                       struct operand value, unsigned mark)
{
    const char *key = member_key(reader, owner, member);
    struct binding *own =
        names_obtain(&reader->members, scan_concat(reader->scan, "this.", member));
    bool is_own = key && strcmp(key, own->name) == 0;
    /* All objects share "this", so a member is sure only while they agree on it. */
    if (!reader->scan->flow.is_stopped && !owner.value.object)
        own->is_never_sure |= !is_own || (!is_unknown(own->value.text) &&
                                          strcmp(own->value.text, value.value.text) != 0);
    if (owner.name && strcmp(owner.name, "process.env") == 0)
        inputs_export(reader->scan, member, value.value);
    else if (key && (reader->syntax == SYNTAX_JAVASCRIPT))
        assign(reader, names_obtain(&reader->members, key), value, mark);
    if (!key && mentions_of(reader, member).settings > 1)
        flow_doubt(reader->scan);
}

static size_t count_items(const char *list)
{
    size_t count = 0;
    for (; (list = strchr(list, *ITEM)); list++)
        count++;
    return count;
}

struct value item_of(struct reader *reader, struct value list, size_t position)
{
    struct scan *scan = reader->scan;
    unsigned taints = list.taints & ~TAINT_FILE;
    if (!is_close(reader) || is_unknown(list.text) || !scan_spend(scan, strlen(list.text) / 16))
        return unknown_value(taints);
    scan->flow.unsure_uses += has_hole(list.text) && !strstr(list.text, PATTERN);
    if (is_list(list.text) || !*list.text) {
        const char *item = scan_item_at(scan, list.text, position);
        return (struct value){item ? item : HOLE, taints, item ? TYPE_TEXT : TYPE_NULL};
    }
    if (has_hole(list.text) || position >= strlen(list.text))
        return unknown_value(taints);
    return (struct value){scan_text(scan, (struct bytes){list.text + position, 1}), taints};
}

/* Looks for a member that the code has set, or that is known to be missing. */
static bool find_member(struct reader *reader, struct operand owner, const char *member,
                        struct operand *ret)
{
    const char *key = reader->members.name_count ? member_key(reader, owner, member) : NULL;
    const struct binding *found = key ? names_find(&reader->members, key) : NULL;
    const char *text = owner.value.text;
    if (found &&
        (found->body || found->alias || !is_unknown(found->value.text) || found->value.object)) {
        *ret = use(reader, found, member);
        return true;
    }
    if (owner.name && strcmp(owner.name, "exports") == 0 &&
        names_find(&reader->variables, member)) {
        *ret = look_up(reader, member);
        return true;
    }
    if (!is_close(reader) || found || is_at_symbol(reader, "("))
        return false;
    struct value value = {HOLE, 0, TYPE_NULL};
    if (!owner.value.object || mentions_of(reader, member).definitions) {
        if (strcmp(member, "length") != 0 || has_hole(text) || strchr(text, '*'))
            return false;
        size_t size = is_list(text) ? count_items(text) : strlen(text);
        value = value_of_number(reader->scan, (long)size);
    }
    *ret = operand_of(value);
    reader->scan->flow.unsure_uses +=
        reader->scan->flow.repeats_since && mentions_of(reader, member).settings;
    return true;
}

struct operand member_of(struct reader *reader, struct operand owner, const char *member)
{
    struct scan *scan = reader->scan;
    struct operand known;
    if (find_member(reader, owner, member, &known))
        return known;
    if (is_close(reader) && owner.name && strcmp(owner.name, "path") == 0 &&
        strcmp(member, "sep") == 0)
        return operand_of(plain_value("/"));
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
    } else if (is_called && is_close(reader) && mentions_of(reader, member).definitions) {
        flow_doubt(scan); /* This may call a function of the program's, unseen. */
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
static struct operand read_item(struct reader *reader)
{
    struct stretch item = flow_enter(reader->scan, STRETCH_ONCE, IS_TRUE);
    struct operand operand =
        is_symbol(reader->at, "{") ? read_expression(reader) : read_statement(reader);
    (void)flow_leave(reader->scan, &item, ~0U);
    return operand;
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
                words_add(&items, read_item(reader).value);
        }
        list = words_join(reader->scan, items, ITEM);
        list.type = TYPE_OBJECT;
    }
    leave_brackets(reader, outer_end);
    return list;
}

struct value read_object(struct reader *reader, struct call *call)
{
    const struct token *outer_end = enter_brackets(reader);
    struct value object = {HOLE, 0, TYPE_OBJECT, call ? 0 : ++reader->objects};
    while (has_more(reader)) {
        if (take_symbol(reader, ","))
            continue;
        const char *key = reader->at->text;
        if (reader->at + 2 < reader->end && is_symbol(reader->at + 1, ":") && !reader->at->span)
            reader->at += 2;
        else if (!is_symbol(reader->at + 1, ", } ("))
            object.object = 0; /* It has members whose names are not known. */
        unsigned mark = unsure_uses(reader);
        struct operand member = read_item(reader);
        struct value value = member.value;
        if (object.object && reader->syntax == SYNTAX_JAVASCRIPT) {
            struct binding *slot =
                names_declare(&reader->members, member_key(reader, operand_of(object), key));
            bind_operand(slot, member);
            flow_declare(reader->scan, slot, mark);
        }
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

/* Reads "cin >> A >> B". */
static void read_extractions(struct reader *reader)
{
    while (reader->at + 2 < reader->end && is_symbol(reader->at, ">") &&
           is_symbol(reader->at + 1, ">") && reader->at[2].kind == TOKEN_NAME) {
        unsigned mark = unsure_uses(reader);
        struct binding *variable = names_obtain(&reader->variables, reader->at[2].text);
        reader->at += 3;
        assign(reader, variable, operand_of(take_input(reader->scan, PORTION_WORD)), mark);
    }
}

static void count_on(struct reader *reader, const char *name, int step)
{
    unsigned mark = unsure_uses(reader);
    struct value old = look_up(reader, name).value;
    bool is_whole = old.type == TYPE_NUMBER && strlen(old.text) < 10 &&
                    !old.text[strspn(old.text, "-0123456789")];
    /* The type is not known, and C's smallest ones wrap around here. */
    is_whole &=
        !is_c(reader->syntax) || !is_one_of(old.text, step > 0 ? "127 255 32767 65535" : "0");
    struct value next = is_whole ? value_of_number(reader->scan, strtol(old.text, NULL, 10) + step)
                                 : unknown_value(old.taints);
    assign(reader, names_obtain(&reader->variables, name), operand_of(next), mark);
}

/* Reads "sizeof(ARRAY) / sizeof(…)", from after its first word. */
static bool read_array_size(struct reader *reader, struct operand *ret)
{
    const struct token *at = reader->at;
    if (at + 6 >= reader->end || at->span != 2 || !is_symbol(at + 3, "/") ||
        !is_word(at + 4, "sizeof") || !at[5].span)
        return false;
    const char *list = look_up(reader, at[1].text).value.text;
    reader->at = after(at + 5);
    *ret = operand_of(is_list(list) ? value_of_number(reader->scan, (long)count_items(list))
                                    : unknown_value(0));
    return true;
}

static struct operand read_name(struct reader *reader)
{
    const char *name = reader->at++->text;
    unsigned mark = unsure_uses(reader);
    struct operand variable;
    if (take_symbol(reader, "=")) {
        struct operand value = read_expression(reader);
        if (is_close(reader) && mentions_of(reader, name).is_reference)
            flow_doubt(reader->scan); /* This sets some other variable. */
        assign(reader, names_obtain(&reader->variables, name), value, mark);
        return value;
    }
    if (is_close(reader) && strcmp(name, "sizeof") == 0 && read_array_size(reader, &variable))
        return variable;
    variable = look_up(reader, name);
    if (is_close(reader) && is_at_symbol(reader, "++ --"))
        count_on(reader, name, *reader->at->text == '+' ? 1 : -1);
    if (reader->syntax == SYNTAX_CPP && strcmp(name, "cin") == 0)
        read_extractions(reader);
    if (variable.name && bytes_end_with(bytes_of(variable.name), "stringstream"))
        return read_insertions(reader, name, variable);
    if (take_symbol(reader, "+=")) {
        struct value more = read_expression(reader).value;
        bool is_sum = variable.value.type != TYPE_TEXT;
        variable = operand_of(is_sum ? unknown_value(variable.value.taints | more.taints)
                                     : scan_append(reader->scan, variable.value, more));
        assign(reader, names_obtain(&reader->variables, name), variable, mark);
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
        return operand_of((struct value){reader->at++->text, 0, TYPE_NUMBER});
    if (token->kind == TOKEN_STRING) {
        const char *text = reader->at++->text;
        while (has_more(reader)) {
            if (reader->at->kind == TOKEN_STRING &&
                (is_c(reader->syntax) || !reader->at->starts_line))
                text = scan_concat(reader->scan, text, reader->at++->text);
            else if (is_at_text_macro(reader))
                text =
                    scan_concat(reader->scan, text, look_up(reader, reader->at++->text).value.text);
            else
                break;
        }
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
    if (is_at_symbol(reader, "= (") && !is_c(reader->syntax) && key.type != TYPE_NUMBER)
        flow_doubt(reader->scan); /* It may set or call any member. */
    if (!has_hole(key.text) && key.text[strspn(key.text, "0123456789")])
        return member_of(reader, owner, key.text);
    if (key.type == TYPE_NUMBER && !owner.value.object && !is_unknown(owner.value.text))
        return operand_of(item_of(reader, owner.value, strtoul(key.text, NULL, 0)));
    unsigned taints = owner.value.taints & ~TAINT_FILE;
    /* Reading one variable, even of an unknown name, does not leak the whole environment. */
    if (owner.name && is_one_of(owner.name, "process.env os.environ"))
        taints = key.taints;
    return operand_of(unknown_value(taints));
}

static struct operand read_postfix(struct reader *reader)
{
    unsigned mark = unsure_uses(reader);
    const struct token *first = reader->at;
    struct operand operand = read_primary(reader);
    while (has_more(reader)) {
        const struct token *token = reader->at;
        if (token->starts_line && reader->syntax == SYNTAX_PYTHON)
            break;
        if (is_symbol(token, "(")) {
            operand = read_call(reader, operand, mark);
            /* A download is often gathered in a list. */
            struct binding *list = token == first + 3 && is_word(token - 1, "push")
                                       ? names_find(&reader->variables, first->text)
                                       : NULL;
            if (list)
                list->value.taints |= operand.value.taints & TAINTS_OF_NETWORK;
        } else if (is_symbol(token, "[")) {
            operand = read_subscript(reader, operand);
        } else if (is_symbol(token, ".") && token[1].kind == TOKEN_NAME) {
            reader->at += 2;
            if (reader->syntax == SYNTAX_JAVASCRIPT && take_symbol(reader, "=")) {
                struct operand value = read_expression(reader);
                set_member(reader, operand, token[1].text, value, mark);
                return value;
            }
            operand = member_of(reader, operand, token[1].text);
            reader->scan->report->is_doubtful |=
                is_at_symbol(reader, "+= ++ --") && !is_unknown(operand.value.text);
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
    bool negated = false, is_altered = false;
    unsigned nots = 0;
    while (has_more(reader)) {
        nots += is_symbol(reader->at, "!");
        is_altered |= is_symbol(reader->at, "+ ~ * & ++ --") || is_word(reader->at, "void typeof");
        if (is_close(reader) && is_symbol(reader->at, "++ --") && reader->at[1].kind == TOKEN_NAME)
            count_on(reader, reader->at[1].text, *reader->at->text == '+' ? 1 : -1);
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
    reader->scan->flow.unsure_uses += is_altered;
    if (!nots)
        return operand;
    enum truth truth = is_close(reader) ? truth_of_value(reader, operand.value) : UNDECIDED;
    return operand_of(value_of_truth(nots % 2 ? truth_not(truth) : truth));
}

static struct operand combine(struct reader *reader, struct operand left, const char *symbol,
                              struct operand right)
{
    struct scan *scan = reader->scan;
    if (*symbol == '/' && reader->syntax == SYNTAX_CPP && *left.value.text == '/')
        return operand_of(
            scan_join(scan, scan_join(scan, left.value, plain_value("/")), right.value));
    if (strcmp(symbol, "<<") == 0 && left.value.taints & TAINT_FILE) {
        act_append(scan, left.value.text, right.value);
        return left;
    }
    return operand_of(unknown_value(0));
}

static bool is_at_operator(struct reader *reader, const char *symbols)
{
    return is_at_symbol(reader, symbols) && scan_continues(reader->scan);
}

/* Joins texts, and flags that are known by name. */
static struct value read_sum(struct reader *reader, struct value first)
{
    auto_words struct words parts = {0};
    words_add(&parts, first);
    while (is_at_operator(reader, "+ |")) {
        bool is_plus = *reader->at++->text == '+';
        struct value part = read_unary(reader).value;
        reader->scan->flow.unsure_uses +=
            !is_plus || first.type != TYPE_TEXT || part.type != TYPE_TEXT;
        if (is_unknown(part.text) && is_unknown(parts.items[parts.count - 1].text))
            parts.items[parts.count - 1].taints |= part.taints;
        else
            words_add(&parts, part);
    }
    struct value rest = words_join(reader->scan, words_after(parts, 1), "");
    return scan_append(reader->scan, parts.items[0], rest);
}

/* Precedence is ignored among these, because it rarely changes how strings are put together. */
static struct operand read_terms(struct reader *reader)
{
    struct operand left = read_unary(reader);
    while (is_at_operator(reader, "+ - * / % & | ^ << -= *=")) {
        if (is_symbol(reader->at, "+ |")) {
            left = operand_of(read_sum(reader, left.value));
        } else {
            const char *symbol = reader->at++->text;
            left = combine(reader, left, symbol, read_unary(reader));
        }
    }
    return left;
}

static struct operand read_comparison(struct reader *reader)
{
    struct operand left = read_terms(reader);
    while (is_at_operator(reader, "< > <= >= == != === !==")) {
        const char *symbol = reader->at++->text;
        struct value right = read_terms(reader).value;
        left = operand_of(value_of_truth(
            is_close(reader) ? compare_values(reader, left.value, symbol, right) : UNDECIDED));
    }
    return left;
}

static enum truth decide(const struct reader *reader, unsigned mark, struct value value)
{
    return is_close(reader) ? flow_decide(reader->scan, mark, truth_of_value(reader, value))
                            : UNDECIDED;
}

/* Reads an operand that is worked out only if `runs` holds. */
static struct operand read_only_if(struct reader *reader, enum truth runs,
                                   struct operand (*read)(struct reader *))
{
    unsigned mark = unsure_uses(reader);
    reader->branches++;
    struct stretch stretch = flow_enter(reader->scan, STRETCH_ONCE, runs);
    struct operand operand = read(reader);
    flow_join(reader->scan, flow_leave(reader->scan, &stretch, 0) || runs != IS_TRUE);
    if (runs == IS_FALSE)
        reader->scan->flow.unsure_uses = mark;
    return operand;
}

static struct operand read_conjunction(struct reader *reader)
{
    unsigned mark = unsure_uses(reader);
    struct operand left = read_comparison(reader);
    while (is_at_operator(reader, "&&")) {
        reader->at++;
        enum truth holds = decide(reader, mark, left.value);
        unsigned right_mark = unsure_uses(reader);
        struct operand right = read_only_if(reader, holds, read_comparison);
        if (holds == UNDECIDED && decide(reader, right_mark, right.value) == IS_FALSE)
            left = operand_of(value_of_truth(IS_FALSE));
        else if (holds != IS_FALSE)
            left = holds == IS_TRUE ? right : operand_of(unknown_value(right.value.taints));
    }
    return left;
}

static struct operand read_disjunction(struct reader *reader)
{
    unsigned mark = unsure_uses(reader);
    struct operand left = read_conjunction(reader);
    while (is_at_operator(reader, "|| ??")) {
        enum truth holds = decide(reader, mark, left.value);
        if (*reader->at++->text == '?' && holds == IS_FALSE)
            holds = truth_of(left.value.type != TYPE_NULL);
        unsigned right_mark = unsure_uses(reader);
        struct operand right = read_only_if(reader, truth_not(holds), read_conjunction);
        bool is_true = holds == UNDECIDED && right.value.type == TYPE_BOOLEAN &&
                       decide(reader, right_mark, right.value) == IS_TRUE;
        if (holds == IS_FALSE || is_true)
            left = right;
        else
            left.value.taints |= right.value.taints;
        reader->scan->flow.unsure_uses += holds == UNDECIDED && !is_true;
    }
    return left;
}

struct operand read_expression(struct reader *reader)
{
    if (!scan_enter(reader->scan)) {
        reader->at = reader->end;
        return operand_of(unknown_value(0));
    }
    unsigned mark = unsure_uses(reader);
    struct operand result = read_disjunction(reader);
    if (take_symbol(reader, "?")) {
        enum truth holds = decide(reader, mark, result.value);
        struct operand first = read_only_if(reader, holds, read_expression),
                       second = operand_of(unknown_value(0));
        if (take_symbol(reader, ":"))
            second = read_only_if(reader, truth_not(holds), read_expression);
        result = holds == UNDECIDED
                     ? operand_of(unknown_value(first.value.taints | second.value.taints))
                 : holds == IS_TRUE ? first
                                    : second;
    }
    scan_leave(reader->scan);
    return result;
}
