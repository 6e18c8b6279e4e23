/* The shell's grammar: simple commands, compound commands, pipelines and lists. Every branch is
 * taken, and each loop over known words is unrolled. */
#include "analysis/rules/shell/shell.h"

#include "analysis/rules/acts.h"
#include "analysis/rules/scan.h"
#include "analysis/rules/shell/reader.h"
#include "base/cleanup.h"

struct function {
    const struct shell_token *body;
    bool active;
    unsigned branches; /* The shell's count when the function was entered. */
};

/* A position in tokenised shell code. */
struct cursor {
    struct shell *shell;
    const struct shell_token *at;
};

/* Where a command reads from and writes to. */
struct streams {
    struct value input;
    struct words outputs; /* These are paths or connections. */
};

static bool is_at(const struct cursor *cursor, enum shell_token_kind kind, const char *texts)
{
    return cursor->at->kind == kind && is_one_of(cursor->at->text, texts);
}

static bool take(struct cursor *cursor, enum shell_token_kind kind, const char *texts)
{
    bool found = is_at(cursor, kind, texts);
    cursor->at += found;
    return found;
}

/* Reads one command, and returns what it prints. */
static struct value run_command(struct cursor *cursor, struct value input);

enum { MAX_PARAMETERS = 9 };

static void redirect_to_network(struct shell *shell, const char *path, struct streams *streams)
{
    shell->connection = act_connect(shell->scan, path + strlen("/dev/tcp/"));
    streams->input = unknown_value(shell->connection.taints);
    words_add(&streams->outputs, shell->connection);
}

static void read_redirection(struct cursor *cursor, struct streams *streams)
{
    struct shell *shell = cursor->shell;
    const char *symbol = cursor->at++->text;
    const struct shell_token *token = cursor->at;
    if (token->kind == SHELL_END || token->kind == SHELL_OPERATOR)
        return;
    cursor->at++;
    if (token->kind == SHELL_LITERAL_DOCUMENT) {
        streams->input =
            (struct value){token->text, has_hole(token->text) ? shell->hole_taints : 0};
        return;
    }
    struct value target = token->kind == SHELL_DOCUMENT ? shell_expand_document(shell, token->text)
                                                        : shell_expand_whole(shell, token->text);
    bool is_descriptor = symbol[1] == '&' && !target.text[strspn(target.text, "0123456789-")];
    if (matches_one_of(symbol, "<<*"))
        streams->input = target;
    else if (matches_one_of(target.text, "/dev/tcp/* /dev/udp/*"))
        redirect_to_network(shell, target.text, streams);
    else if (is_descriptor && is_one_of(target.text, "0 1 2 -"))
        return;
    else if (is_descriptor && *symbol == '<')
        streams->input = unknown_value(shell->connection.taints);
    else if (is_descriptor)
        words_add(&streams->outputs, shell->connection);
    else if (strcmp(symbol, "<") == 0)
        streams->input = act_read(shell->scan, target.text);
    else
        words_add(&streams->outputs, plain_value(target.text));
}

/* Sends a command's output where it was redirected, and frees the streams. Returns what is left. */
static struct value redirect_output(struct scan *scan, struct streams *streams, struct value output)
{
    bool diverted = false;
    for (size_t i = 0; i < streams->outputs.count; i++) {
        struct value target = streams->outputs.items[i];
        if (target.taints & TAINT_SOCKET)
            act_send(scan, target, output.taints);
        else
            act_write(scan, target.text, output);
        /* Perhaps only the errors go to /dev/null, so the output is kept. */
        diverted |= strcmp(target.text, "/dev/null") != 0;
    }
    words_free(&streams->outputs);
    return diverted ? unknown_value(output.taints) : output;
}

static struct value expand_array(struct shell *shell, const char *elements)
{
    struct scan *scan = shell->scan;
    auto_free struct shell_token *tokens = shell_tokenise(scan, elements, scan->line);
    auto_words struct words fields = {0};
    for (const struct shell_token *token = tokens; token->kind != SHELL_END; token++)
        if (token->kind == SHELL_WORD)
            shell_expand(shell, token->text, &fields);
    return words_join(scan, fields, ITEM);
}

/* Returns false if the word is not NAME=VALUE. */
static bool assign(struct shell *shell, const char *word)
{
    size_t size = strspn(word, IDENTIFIER_CHARACTERS);
    bool appends = word[size] == '+';
    if (size == 0 || word[size + appends] != '=')
        return false;
    const char *source = word + size + appends + 1;
    if (!scan_enter(shell->scan))
        return true;
    struct value value =
        *source == '(' ? expand_array(shell, source + 1) : shell_expand_whole(shell, source);
    scan_leave(shell->scan);
    const char *name = scan_text(shell->scan, (struct bytes){word, size});
    struct binding *variable = names_obtain(&shell->variables, name);
    if (appends && *source == '(')
        variable->value = scan_join(shell->scan, variable->value, plain_value(ITEM));
    variable->value = appends ? scan_join(shell->scan, variable->value, value) : value;
    return true;
}

static struct value run_function(struct shell *shell, struct function *function,
                                 struct words arguments, struct value input)
{
    if (!function)
        return unknown_value(input.taints);
    if (function->active || !scan_may_repeat(shell->scan)) {
        shell->recursed |= function->active && function->branches == shell->branches;
        return unknown_value(input.taints);
    }
    static const char *const names[MAX_PARAMETERS] = {"1", "2", "3", "4", "5", "6", "7", "8", "9"};
    struct value outer[MAX_PARAMETERS + 1];
    struct binding *all = names_obtain(&shell->variables, "@");
    outer[MAX_PARAMETERS] = all->value;
    all->value = arguments.count ? words_join(shell->scan, arguments, ITEM) : unknown_value(0);
    for (size_t i = 0; i < MAX_PARAMETERS; i++) {
        struct binding *parameter = names_obtain(&shell->variables, names[i]);
        outer[i] = parameter->value;
        parameter->value = i < arguments.count ? arguments.items[i] : unknown_value(0);
    }
    *function = (struct function){function->body, true, shell->branches};
    struct value output = run_command(&(struct cursor){shell, function->body}, input);
    function->active = false;
    all->value = outer[MAX_PARAMETERS];
    for (size_t i = 0; i < MAX_PARAMETERS; i++)
        names_obtain(&shell->variables, names[i])->value = outer[i];
    return output;
}

static struct value run_simple_command(struct cursor *cursor, struct value input)
{
    struct shell *shell = cursor->shell;
    struct streams streams = {input};
    auto_words struct words words = {0};
    int line = cursor->at->line;
    scan_set_line(shell->scan, line);
    while (take(cursor, SHELL_WORD, "export local declare readonly typeset"))
        for (; cursor->at->kind == SHELL_WORD; cursor->at++)
            if (!assign(shell, cursor->at->text))
                (void)shell_expand_whole(shell, cursor->at->text);
    while (cursor->at->kind != SHELL_END && cursor->at->kind != SHELL_OPERATOR) {
        if (cursor->at->kind == SHELL_REDIRECT) {
            read_redirection(cursor, &streams);
            continue;
        }
        const char *word = cursor->at++->text;
        if (words.count || !assign(shell, word))
            shell_expand(shell, word, &words);
    }
    scan_set_line(shell->scan, line);

    struct binding *named = words.count ? names_find(&shell->functions, words.items[0].text) : NULL;
    struct value output = plain_value("");
    if (named && (named->body || shell->definitions))
        output = run_function(shell, named->body, words_after(words, 1), streams.input);
    else if (words.count)
        output = command_run(shell, words, streams.input);
    scan_set_line(shell->scan, line);
    return redirect_output(shell->scan, &streams, output);
}

/* Only the start of a list's output is kept. */
enum { MAX_OUTPUT_SIZE = 1024 };

static struct value run_list(struct cursor *cursor, struct value input);

static void skip_new_lines(struct cursor *cursor)
{
    while (take(cursor, SHELL_OPERATOR, ";"))
        continue;
}

/* Returns the name of the function whose definition starts at `at`, or NULL. */
static const char *defined_name(const struct shell_token *at)
{
    if (at->kind != SHELL_WORD)
        return NULL;
    if (is_one_of(at->text, "function") && at[1].kind == SHELL_WORD)
        return at[1].text;
    return is_one_of(at[1].text, "(") && is_one_of(at[2].text, ")") ? at->text : NULL;
}

/* Functions are declared first, because one may call another that is defined further down and is
 * named like a command. */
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
    (void)run_command(cursor, unknown_value(0));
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
    struct loop_counts before = scan->loop_counts;
    struct value output = run_list(cursor, input);
    (void)take(cursor, SHELL_WORD, "done");
    if (is_unbounded)
        scan_end_unbounded_loop(scan, before);
    return unknown_value(output.taints);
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
        output.taints |= run_loop_body(cursor, input, strcmp(name, "((;;))") == 0).taints;
    }
    return output;
}

static struct value run_case(struct cursor *cursor, struct value input)
{
    struct value output = unknown_value(0);
    if (cursor->at->kind == SHELL_WORD)
        guard_note_tested(cursor->shell->scan,
                          shell_expand_whole(cursor->shell, cursor->at++->text).text);
    do {
        while (cursor->at->kind != SHELL_END && !take(cursor, SHELL_OPERATOR, ")")) {
            if (take(cursor, SHELL_WORD, "esac"))
                return output;
            cursor->at++; /* A pattern is not a command. */
        }
        output.taints |= run_list(cursor, input).taints;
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
        read_redirection(cursor, &streams);
    /* A redirection comes after the command, so the command is read again with that input. */
    if (streams.input.taints != input.taints && scan_may_repeat(cursor->shell->scan))
        output = compound->run(&start, streams.input);
    return redirect_output(cursor->shell->scan, &streams, output);
}

static struct value dispatch_command(struct cursor *cursor, struct value input)
{
    while (take(cursor, SHELL_WORD, "then else elif !"))
        continue;
    for (size_t i = 0; i < COUNT_OF(compounds); i++)
        if (take(cursor, compounds[i].kind, compounds[i].openers))
            return run_compound(cursor, &compounds[i], input);
    const char *name = defined_name(cursor->at);
    return name ? define_function(cursor, name) : run_simple_command(cursor, input);
}

static struct value run_command(struct cursor *cursor, struct value input)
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
    unsigned exits_and_waits = shell->scan->loop_counts.exits_and_waits;
    shell->recursed = false;
    struct value output = run_command(cursor, input);
    bool forks = false;
    while (take(cursor, SHELL_OPERATOR, "| |&")) {
        skip_new_lines(cursor);
        output = run_command(cursor, output);
        forks = true;
    }
    bool in_background = take(cursor, SHELL_OPERATOR, "&");
    if (in_background)
        shell->scan->loop_counts.exits_and_waits = exits_and_waits;
    if (shell->recursed && (forks || in_background))
        scan_note(shell->scan, ACT_SPAWN, first_word, WITHIN_ENDLESS_LOOP);
    else if (in_background)
        scan_note(shell->scan, ACT_SPAWN, first_word, 0);
    shell->recursed = false;
    return output;
}

/* Reads commands up to whatever closes the enclosing compound command. */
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
        cursor.at++; /* This skips a closer that matches no opener. */
        output = unknown_value(output.taints | run_list(&cursor, input).taints);
    }
    names_unwind(&shell->functions, outer_functions); /* Their bodies are freed with the tokens. */
    return output;
}

static void shell_free(struct shell *shell)
{
    names_free(&shell->variables);
    names_free(&shell->functions);
}

static void shell_begin(struct shell *shell, struct scan *scan, unsigned hole_taints)
{
    *shell = (struct shell){scan, hole_taints, .connection = unknown_value(0)};
    names_declare(&shell->variables, "IFS")->value = plain_value(" ");
    names_declare(&shell->variables, "0")->value = plain_value(OWN_SCRIPT);
}

struct value shell_read(struct scan *scan, struct value code)
{
    struct shell shell;
    shell_begin(&shell, scan, code.taints);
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
        shell_begin(&shell, scan, command.taints);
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
