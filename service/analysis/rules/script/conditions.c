/* Decides the conditions of JavaScript and C, where all that they compare is known. */
#include <ctype.h>

#include "analysis/rules/script/reader.h"
#include "base/alloc.h"
#include "base/cleanup.h"

#define MUTATORS                                                                                   \
    "push pop shift unshift splice sort reverse fill add delete clear insert erase assign append " \
    "push_back pop_back emplace_back swap resize"
/* With these, code can reach a variable or a function without naming it. */
#define REFLECTIVE_WORDS                                                                     \
    "eval Function globalThis global Reflect Proxy with defineProperty prototype arguments " \
    "__attribute__ asm __asm__ setjmp longjmp goto dlsym yield"

/* Whether the variable at `token` may be changed here in a way that the reader does not follow. */
static bool is_changed_unseen(const struct reader *reader, const struct token *token, bool is_first)
{
    const struct token *next = token + 1;
    if (is_symbol(next, "-= *=") ||
        (is_symbol(next, "| & ^ / % << && || ??") && is_symbol(next + 1, "=")))
        return true;
    /* In C, "TYPE NAME[] =" declares, and "NAME[strcspn(…)] =" only ends a line that was read. */
    if (is_symbol(next, "[") && is_symbol(after(next), "= += -= ++ --"))
        return !is_c(reader->syntax) || (!is_first && !is_word(next + 1, "strcspn"));
    if (is_symbol(next, ".") && is_word(next + 1, MUTATORS))
        return true;
    if (is_symbol(next, "] }") && is_symbol(next + 1, "=") && !is_c(reader->syntax))
        return !is_first;
    return !is_first && is_c(reader->syntax) && is_symbol(token - 1, "&") &&
           !(token[-2].kind == TOKEN_NAME && is_word(token - 2, "string auto path"));
}

void note_mentions(struct reader *reader, const struct token *tokens)
{
    for (const struct token *token = tokens; token->kind != TOKEN_END; token++) {
        if (token->kind != TOKEN_NAME || !scan_continues(reader->scan))
            continue;
        struct binding *name = names_obtain(&reader->mentions, token->text);
        bool is_first = !name->body || token < tokens + 2;
        if (!name->body)
            name->body = scan_allocate(reader->scan, sizeof(struct mentions));
        struct mentions *mentions = name->body;
        bool is_called = is_symbol(token + 1, "(");
        mentions->definitions += is_called && is_symbol(after_annotation(after(token + 1)), "{");
        mentions->calls += is_called;
        /* "typeof NAME" gives only a word, and hands the value to nobody. */
        bool is_only_typed = token > tokens && is_word(token - 1, "typeof") &&
                             reader->syntax == SYNTAX_JAVASCRIPT &&
                             !is_symbol(token + 1, ". ?. [") && token[1].kind != TOKEN_STRING;
        mentions->values += !is_called && !is_only_typed;
        mentions->settings += is_symbol(token + 1, "= += ++ --") || is_symbol(token + 1, ":") ||
                              (token > tokens && is_symbol(token - 1, "++ --"));
        mentions->is_changed_unseen |= is_changed_unseen(reader, token, is_first) ||
                                       (!is_first && is_word(token - 1, "var delete"));
        if (token >= tokens + 2) {
            mentions->is_static |= is_word(token - 2, "static");
            mentions->is_reference |= reader->syntax == SYNTAX_CPP && is_symbol(token - 1, "&") &&
                                      token[-2].kind == TOKEN_NAME;
        }
        /* A static variable keeps its value from an earlier call. */
        mentions->is_changed_unseen |= mentions->is_static && mentions->settings > 1;
        if (is_word(token, REFLECTIVE_WORDS) ||
            (is_word(token, "function") && is_symbol(token + 1, "*")) ||
            (is_word(token, "Object") && is_symbol(token + 1, ".") && is_word(token + 2, "assign")))
            flow_doubt(reader->scan);
    }
}

struct mentions mentions_of(const struct reader *reader, const char *name)
{
    const struct binding *found = names_find(&reader->mentions, name);
    return found ? *(const struct mentions *)found->body : (struct mentions){0};
}

struct value value_of_truth(enum truth truth)
{
    return truth == UNDECIDED ? unknown_value(0)
                              : (struct value){truth == IS_TRUE ? "1" : "0", 0, TYPE_BOOLEAN};
}

struct value value_of_number(struct scan *scan, long number)
{
    auto_free char *text = xformat("%ld", number);
    return (struct value){scan_text(scan, bytes_of(text)), 0, TYPE_NUMBER};
}

/* A wildcard stands for a directory's entries, and a tilde for the home's path. */
static bool is_exact(const char *text)
{
    return !has_hole(text) && *text != '~' &&
           (strchr(text, ' ') || !bytes_end_with(bytes_of(text), "*"));
}

static bool as_number(struct value value, double *ret)
{
    char *rest;
    *ret = strtod(value.text, &rest);
    return (value.type == TYPE_NUMBER || value.type == TYPE_BOOLEAN) && rest != value.text &&
           !*rest;
}

enum truth truth_of_value(const struct reader *reader, struct value value)
{
    double number;
    if (value.type == TYPE_NULL || value.type == TYPE_OBJECT)
        return truth_of(value.type == TYPE_OBJECT);
    if (as_number(value, &number))
        return truth_of(number != 0);
    /* An item of a list has lost its type, so "0" may have been a number. */
    if (value.type != TYPE_TEXT || has_hole(value.text) || *value.text == '0' || *value.text == '-')
        return UNDECIDED;
    return *value.text ? IS_TRUE : is_c(reader->syntax) ? UNDECIDED : IS_FALSE;
}

static enum truth are_equal(const struct reader *reader, struct value left, struct value right)
{
    if (left.type == TYPE_NULL && right.type == TYPE_NULL)
        return is_c(reader->syntax) ? IS_TRUE : UNDECIDED; /* null is not undefined. */
    if (left.type == TYPE_NULL || right.type == TYPE_NULL) {
        struct value other = left.type == TYPE_NULL ? right : left;
        bool is_text = other.type == TYPE_TEXT && !has_hole(other.text);
        return is_text || truth_of_value(reader, other) == IS_TRUE ? IS_FALSE : UNDECIDED;
    }
    if (left.type != TYPE_TEXT || right.type != TYPE_TEXT || !is_exact(left.text) ||
        !is_exact(right.text) || is_list(left.text))
        return UNDECIDED;
    return truth_of(strcmp(left.text, right.text) == 0);
}

enum truth compare_values(const struct reader *reader, struct value left, const char *symbol,
                          struct value right)
{
    double a, b;
    bool have_same_type = left.type == right.type || is_c(reader->syntax);
    if (have_same_type && as_number(left, &a) && as_number(right, &b))
        return truth_of(is_one_of(symbol, a < b   ? "< <= != !=="
                                          : a > b ? "> >= != !=="
                                                  : "== === <= >="));
    if (strchr("<>", *symbol))
        return UNDECIDED;
    enum truth equal = are_equal(reader, left, right);
    return *symbol == '!' ? truth_not(equal) : equal;
}

/* Returns the position of an item in a list or of a part in a text, or -1. */
static long position_in(struct scan *scan, const char *whole, const char *part)
{
    const char *item = strstr(whole, part);
    if (!is_list(whole))
        return item ? item - whole : -1;
    for (long position = 0; scan_next_item(scan, &whole, &item); position++)
        if (strcmp(item, part) == 0)
            return position;
    return -1;
}

static enum truth test_pattern(const char *pattern, const char *text)
{
    if (!bytes_start_with(bytes_of(pattern), PATTERN) || !is_exact(text))
        return UNDECIDED;
    const char *flags = pattern + strlen(PATTERN), *slash = strchr(flags, '/');
    if (!slash || flags + strspn(flags, "ius") != slash)
        return UNDECIDED;
    return pattern_matches(slash + 1, text, memchr(flags, 'i', (size_t)(slash - flags)));
}

static struct value lower_case(struct scan *scan, struct value value)
{
    char *copy = scan_allocate(scan, strlen(value.text) + 1);
    for (size_t i = 0; value.text[i]; i++)
        copy[i] = (char)tolower((unsigned char)value.text[i]);
    return (struct value){copy, value.taints};
}

static bool decide_method(struct scan *scan, const char *name, const char *whole, const char *part,
                          struct value *ret)
{
    if (is_one_of(name, "startsWith starts_with"))
        *ret = value_of_truth(truth_of(bytes_start_with(bytes_of(whole), part)));
    else if (is_one_of(name, "endsWith ends_with"))
        *ret = value_of_truth(truth_of(bytes_end_with(bytes_of(whole), part)));
    else if (is_one_of(name, "includes has contains count"))
        *ret = value_of_truth(truth_of(position_in(scan, whole, part) >= 0));
    else if (strcmp(name, "indexOf") == 0 || (strcmp(name, "find") == 0 && !is_list(whole)))
        *ret = value_of_number(scan, position_in(scan, whole, part));
    else if (is_one_of(name, "compare strcmp"))
        *ret = value_of_number(scan, strcmp(whole, part));
    else if (strcmp(name, "strcasecmp") == 0)
        *ret = value_of_number(scan, strcasecmp(whole, part));
    else if (is_one_of(name, "strstr strchr"))
        *ret = strstr(whole, part) ? plain_value(strstr(whole, part))
                                   : (struct value){HOLE, 0, TYPE_NULL};
    else
        return false;
    return true;
}

bool decide_call(struct reader *reader, const struct call *call, struct value *ret)
{
    struct scan *scan = reader->scan;
    const char *dot = strrchr(call->name, '.'), *name = dot ? dot + 1 : call->name;
    struct value given[3];
    size_t count = 0;
    if (dot)
        given[count++] = call->receiver;
    if (count + call->count > COUNT_OF(given) || count + call->count == 0)
        return false;
    for (size_t i = 0; i < call->count; i++)
        given[count++] = call->arguments[i].value;
    const char *whole = given[0].text, *part = count > 1 ? given[1].text : HOLE;

    if (count == 2 && is_one_of(name, "test match")) {
        enum truth truth = *name == 't' ? test_pattern(whole, part) : test_pattern(part, whole);
        *ret = *name == 'm' && truth != UNDECIDED
                   ? (struct value){HOLE, 0, truth == IS_TRUE ? TYPE_OBJECT : TYPE_NULL}
                   : value_of_truth(truth);
        return truth != UNDECIDED;
    }
    if (!is_exact(whole) || given[0].taints)
        return false;
    if (count == 1 && is_one_of(name, "toLowerCase"))
        *ret = lower_case(scan, given[0]);
    else if (count == 1 && is_one_of(name, "strlen size length") && !is_list(whole))
        *ret = value_of_number(scan, (long)strlen(whole));
    else if (count == 1 && is_one_of(name, "empty"))
        *ret = value_of_truth(truth_of(!*whole));
    else if (count == 3 && is_exact(part) && is_one_of(name, "strncmp") &&
             given[2].type == TYPE_NUMBER)
        *ret = value_of_number(scan, strncmp(whole, part, strtoul(given[2].text, NULL, 0)));
    else if (count == 3 && is_exact(part) && is_one_of(name, "rfind") &&
             !strcmp(given[2].text, "0"))
        *ret = value_of_number(scan, bytes_start_with(bytes_of(whole), part) ? 0 : -1);
    else
        return count == 2 && is_exact(part) && decide_method(scan, name, whole, part, ret);
    return true;
}
