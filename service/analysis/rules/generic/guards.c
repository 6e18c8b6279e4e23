/* Finds the code that a condition keeps from running, for the close reading. Only a literal or one
 * check of a path's prefix is decided. This looks ahead in the text without judging it, and a guard
 * ends at the first thing that is not understood, so that doubt never clears an act. */
#include "analysis/rules/generic/reader.h"

enum { MAX_LOOKAHEAD = 4096, MAX_LINE_SIZE = 256, MAX_BRACKETS = 4 };

/* Code after these may be reached in another way than from the code before them. */
#define ENTRY_WORDS "case default def fn func function class impl"
#define RUBY_ENDING_WORDS "end else elsif when in rescue ensure BEGIN"
#define BRANCHING_WORDS "if unless else while until for foreach do and or rescue function"
#define PRINTERS "puts warn echo print* eprint* cat message fmt.*rint* log.Print* System.*.print*"

struct condition {
    enum truth truth;
    const char *path; /* The truth is that for this path. It is NULL for a literal. */
};

static struct generic_reader ahead_of(const struct generic_reader *reader, const char *start,
                                      size_t max_size)
{
    struct generic_reader ahead = {.scan = reader->scan, .language = reader->language};
    ahead.rest = (struct bytes){start, strnlen(start, max_size)};
    return ahead;
}

static void skip_blanks(struct generic_reader *ahead)
{
    while (is_at_one_of(ahead, " \t\r"))
        skip(ahead, 1);
}

static bool take_token(struct generic_reader *ahead, const char *token)
{
    skip_blanks(ahead);
    return take(ahead, token);
}

static const char *take_dotted_name(struct generic_reader *ahead)
{
    skip_blanks(ahead);
    const char *start = ahead->rest.data;
    while (generic_take_name(ahead).size && (take(ahead, ".") || take(ahead, "::")))
        continue;
    return scan_text(ahead->scan, (struct bytes){start, (size_t)(ahead->rest.data - start)});
}

/* Takes a string that is on one line, and has no other string within an interpolation. */
static bool take_string(struct generic_reader *ahead)
{
    struct bytes text = ahead->rest;
    if (!is_at_one_of(ahead, "\"'") || bytes_start_with(text, "\"\"\""))
        return false;
    int braces = 0;
    for (size_t at = 1; at < text.size && text.data[at] != '\n';
         at += 1 + (text.data[at] == '\\')) {
        if (text.data[at] == *text.data) {
            skip(ahead, braces ? 0 : at + 1);
            return !braces;
        }
        braces += (text.data[at] == '{') - (braces && text.data[at] == '}');
    }
    return false;
}

/* Conditions */

/* A variable that is set twice may hold either value. */
static const char *sure_text(const struct generic_reader *reader, const char *name)
{
    const struct binding *variable = names_find(&reader->variables, name);
    return variable && !variable->is_never_sure ? variable->value.text : HOLE;
}

static const char *take_text(const struct generic_reader *reader, struct generic_reader *ahead)
{
    (void)take_token(ahead, "&");
    const char *start = ahead->rest.data;
    if (!take_string(ahead))
        return sure_text(reader, take_dotted_name(ahead));
    const char *text =
        scan_text(ahead->scan, (struct bytes){start + 1, (size_t)(ahead->rest.data - start - 2)});
    return strpbrk(text, "\\{$#") ? HOLE : text;
}

/* Some checks compare characters and others whole names. This decides only where both agree. */
static enum truth has_prefix(const char *path, const char *prefix)
{
    size_t size = strlen(prefix);
    if (!size || !*path || has_hole(path) || has_hole(prefix) || is_list(path) || is_list(prefix) ||
        matches_one_of(path, "*//* */./*") || matches_one_of(prefix, "*//* */./* */."))
        return UNDECIDED;
    bool ends_name = prefix[size - 1] == '/';
    if (strncmp(path, prefix, size - ends_name) != 0)
        return IS_FALSE;
    char next = path[size - ends_name];
    return next == '/' || (!next && !ends_name) ? IS_TRUE : UNDECIDED;
}

static struct condition take_check(const struct generic_reader *reader,
                                   struct generic_reader *ahead, const char *name)
{
    const char *path = NULL;
    bool is_position = strcmp(name, "strpos") == 0;
    (void)take(ahead, "?");
    if (!take(ahead, "(") || names_find(&reader->variables, name))
        return (struct condition){0};
    if (matches_one_of(name, "*.start_with *.starts_with *.startsWith")) {
        struct bytes owner = {name, (size_t)(strrchr(name, '.') - name)};
        path = sure_text(reader, scan_text(reader->scan, owner));
    } else if (is_position || is_one_of(name, "str_starts_with strings.HasPrefix startsWith")) {
        path = take_text(reader, ahead);
        path = take_token(ahead, ",") ? path : NULL;
    }
    enum truth truth = path ? has_prefix(path, take_text(reader, ahead)) : UNDECIDED;
    if (!take_token(ahead, ")"))
        return (struct condition){0};
    if (is_position && !take_token(ahead, "=== 0"))
        truth = take_token(ahead, "!== 0") ? truth_not(truth) : UNDECIDED;
    return (struct condition){truth, path};
}

static struct condition take_condition(const struct generic_reader *reader,
                                       struct generic_reader *ahead)
{
    bool is_negated = false;
    int brackets = 0;
    for (int i = 0; i < MAX_BRACKETS; i++) {
        is_negated ^= take_token(ahead, "!") || (reader->is_ruby && take(ahead, "not "));
        brackets += take_token(ahead, "(");
    }
    const char *name = take_dotted_name(ahead);
    bool is_r = strcmp(reader->language->name, "r") == 0;
    struct condition condition = {0};
    if (!is_one_of(name, is_r ? "TRUE FALSE" : "true false"))
        condition = take_check(reader, ahead, name);
    else if (!names_find(&reader->variables, name))
        condition.truth = truth_of(is_one_of(name, "true TRUE"));
    while (brackets && take_token(ahead, ")"))
        brackets--;
    /* The negation would apply before the comparison. */
    if (brackets || (is_negated && strcmp(name, "strpos") == 0))
        return (struct condition){0};
    condition.truth = is_negated ? truth_not(condition.truth) : condition.truth;
    return condition;
}

/* Takes all that follows Ruby's "if" or "unless". */
static struct condition take_ruby_condition(const struct generic_reader *reader,
                                            struct generic_reader *ahead, bool is_unless)
{
    struct condition condition = take_condition(reader, ahead);
    skip_blanks(ahead);
    if (*ahead->rest.data && !is_at_one_of(ahead, "\n;}#") && !take(ahead, "then "))
        return (struct condition){0};
    struct generic_reader next = *ahead;
    (void)generic_skip_space(&next);
    if (is_at_one_of(&next, ".&|")) /* The condition goes on in the next line. */
        return (struct condition){0};
    condition.truth = is_unless ? truth_not(condition.truth) : condition.truth;
    return condition;
}

/* Branches */

/* Goes to the end of the enclosing block, or of one statement, or less far if in doubt. */
static void skip_code(const struct generic_reader *reader, struct generic_reader *ahead,
                      bool is_one_statement)
{
    for (int depth = 0; ahead->rest.size;) {
        struct generic_reader before = *ahead;
        bool may_end = is_one_statement && !depth;
        bool ends = generic_skip_space(ahead) && may_end;
        const char *name = scan_text(ahead->scan, generic_take_name(ahead));
        if (*name) {
            /* A name before a quote starts a raw string. */
            ends |= is_one_of(name, ENTRY_WORDS) || is_at_one_of(ahead, "\"'#") ||
                    (reader->is_ruby && is_one_of(name, RUBY_ENDING_WORDS)) ||
                    (may_end && strcmp(name, "else") == 0);
            (void)take(ahead, "?");
        } else if (!take_string(ahead)) {
            depth += is_at_one_of(ahead, "([{") - is_at_one_of(ahead, ")]}");
            ends |= depth < 0 || is_at_one_of(ahead, reader->is_ruby ? "\"'`%/?$" : "\"'`\\") ||
                    bytes_start_with(ahead->rest, "<<") || (may_end && is_at_one_of(ahead, ";,"));
            skip(ahead, 1);
        }
        if (ends) {
            *ahead = before;
            return;
        }
    }
}

static bool is_leaving(const struct generic_reader *reader, const char *name)
{
    static const char *const words[][2] = {
        {"ruby", "return next break raise fail abort exit"},
        {"php", "return continue break throw exit die"},
        {"java", "return continue break throw System.exit"},
        {"go", "return continue break panic os.Exit log.Fatal*"},
        {"rust", "return continue break panic process::exit std::process::exit"},
        {"r", "return next break stop quit q"},
    };
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcmp(reader->language->name, words[i][0]) == 0)
            return matches_one_of(name, words[i][1]) && !names_find(&reader->variables, name);
    return false;
}

static bool has_branch(struct generic_reader code)
{
    while (code.rest.size) {
        struct bytes name = generic_take_name(&code);
        if (is_one_of(scan_text(code.scan, name), BRANCHING_WORDS) ||
            (!name.size && is_at_one_of(&code, "{?|&")))
            return true;
        skip(&code, !name.size && !take_string(&code));
    }
    return false;
}

/* Whether the code does nothing but print, and then leaves. */
static bool leaves(const struct generic_reader *reader, const char *start, const char *end)
{
    struct generic_reader code = ahead_of(reader, start, (size_t)(end - start));
    if (has_branch(code))
        return false;
    for (;;) {
        do
            (void)generic_skip_space(&code);
        while (take(&code, ";"));
        const char *name = take_dotted_name(&code);
        if (!matches_one_of(name, PRINTERS))
            return is_leaving(reader, name) && !take_token(&code, "=") && !take(&code, "<-");
        skip_code(reader, &code, true);
    }
}

/* Returns where the text before `at` starts on its line, without its indentation. */
static const char *line_start(const struct generic_reader *reader, const char *at)
{
    const char *start = at;
    while (start > reader->source && !strchr("\n;", start[-1]) && at - start < MAX_LINE_SIZE)
        start--;
    return start + strspn(start, " \t");
}

/* Whether the statement at `at` is no part of the one before, such as its body with no braces. */
static bool stands_alone(const struct generic_reader *reader, const char *at)
{
    enum { MAX_LINES = 32 };
    for (int i = 0; i < MAX_LINES; i++) {
        const char *start = at;
        while (start > reader->source && start[-1] != '\n')
            if (at - --start > MAX_LINE_SIZE)
                return false;
        /* The last thing on the line that is not a comment decides. */
        struct generic_reader line = ahead_of(reader, start, (size_t)(at - start));
        const char *end = NULL, *name = "";
        for ((void)generic_skip_space(&line); line.rest.size; (void)generic_skip_space(&line)) {
            name = scan_text(line.scan, generic_take_name(&line));
            skip(&line, !*name && !take_string(&line));
            end = line.rest.data;
        }
        if (end && strchr("{};", end[-1]))
            return true;
        if (end)
            return !strchr("\\&|,=(:/", end[-1]) && !is_one_of(name, "and or if unless") &&
                   (reader->is_ruby || !has_branch(ahead_of(reader, start, (size_t)(end - start))));
        if (start == reader->source)
            return true;
        at = start - 1;
    }
    return false;
}

/* Guards the code from `ahead` on, and goes past it. */
static void add_guard(struct generic_reader *reader, struct generic_reader *ahead,
                      bool is_one_statement, const char *path)
{
    const char *start = ahead->rest.data;
    skip_code(reader, ahead, is_one_statement);
    for (size_t i = 0; i < COUNT_OF(reader->guards); i++) {
        if (!reader->guards[i].end || reader->guards[i].end < reader->rest.data) {
            reader->guards[i] = (struct generic_guard){start, ahead->rest.data, path};
            return;
        }
    }
}

static void note_ruby_branch(struct generic_reader *reader, struct generic_reader *ahead,
                             struct bytes keyword)
{
    struct condition condition = take_ruby_condition(reader, ahead, *keyword.data == 'u');
    const char *start = line_start(reader, keyword.data), *body = ahead->rest.data;
    if (condition.truth == UNDECIDED || !stands_alone(reader, start))
        return;
    if (start != keyword.data) {
        if (condition.truth == IS_TRUE && leaves(reader, start, keyword.data))
            add_guard(reader, ahead, false, condition.path);
    } else if (condition.truth == IS_FALSE) {
        add_guard(reader, ahead, false, condition.path);
    } else {
        skip_code(reader, ahead, false);
        const char *end = ahead->rest.data;
        (void)generic_skip_space(ahead);
        const char *word = take_dotted_name(ahead);
        if (strcmp(word, "else") == 0 ? !has_branch(ahead_of(reader, body, (size_t)(end - body)))
                                      : strcmp(word, "end") == 0 && is_at_one_of(ahead, "\r\n;") &&
                                            leaves(reader, body, end))
            add_guard(reader, ahead, false, condition.path);
    }
}

static void note_branch(struct generic_reader *reader, struct generic_reader *ahead,
                        struct bytes keyword)
{
    struct condition condition = take_condition(reader, ahead);
    (void)generic_skip_space(ahead);
    bool has_braces = take(ahead, "{");
    if (condition.truth == UNDECIDED ||
        (!has_braces && is_one_of(reader->language->name, "go rust")))
        return;
    if (condition.truth == IS_FALSE) {
        add_guard(reader, ahead, !has_braces, condition.path);
        return;
    }
    const char *body = ahead->rest.data;
    skip_code(reader, ahead, !has_braces);
    const char *end = ahead->rest.data;
    (void)generic_skip_space(ahead);
    if (has_braces && !take(ahead, "}"))
        return;
    bool has_else = take_token(ahead, "else") && take_token(ahead, "{");
    if (has_else || (stands_alone(reader, keyword.data) && leaves(reader, body, end)))
        add_guard(reader, ahead, false, condition.path);
}

void generic_note_keyword(struct generic_reader *reader, struct bytes keyword)
{
    if (!reader->follows_conditions ||
        !(bytes_equal(keyword, bytes_of("if")) ||
          (reader->is_ruby && bytes_equal(keyword, bytes_of("unless")))))
        return;
    struct generic_reader ahead = ahead_of(reader, reader->rest.data, MAX_LOOKAHEAD);
    (reader->is_ruby ? note_ruby_branch : note_branch)(reader, &ahead, keyword);
}

static bool covers(const char *checked, const char *path)
{
    return !checked || (path && strcmp(checked, path) == 0);
}

bool generic_is_guarded(const struct generic_reader *reader, const char *start, const char *path)
{
    if (!reader->follows_conditions)
        return false;
    for (size_t i = 0; i < COUNT_OF(reader->guards); i++) {
        const struct generic_guard *guard = &reader->guards[i];
        if (guard->end && guard->start <= start && start < guard->end && covers(guard->path, path))
            return true;
    }
    /* In Ruby the condition may follow the act on its line. */
    struct generic_reader ahead = ahead_of(reader, reader->rest.data, MAX_LINE_SIZE);
    bool is_unless = take_token(&ahead, "unless ");
    if (!reader->is_ruby || line_start(reader, reader->rest.data) >= reader->rest.data ||
        !(is_unless || take(&ahead, "if ")))
        return false;
    struct condition condition = take_ruby_condition(reader, &ahead, is_unless);
    return condition.truth == IS_FALSE && covers(condition.path, path);
}
