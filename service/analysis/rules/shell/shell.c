/* Lists, pipelines and compound commands. Every branch is taken, and each loop over known words
 * is unrolled. */
#include "analysis/rules/shell/shell.h"

#include "analysis/rules/guards.h"
#include "analysis/rules/shell/cursor.h"
#include "base/cleanup.h"

/* Of the output of a list, only the start is kept. */
enum { MAX_OUTPUT_SIZE = 1024 };

static struct value run_list(struct cursor *cursor, struct value input);

static void skip_new_lines(struct cursor *cursor)
{
    while (take(cursor, SHELL_OPERATOR, ";"))
        continue;
}

/* The name of the function whose definition starts at `at`, or NULL. */
static const char *defined_name(const struct shell_token *at)
{
    if (at->kind != SHELL_WORD)
        return NULL;
    if (is_one_of(at->text, "function") && at[1].kind == SHELL_WORD)
        return at[1].text;
    return is_one_of(at[1].text, "(") && is_one_of(at[2].text, ")") ? at->text : NULL;
}

/* One function may call another that is defined further down, and is named like a command. */
static void announce_functions(struct shell *shell, const struct shell_token *tokens)
{
    for (; tokens->kind != SHELL_END && scan_continues(shell->scan); tokens++) {
        const char *name = defined_name(tokens);
        if (name)
            (void)names_obtain(&shell->functions, name);
    }
}

/* A function is read where it is defined, since it may be called in ways that are not seen. */
static struct value define_function(struct cursor *cursor, const char *name)
{
    struct shell *shell = cursor->shell;
    const char *directory = shell->scan->directory;
    cursor->at += name == cursor->at->text ? 1 : 2;
    if (take(cursor, SHELL_OPERATOR, "("))
        (void)take(cursor, SHELL_OPERATOR, ")");
    skip_new_lines(cursor);
    struct function *function = scan_allocate(shell->scan, sizeof *function);
    *function = (struct function){cursor->at, true, shell->branches};
    names_declare(&shell->functions, name)->body = function;
    shell->definitions++;
    (void)shell_run_command(cursor, unknown_value(0));
    shell->definitions--;
    function->active = false;
    shell->scan->directory = directory;
    return plain_value("");
}

static struct value run_loop_body(struct cursor *cursor, struct value input, bool is_unbounded)
{
    struct scan *scan = cursor->shell->scan;
    skip_new_lines(cursor);
    (void)take(cursor, SHELL_WORD, "do");
    struct pace before = scan->pace;
    struct value output = run_list(cursor, input);
    (void)take(cursor, SHELL_WORD, "done");
    if (is_unbounded)
        scan_end_unbounded_loop(scan, before);
    return unknown_value(output.marks);
}

static struct value run_while(struct cursor *cursor, struct value input)
{
    const struct shell_token *condition = cursor->at;
    (void)run_list(cursor, input);
    size_t size = (size_t)(cursor->at - condition);
    bool always = (size == 2 && is_one_of(condition->text, "true : ((1))")) ||
                  (size == 4 && strcmp(condition[1].text, "1") == 0);
    return run_loop_body(cursor, input, always);
}

static bool selects_by_name(const struct shell_token *body)
{
    for (; body->kind != SHELL_END && strcmp(body->text, "done") != 0; body++)
        if (is_one_of(body->text, "case = == != =~"))
            return true;
    return false;
}

static struct value run_for(struct cursor *cursor, struct value input)
{
    struct shell *shell = cursor->shell;
    const char *name = cursor->at->kind == SHELL_WORD ? cursor->at++->text : "";
    auto_words struct words items = {0};
    if (take(cursor, SHELL_WORD, "in"))
        while (cursor->at->kind == SHELL_WORD)
            shell_expand(shell, cursor->at++->text, &items);
    if (items.count == 0)
        words_add(&items, unknown_value(0));

    const struct shell_token *body = cursor->at;
    struct value output = unknown_value(0);
    for (size_t i = 0; i < items.count && (i == 0 || scan_may_repeat(shell->scan)); i++) {
        struct value item = items.items[i];
        if (strchr(item.text, '*') && selects_by_name(body))
            item.text = scan_narrow(shell->scan, item.text);
        names_obtain(&shell->variables, name)->value = item;
        cursor->at = body;
        output.marks |= run_loop_body(cursor, input, strcmp(name, "((;;))") == 0).marks;
    }
    return output;
}

static struct value run_case(struct cursor *cursor, struct value input)
{
    struct value output = unknown_value(0);
    if (cursor->at->kind == SHELL_WORD)
        guard_screen(cursor->shell->scan,
                     shell_expand_whole(cursor->shell, cursor->at++->text).text);
    do {
        while (cursor->at->kind != SHELL_END && !take(cursor, SHELL_OPERATOR, ")")) {
            if (take(cursor, SHELL_WORD, "esac"))
                return output;
            cursor->at++; /* a pattern, which is no command */
        }
        output.marks |= run_list(cursor, input).marks;
    } while (take(cursor, SHELL_OPERATOR, ";; ;& ;;&"));
    (void)take(cursor, SHELL_WORD, "esac");
    return output;
}

static struct value run_group(struct cursor *cursor, struct value input)
{
    struct value output = run_list(cursor, input);
    (void)take(cursor, SHELL_WORD, "} fi");
    return output;
}

static struct value run_subshell(struct cursor *cursor, struct value input)
{
    const char *directory = cursor->shell->scan->directory;
    struct value output = run_list(cursor, input);
    (void)take(cursor, SHELL_OPERATOR, ")");
    cursor->shell->scan->directory = directory;
    return output;
}

static const struct compound {
    const char *openers;
    struct value (*run)(struct cursor *cursor, struct value input);
    enum shell_token_kind kind;
    bool is_conditional;
} compounds[] = {
    {"{", run_group, SHELL_WORD},
    {"(", run_subshell, SHELL_OPERATOR},
    {"if", run_group, SHELL_WORD, true},
    {"case", run_case, SHELL_WORD, true},
    {"while until", run_while, SHELL_WORD, true},
    {"for select", run_for, SHELL_WORD, true},
};

static struct value run_compound(struct cursor *cursor, const struct compound *compound,
                                 struct value input)
{
    cursor->shell->branches += compound->is_conditional;
    struct streams streams = {input};
    struct cursor start = *cursor;
    struct value output = compound->run(cursor, input);
    while (cursor->at->kind == SHELL_REDIRECT)
        shell_read_redirection(cursor, &streams);
    /* Where its input comes from is written only after it. */
    if (streams.input.marks != input.marks && scan_may_repeat(cursor->shell->scan))
        output = compound->run(&start, streams.input);
    return shell_deliver(cursor->shell->scan, &streams, output);
}

static struct value dispatch_command(struct cursor *cursor, struct value input)
{
    while (take(cursor, SHELL_WORD, "then else elif !"))
        continue;
    for (size_t i = 0; i < COUNT_OF(compounds); i++)
        if (take(cursor, compounds[i].kind, compounds[i].openers))
            return run_compound(cursor, &compounds[i], input);
    const char *name = defined_name(cursor->at);
    return name ? define_function(cursor, name) : shell_run_simple_command(cursor, input);
}

struct value shell_run_command(struct cursor *cursor, struct value input)
{
    if (!scan_enter(cursor->shell->scan)) {
        cursor->at += cursor->at->kind != SHELL_END;
        return unknown_value(0);
    }
    struct value output = dispatch_command(cursor, input);
    scan_leave(cursor->shell->scan);
    return output;
}

static struct value run_pipeline(struct cursor *cursor, struct value input)
{
    struct shell *shell = cursor->shell;
    const char *first_word = cursor->at->text;
    unsigned brakes = shell->scan->pace.brakes;
    shell->recursed = false;
    struct value output = shell_run_command(cursor, input);
    bool forks = false;
    while (take(cursor, SHELL_OPERATOR, "| |&")) {
        skip_new_lines(cursor);
        output = shell_run_command(cursor, output);
        forks = true;
    }
    bool in_background = take(cursor, SHELL_OPERATOR, "&");
    if (in_background)
        shell->scan->pace.brakes = brakes;
    if (shell->recursed && (forks || in_background))
        scan_note(shell->scan, ACT_SPAWN, first_word, WITHIN_ENDLESS_LOOP);
    else if (in_background)
        scan_note(shell->scan, ACT_SPAWN, first_word, 0);
    shell->recursed = false;
    return output;
}

/* Up to whatever closes a compound command. */
static struct value run_list(struct cursor *cursor, struct value input)
{
    struct scan *scan = cursor->shell->scan;
    struct value output = plain_value("");
    while (cursor->at->kind != SHELL_END && scan_continues(scan) &&
           !is_at(cursor, SHELL_WORD, "} fi do done esac") &&
           !is_at(cursor, SHELL_OPERATOR, ") ;; ;& ;;&")) {
        if (take(cursor, SHELL_OPERATOR, "&& ||")) {
            cursor->shell->branches++;
        } else if (!take(cursor, SHELL_OPERATOR, ";")) {
            struct value printed = run_pipeline(cursor, input);
            if (strnlen(output.text, MAX_OUTPUT_SIZE) == MAX_OUTPUT_SIZE)
                printed.text = HOLE;
            output = scan_join(scan, output, printed);
        }
    }
    return output;
}

struct value shell_interpret(struct shell *shell, const char *code, struct value input)
{
    auto_free struct shell_token *tokens = shell_tokenise(shell->scan, code, shell->scan->line);
    const struct binding *outer_functions = shell->functions.newest;
    announce_functions(shell, tokens);
    struct cursor cursor = {shell, tokens};
    struct value output = run_list(&cursor, input);
    while (cursor.at->kind != SHELL_END && scan_continues(shell->scan)) {
        cursor.at++; /* a closer of nothing */
        output = unknown_value(output.marks | run_list(&cursor, input).marks);
    }
    names_unwind(&shell->functions, outer_functions); /* their bodies go with the tokens */
    return output;
}

static void shell_free(struct shell *shell)
{
    names_free(&shell->variables);
    names_free(&shell->functions);
}

static void shell_begin(struct shell *shell, struct scan *scan, unsigned hole_marks)
{
    *shell = (struct shell){scan, hole_marks, .connection = unknown_value(0)};
    names_declare(&shell->variables, "IFS")->value = plain_value(" ");
    names_declare(&shell->variables, "0")->value = plain_value(OWN_SCRIPT);
}

struct value shell_read(struct scan *scan, struct value code)
{
    struct shell shell;
    shell_begin(&shell, scan, code.marks);
    const char *directory = scan->directory;
    struct value output = shell_interpret(&shell, code.text, scan->input);
    scan->directory = directory;
    shell_free(&shell);
    return output;
}

struct value shell_run(struct scan *scan, struct value command, struct value input)
{
    struct value outer_input = scan->input, output;
    scan->input = input;
    if (is_list(command.text) && strchr(command.text + 1, *ITEM)) {
        struct shell shell;
        shell_begin(&shell, scan, command.marks);
        auto_words struct words words = {0};
        words_add_list(scan, &words, command);
        output = words.count ? command_run(&shell, words, input) : unknown_value(0);
        shell_free(&shell);
    } else {
        command.text += is_list(command.text);
        output = scan_nested(scan, SYNTAX_BASH, command);
    }
    scan->input = outer_input;
    return output;
}
