/* Decides the shell's tests, where all that they compare is known. */
#include <fnmatch.h>

#include "analysis/rules/shell/commands.h"
#include "base/cleanup.h"

enum { MAX_TEST_TOKENS = 256, MAX_MATCHED_SIZE = 1024 };

/* A text with a wildcard or a tilde stands for others. */
static bool is_exact(const char *text)
{
    return !has_hole(text) && !strchr(text, *ITEM) && *text != '~' &&
           (strchr(text, ' ') || !strchr(text, '*'));
}

static enum truth compare_numbers(const char *left, const char *symbol, const char *right)
{
    char *left_end, *right_end;
    long a = strtol(left, &left_end, 10), b = strtol(right, &right_end, 10);
    if (!*left || !*right || *left_end || *right_end)
        return UNDECIDED;
    return truth_of(is_one_of(symbol, a < b   ? "-lt -le -ne"
                                      : a > b ? "-gt -ge -ne"
                                              : "-eq -le -ge"));
}

enum truth shell_test(struct words words)
{
    bool negates = words.count > 1 && strcmp(words.items[0].text, "!") == 0;
    words = words_after(words, negates);
    for (size_t i = 0; i < words.count; i++)
        if (!is_exact(words.items[i].text))
            return UNDECIDED;
    const struct value *word = words.items;
    enum truth truth = UNDECIDED;
    if (words.count < 2)
        truth = truth_of(words.count && *word[0].text);
    else if (words.count == 2 && is_one_of(word[0].text, "-n -z"))
        truth = truth_of((word[0].text[1] == 'z') == !*word[1].text);
    else if (words.count == 2 && is_one_of(word[0].text, "-e -f -x") &&
             is_one_of(word[1].text, "/bin/sh /bin/bash"))
        truth = IS_TRUE;
    else if (words.count == 3 && is_one_of(word[1].text, "= == !="))
        truth = truth_of((*word[1].text == '=') == !strcmp(word[0].text, word[2].text));
    else if (words.count == 3 && is_one_of(word[1].text, "-eq -ne -lt -le -gt -ge"))
        truth = compare_numbers(word[0].text, word[1].text, word[2].text);
    return negates ? truth_not(truth) : truth;
}

/* Expands a word, and puts a backslash before each of the `special` characters that was quoted. */
static const char *expand_pattern(struct shell *shell, const char *word, const char *special)
{
    auto_buffer struct buffer pattern = {0};
    for (const char *at = word, *end; *at && scan_continues(shell->scan); at = end) {
        bool is_quoted = strchr("'\"", *at);
        for (end = at; !is_quoted && *end && !strchr("\\'\"", *end);)
            end = strncmp(end, "$(", 2) == 0 ? shell_skip_group(end + 1) : end + 1;
        if (*at == '\\') {
            end = at + 1 + (at[1] != '\0');
            buffer_add(&pattern, at, (size_t)(end - at));
            continue;
        }
        end = is_quoted ? shell_skip_group(at) : end;
        const char *part = scan_text(shell->scan, (struct bytes){at, (size_t)(end - at)});
        for (const char *text = shell_expand_whole(shell, part).text; *text; text++)
            buffer_format(&pattern, is_quoted && strchr(special, *text) ? "\\%c" : "%c", *text);
    }
    return scan_text(shell->scan, buffer_bytes(&pattern));
}

enum truth shell_matches(struct shell *shell, const char *text, const char *word)
{
    const char *pattern = expand_pattern(shell, word, "*?[\\");
    if (strcmp(pattern, "*") == 0)
        return IS_TRUE;
    if (!is_exact(text) || strlen(text) + strlen(pattern) > MAX_MATCHED_SIZE ||
        strpbrk(pattern, "(~" HOLE ITEM))
        return UNDECIDED;
    return truth_of(fnmatch(pattern, text, 0) == 0);
}

/* The lexer has split a regular expression at its brackets and bars. */
static enum truth read_regex_match(struct cursor *cursor, const char *text)
{
    struct shell *shell = cursor->shell;
    const char *word = "";
    while (!is_at(cursor, SHELL_WORD, "]]") && !is_at(cursor, SHELL_OPERATOR, "&& ||"))
        word = scan_concat(shell->scan, word, cursor->at++->text);
    const char *pattern = expand_pattern(shell, word, ".*+?[]()|^$\\");
    return is_exact(text) ? pattern_matches(pattern, text, false) : UNDECIDED;
}

static enum truth read_alternatives(struct cursor *cursor);

static enum truth read_comparison(struct cursor *cursor)
{
    struct shell *shell = cursor->shell;
    if (take(cursor, SHELL_WORD, "!"))
        return truth_not(read_comparison(cursor));
    if (take(cursor, SHELL_OPERATOR, "(")) {
        enum truth truth = read_alternatives(cursor);
        return take(cursor, SHELL_OPERATOR, ")") ? truth : UNDECIDED;
    }
    auto_words struct words words = {0};
    while (cursor->at->kind == SHELL_WORD && !is_at(cursor, SHELL_WORD, "]]")) {
        if (words.count == 1 && take(cursor, SHELL_WORD, "=~"))
            return read_regex_match(cursor, words.items[0].text);
        if (words.count == 1 && is_at(cursor, SHELL_WORD, "= == !=") &&
            !is_one_of(cursor->at[1].text, "]]")) {
            bool negates = *cursor->at->text == '!';
            cursor->at += 2;
            enum truth truth = shell_matches(shell, words.items[0].text, cursor->at[-1].text);
            return negates ? truth_not(truth) : truth;
        }
        words_add(&words, shell_expand_whole(shell, cursor->at++->text));
    }
    return shell_test(words);
}

static enum truth read_alternatives(struct cursor *cursor)
{
    enum truth any = IS_FALSE;
    do {
        enum truth all = IS_TRUE;
        do
            all = truth_and(all, read_comparison(cursor));
        while (take(cursor, SHELL_OPERATOR, "&&"));
        any = truth_or(any, all);
    } while (take(cursor, SHELL_OPERATOR, "||"));
    return any;
}

bool shell_read_test(struct cursor *cursor)
{
    struct shell *shell = cursor->shell;
    if (!shell->scan->report->is_close || !is_at(cursor, SHELL_WORD, "[["))
        return false;
    struct cursor end = *cursor;
    while (!take(&end, SHELL_WORD, "]]")) {
        if (end.at->kind == SHELL_END || is_at(&end, SHELL_OPERATOR, ";") ||
            end.at++ - cursor->at == MAX_TEST_TOKENS)
            return false;
    }
    unsigned mark = shell->scan->flow.unsure_uses;
    cursor->at++;
    shell->is_testing = true;
    enum truth truth = read_alternatives(cursor);
    shell->is_testing = false;
    for (; cursor->at + 1 < end.at; cursor->at++) {
        truth = UNDECIDED;
        (void)shell_expand_whole(shell, cursor->at->text);
    }
    cursor->at = end.at;
    shell->status = flow_decide(shell->scan, mark, truth);
    return true;
}

/* Returns the number that a word of an arithmetic test stands for, or a hole. */
static const char *number_of(struct shell *shell, struct bytes word)
{
    const char *text = scan_text(shell->scan, word);
    if (!text[strspn(text, "0123456789")])
        return text;
    struct value value = shell_variable(shell, text + (*text == '$'));
    return value.type == TYPE_NULL ? "0" : value.text;
}

bool shell_test_numbers(struct shell *shell, const char *command)
{
    static const char *const symbols[][2] = {{"==", "-eq"}, {"!=", "-ne"}, {"<=", "-le"},
                                             {">=", "-ge"}, {"<", "-lt"},  {">", "-gt"},
                                             {"", "-ne"}};
    const char *at = command + strspn(command, "( ");
    bool negates = *at == '!';
    at += negates + strspn(at + negates, " ");
    struct bytes left = {at, strspn(at, IDENTIFIER_CHARACTERS "$#")};
    at += left.size + strspn(at + left.size, " ");
    size_t i = 0;
    while (!bytes_start_with(bytes_of(at), symbols[i][0]))
        i++;
    at += strlen(symbols[i][0]);
    at += strspn(at, " ");
    struct bytes right = {at, strspn(at, IDENTIFIER_CHARACTERS "$#")};
    at += right.size + strspn(at + right.size, " ");
    if (strcmp(at, "))") != 0 || !left.size || !right.size != !*symbols[i][0] ||
        (negates && right.size))
        return false;
    enum truth truth = compare_numbers(number_of(shell, left), symbols[i][1],
                                       right.size ? number_of(shell, right) : "0");
    shell->status = negates ? truth_not(truth) : truth;
    return true;
}

COMMAND(run_test)
{
    struct words words = invocation->arguments;
    words.count -= *invocation->name == '[' && words.count;
    if (strcmp(invocation->name, "[[") != 0)
        invocation->shell->status = shell_test(words);
    return plain_value("");
}

COMMAND(run_constant)
{
    invocation->shell->status = truth_of(strcmp(invocation->name, "false") != 0);
    return plain_value("");
}

/* Decides "grep PATTERN" on one line of input. */
enum truth grep_matches(const struct invocation *invocation, const char *input)
{
    struct bytes line = {input, strcspn(input, "\n")};
    const char *pattern = operand(invocation, 0).text;
    if (!invocation->scan->report->is_close || invocation->operands.count != 1 ||
        (line.data[line.size] && line.data[line.size + 1]) || !is_exact(input) || has_hole(pattern))
        return UNDECIDED;
    for (size_t i = 0; i < invocation->options.count; i++)
        if (!is_one_of(invocation->options.items[i].text, "-q -s -i -E -F"))
            return UNDECIDED;
    const char *text = scan_text(invocation->scan, line);
    bool ignores_case = has_option(invocation, "-i");
    if (has_option(invocation, "-F"))
        return truth_of(ignores_case ? strcasestr(text, pattern) : strstr(text, pattern));
    if (*invocation->name == 'e' || has_option(invocation, "-E"))
        return pattern_matches(pattern, text, ignores_case);
    /* In a basic expression, these are operators only after a backslash. */
    auto_buffer struct buffer extended = {0};
    for (const char *at = pattern; *at; at++) {
        bool is_operator = *at == '\\' && at[1] && strchr("|()+?", at[1]);
        at += is_operator;
        buffer_format(&extended, !is_operator && strchr("|()+?", *at) ? "\\%c" : "%c", *at);
    }
    return pattern_matches(buffer_bytes(&extended).data, text, ignores_case);
}
