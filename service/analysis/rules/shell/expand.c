/* Expands shell words: quotes, variables, substitutions and braces. */
#include <ctype.h>
#include <fnmatch.h>

#include "analysis/rules/acts.h"
#include "analysis/rules/escapes.h"
#include "analysis/rules/scan.h"
#include "analysis/rules/shell/reader.h"
#include "base/alloc.h"
#include "base/cleanup.h"

/* A word so far, with ITEM where it will be split. */
struct expansion {
    struct shell *shell;
    struct buffer text;
    unsigned taints;
    bool splits;
};

static void add_value(struct expansion *expansion, struct value value, bool quoted)
{
    if (expansion->text.size > MAX_TEXT_SIZE)
        value.text = HOLE;
    size_t start = expansion->text.size;
    buffer_add_text(&expansion->text, is_list(value.text) ? value.text + 1 : value.text);
    expansion->taints |= value.taints;
    for (size_t i = start; expansion->splits && !quoted && i < expansion->text.size; i++)
        if (isspace((unsigned char)expansion->text.data[i]))
            expansion->text.data[i] = *ITEM;
}

/* Returns the text between an opener and the end of its group. */
static const char *inside(struct scan *scan, const char *opener, const char *end)
{
    return scan_text(scan, (struct bytes){opener + 1, end - opener < 2 ? 0 : end - opener - 2});
}

static struct value substitute_command(struct shell *shell, const char *code)
{
    struct scan *scan = shell->scan;
    const char *directory = scan->directory;
    struct shell outer = *shell;
    struct stretch process = flow_enter(scan, STRETCH_ONCE, UNDECIDED);
    shell->exits_on_error = shell->is_testing = false;
    struct value output = shell_interpret(shell, code, shell->input);
    (void)flow_leave(scan, &process, ~0U);
    shell->exits_on_error = outer.exits_on_error;
    shell->is_testing = outer.is_testing;
    shell->input = outer.input;
    scan->directory = directory;
    if (scan->flow.is_stopped)
        return unknown_value(output.taints);
    struct bytes text = bytes_of(output.text);
    while (bytes_end_with(text, "\n"))
        text.size--;
    return (struct value){scan_text(scan, text), output.taints};
}

/* An unset variable counts as empty only in a test. Elsewhere it is left unknown, since a script is
 * often written for a caller that sets it. */
static struct value as_expanded(const struct shell *shell, struct value value, char name)
{
    bool is_empty = value.type == TYPE_NULL &&
                    (shell->is_testing || (name == '@' && shell->scan->report->is_close));
    return (struct value){is_empty ? "" : value.text, value.taints};
}

static size_t name_size(const char *at)
{
    if (*at && strchr("0123456789@*#?$!", *at))
        return 1;
    size_t size = 0;
    while (isalnum((unsigned char)at[size]) || at[size] == '_')
        size++;
    return size;
}

/* Evaluates ${NAME:START} or ${NAME:START:SIZE}, from the first colon. Any other operation gives a
 * hole. */
static const char *substring(struct scan *scan, const char *text, const char *operation)
{
    if (*operation != ':' || !isdigit((unsigned char)operation[1]) || has_hole(text))
        return HOLE;
    char *rest;
    text += strnlen(text, strtoul(operation + 1, &rest, 10));
    size_t size = *rest == ':' ? strtoul(rest + 1, &rest, 10) : SIZE_MAX;
    return *rest ? HOLE : scan_text(scan, (struct bytes){text, strnlen(text, size)});
}

/* Evaluates ${NAME#PATTERN} and its relatives, from the first "#" or "%". */
static const char *trim(struct shell *shell, const char *text, const char *operation)
{
    enum { MAX_SIZE = 256 };
    bool from_start = *operation == '#', is_greedy = operation[1] == *operation;
    const char *pattern = operation + 1 + is_greedy;
    size_t size = strnlen(text, MAX_SIZE);
    if (size == MAX_SIZE || strlen(pattern) > MAX_SIZE || strpbrk(text, "*" HOLE ITEM) ||
        strpbrk(pattern, "$`'\"" HOLE))
        return HOLE;
    for (size_t i = 0; i <= size; i++) {
        size_t cut = is_greedy ? size - i : i;
        char part[MAX_SIZE] = {0};
        memcpy(part, from_start ? text : text + size - cut, cut);
        if (fnmatch(pattern, part, 0) == 0)
            return scan_text(shell->scan,
                             (struct bytes){from_start ? text + cut : text, size - cut});
    }
    return text;
}

static const char *in_lower_case(struct scan *scan, const char *text)
{
    char *copy = scan_allocate(scan, strlen(text) + 1);
    for (size_t i = 0; text[i]; i++)
        copy[i] = (char)tolower((unsigned char)text[i]);
    return copy;
}

/* Expands the inside of ${…}. */
static struct value substitute_parameter(struct shell *shell, const char *parameter)
{
    struct scan *scan = shell->scan;
    /* ${!NAME} is the variable that NAME names. */
    if (*parameter == '!' && isalpha((unsigned char)parameter[1]) &&
        !parameter[1 + name_size(parameter + 1)]) {
        const char *target = shell_variable(shell, parameter + 1).text;
        scan->flow.unsure_uses++;
        return *target && !target[name_size(target)]
                   ? as_expanded(shell, shell_variable(shell, target), *target)
                   : unknown_value(0);
    }
    size_t size = name_size(parameter);
    const char *name = scan_text(scan, (struct bytes){parameter, size}),
               *operation = parameter + size;
    struct value value = shell_variable(shell, name);
    if (matches_one_of(operation, ":-* :=* -* =*")) {
        unsigned mark = scan->flow.unsure_uses;
        const char *symbol = operation + (*operation == ':');
        struct value fallback = shell_expand_whole(shell, symbol + 1);
        bool falls_back = value.type == TYPE_NULL || (*operation == ':' && !*value.text);
        value =
            (struct value){falls_back ? fallback.text : value.text, value.taints | fallback.taints};
        if (*symbol == '=' && falls_back)
            (void)shell_set(shell, name, value, mark);
        return value;
    }
    value = as_expanded(shell, value, *name);
    if (*operation && strchr("#%", *operation))
        value.text = trim(shell, value.text, operation);
    else if (strcmp(operation, ",,") == 0)
        value.text = in_lower_case(scan, value.text);
    else if (*operation && !is_one_of(operation, "[@] [*]") && !matches_one_of(operation, ":?*"))
        value.text = substring(scan, value.text, operation);
    if (strpbrk(operation, "$`"))
        value.taints |= shell_expand_whole(shell, operation).taints;
    return value;
}

/* Expands the substitution that starts with "$" or "`", and returns what follows it. */
static const char *substitute(struct expansion *expansion, const char *at, bool quoted)
{
    struct shell *shell = expansion->shell;
    const char *opener = *at == '`' ? at : at + 1;
    if (!*opener || !strchr("`({", *opener)) {
        size_t size = name_size(opener);
        const char *name = scan_text(shell->scan, (struct bytes){opener, size});
        struct value value = size ? shell_variable(shell, name) : plain_value("$");
        add_value(expansion, as_expanded(shell, value, *name), quoted);
        return opener + size;
    }
    const char *end = shell_skip_group(opener), *inner = inside(shell->scan, opener, end);
    struct value value = unknown_value(0);
    if (*opener == '{') {
        value = substitute_parameter(shell, inner);
    } else if (*opener == '(' && matches_one_of(inner, "(*)")) {
        (void)shell_expand_document(shell, inner); /* This is arithmetic. */
        if (strchr(inner, '=') || strstr(inner, "++") || strstr(inner, "--"))
            shell_forget(shell, inner);
    } else {
        value = substitute_command(shell, inner);
    }
    add_value(expansion, value, quoted);
    return end;
}

/* Expands up to `closer`, which may be the NUL, and returns what follows it. */
static const char *expand_quoted(struct expansion *expansion, const char *at, char closer)
{
    while (*at && *at != closer) {
        if (*at == '$' || *at == '`') {
            at = substitute(expansion, at, true);
            continue;
        }
        if (*at == '\\' && at[1] && strchr("$`\"\\", at[1]))
            at++;
        buffer_add(&expansion->text, at++, 1);
    }
    return at + (*at != '\0');
}

/* <(COMMAND) is a file that holds the command's output. */
static const char *substitute_process(struct expansion *expansion, const char *opener)
{
    struct scan *scan = expansion->shell->scan;
    const char *end = shell_skip_group(opener);
    struct value output = substitute_command(expansion->shell, inside(scan, opener, end));
    auto_free char *name = xformat("/dev/fd/%u", scan->steps);
    const char *path = scan_text(scan, bytes_of(name));
    act_append(scan, path, output);
    buffer_add_text(&expansion->text, path);
    return end;
}

static const char *expand_ansi_quotation(struct expansion *expansion, const char *at)
{
    while (*at && *at != '\'')
        at = add_unescaped(&expansion->text, at);
    return at + (*at != '\0');
}

static const char *expand_part(struct expansion *expansion, const char *at)
{
    if (*at == '\'') {
        const char *end = strchrnul(at + 1, '\'');
        buffer_add(&expansion->text, at + 1, (size_t)(end - at - 1));
        return end + (*end != '\0');
    }
    if (*at == '"')
        return expand_quoted(expansion, at + 1, '"');
    if (*at == '$' && at[1] == '\'')
        return expand_ansi_quotation(expansion, at + 2);
    if (*at == '$' || *at == '`')
        return substitute(expansion, at, false);
    if (strchr("<>", *at) && at[1] == '(')
        return substitute_process(expansion, at + 1);
    if (*at == '\\' && at[1] == '\n')
        return at + 2;
    at += *at == '\\' && at[1];
    buffer_add(&expansion->text, at, 1);
    return at + 1;
}

static struct value finish(struct expansion *expansion, const char *source)
{
    struct shell *shell = expansion->shell;
    struct value value = {scan_text(shell->scan, buffer_bytes(&expansion->text)),
                          expansion->taints};
    buffer_free(&expansion->text);
    if (has_hole(source))
        value.taints |= shell->hole_taints;
    return value;
}

static struct value expand(struct shell *shell, const char *word, bool splits)
{
    if (!scan_enter(shell->scan))
        return unknown_value(0);
    struct expansion expansion = {.shell = shell, .splits = splits};
    if (splits)
        buffer_add_text(&expansion.text, ITEM);
    const struct binding *home = *word == '~' ? names_find(&shell->variables, "HOME") : NULL;
    if (home && (!word[1] || word[1] == '/'))
        add_value(&expansion, home->value, true);
    else
        home = NULL;
    for (const char *at = home ? word + 1 : word; *at;)
        at = expand_part(&expansion, at);
    scan_leave(shell->scan);
    return finish(&expansion, word);
}

struct value shell_expand_whole(struct shell *shell, const char *word)
{
    return expand(shell, word, false);
}

struct value shell_expand_document(struct shell *shell, const char *body)
{
    if (!scan_enter(shell->scan))
        return unknown_value(0);
    struct expansion expansion = {.shell = shell};
    (void)expand_quoted(&expansion, body, '\0');
    scan_leave(shell->scan);
    return finish(&expansion, body);
}

static void add_fields(struct shell *shell, const char *word, struct words *fields)
{
    struct value list = expand(shell, word, true);
    if (strcmp(word, "\"$@\"") == 0 && !list.text[1])
        return;
    for (const char *field; scan_next_item(shell->scan, &list.text, &field);)
        if (*field || strpbrk(word, "'\""))
            words_add(fields, (struct value){field, list.taints});
}

void shell_expand(struct shell *shell, const char *word, struct words *fields)
{
    const char *open = strpbrk(word, "'\"$`\\") ? NULL : strchr(word, '{');
    const char *close = open ? strchr(open, '}') : NULL;
    if (!close || !memchr(open, ',', (size_t)(close - open))) {
        add_fields(shell, word, fields);
        return;
    }
    /* This is a brace expansion: PREFIX{A,B}SUFFIX. */
    for (const char *choice = open + 1; choice <= close && scan_continues(shell->scan);) {
        int size = (int)strcspn(choice, ",}");
        auto_free char *one =
            xformat("%.*s%.*s%s", (int)(open - word), word, size, choice, close + 1);
        add_fields(shell, one, fields);
        choice += size + 1;
    }
}
