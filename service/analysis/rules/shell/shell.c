/* The shell's grammar: simple commands, functions, groups, pipelines and lists. */
#include "analysis/rules/shell/shell.h"

#include "analysis/rules/acts.h"
#include "analysis/rules/inputs.h"
#include "analysis/rules/shell/reader.h"
#include "base/cleanup.h"

struct function {
    const struct shell_token *body;
    bool active;
    unsigned branches; /* The shell's count when the function was entered. */
};

/* Where a command reads from and writes to. */
struct streams {
    struct value input;
    struct words outputs; /* These are paths or connections. */
};

enum { MAX_OUTPUT_SIZE = 1024, MAX_PREFIXES = 8 };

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

static struct value run_function(struct shell *shell, struct function *function,
                                 struct words arguments, struct value input)
{
    struct scan *scan = shell->scan;
    if (!function)
        return unknown_value(input.taints);
    if (function->active || !scan_may_repeat(scan)) {
        shell->recursed |= function->active && function->branches == shell->branches;
        flow_doubt(scan);
        return unknown_value(input.taints);
    }
    struct shell outer = *shell;
    shell->parameters = (struct parameters){arguments, PARAMETERS_KNOWN};
    shell->locals = scan->report->is_close ? scan_allocate(scan, sizeof *shell->locals) : NULL;
    if (shell->locals)
        shell->locals->outer = scan->flow.region;
    shell->has_returned = false;
    flow_declare(scan, &shell->parameters.sureness, shell->command_mark);
    *function = (struct function){function->body, true, shell->branches};
    struct stretch call = flow_enter(scan, STRETCH_ONCE, IS_TRUE);
    struct value output = shell_read_command(&(struct cursor){shell, function->body}, input);
    if (shell->has_returned && (scan->flow.is_stopped || shell->status != shell->returned))
        shell->status = scan->flow.is_stopped ? shell->returned : UNDECIDED;
    flow_join(scan, flow_leave(scan, &call, JUMP_RETURN | JUMP_BREAK | JUMP_CONTINUE));
    function->active = false;
    if (shell->locals)
        shell->locals->has_ended = true;
    shell->parameters = outer.parameters;
    shell->locals = outer.locals;
    shell->has_returned = outer.has_returned;
    shell->returned = outer.returned;
    return output;
}

static void read_declarations(struct cursor *cursor)
{
    struct shell *shell = cursor->shell;
    struct scan *scan = shell->scan;
    bool exports = strcmp(cursor->at[-1].text, "export") == 0;
    for (; cursor->at->kind == SHELL_WORD; cursor->at++) {
        struct binding *variable = shell_assign(shell, cursor->at->text);
        const char *word = variable ? "" : shell_expand_whole(shell, cursor->at->text).text;
        if (matches_one_of(word, "-*f* -*n* *=* *" HOLE "*"))
            flow_doubt(scan); /* It exports a function, or sets a variable by another's name. */
        if (!variable && (variable = names_find(&shell->variables, word)) && !exports)
            variable->is_unsure |= !scan->flow.is_stopped;
        if (variable && exports)
            inputs_export(scan, variable->name, variable->value);
        else if (variable && shell->locals && !scan->flow.is_stopped)
            variable->region =
                scan->flow.region == shell->locals->outer ? shell->locals : variable->region;
    }
}

/* Whether the code looks at the status of the command that ends here, as a test would. */
static bool is_checked(const struct cursor *cursor)
{
    enum { MAX_DISTANCE = 6 };
    struct cursor next = *cursor;
    if (take(&next, SHELL_OPERATOR, ")"))
        while (next.at->kind == SHELL_REDIRECT && next.at[1].kind == SHELL_WORD)
            next.at += 2;
    for (size_t i = 0; i < MAX_DISTANCE && next.at[i].kind != SHELL_END; i++)
        if (next.at[i].kind == SHELL_WORD && strstr(next.at[i].text, "$?"))
            return true;
    return cursor->shell->conditions > cursor->shell->chains ||
           (is_at(&next, SHELL_OPERATOR, "&& ||") && is_one_of(next.at[1].text, "echo printf"));
}

static struct value run_words(struct shell *shell, struct words words, struct value input)
{
    const struct binding *named = names_find(&shell->functions, words.items[0].text);
    if (named && (named->body || shell->definitions))
        return run_function(shell, named->body, words_after(words, 1), input);
    unsigned mark = shell->command_mark;
    struct value output = command_run(shell, words, input);
    shell->status = flow_decide(shell->scan, mark, shell->status);
    return output;
}

static struct value run_simple_command(struct cursor *cursor, struct value input)
{
    struct shell *shell = cursor->shell;
    struct scan *scan = shell->scan;
    struct streams streams = {input};
    auto_words struct words words = {0};
    struct binding *prefixes[MAX_PREFIXES], *variable;
    size_t prefix_count = 0;
    int line = cursor->at->line;
    bool was_stopped = scan->flow.is_stopped;
    unsigned mark = shell->pipeline_mark, within = scan->within;
    scan_set_line(scan, line);
    shell->input = input;
    while (take(cursor, SHELL_WORD, "export local declare readonly typeset"))
        read_declarations(cursor);
    bool is_test = is_at(cursor, SHELL_WORD, "[ test");
    while (cursor->at->kind != SHELL_END && cursor->at->kind != SHELL_OPERATOR) {
        if (cursor->at->kind == SHELL_REDIRECT) {
            read_redirection(cursor, &streams);
            continue;
        }
        const char *word = cursor->at++->text;
        shell->is_testing = is_test;
        if (words.count || !(variable = shell_assign(shell, word)))
            shell_expand(shell, word, &words);
        else if (prefix_count < MAX_PREFIXES)
            prefixes[prefix_count++] = variable;
    }
    shell->is_testing = false;
    scan_set_line(scan, line);

    struct value output = plain_value("");
    shell->status = UNDECIDED;
    shell->command_mark = mark;
    if (words.count) {
        if (scan->report->is_close && is_checked(cursor) &&
            is_one_of(words.items[0].text, "echo printf : touch"))
            scan->within |= WITHIN_TRIAL;
        for (size_t i = 0; i < prefix_count; i++)
            inputs_export(scan, prefixes[i]->name, prefixes[i]->value);
        output = run_words(shell, words, streams.input);
        /* What is set before a command holds only for that command. */
        for (size_t i = 0; i < prefix_count; i++)
            prefixes[i]->is_unsure = true;
    }
    scan_set_line(scan, line);
    for (size_t i = 0; i < streams.outputs.count; i++)
        if (strcmp(streams.outputs.items[i].text, "/dev/null") != 0)
            shell->status = UNDECIDED;
    /* A redirection is made before its command runs, and so before an exit. */
    bool is_stopped = scan->flow.is_stopped;
    scan->flow.is_stopped = was_stopped;
    output = redirect_output(scan, &streams, output);
    scan->flow.is_stopped = is_stopped;
    scan->within = within;
    return output;
}

void shell_skip_new_lines(struct cursor *cursor)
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

/* Whether a function may be called by code that is not read. In a profile, one that is named like a
 * command catches whoever types that command. */
static bool has_unseen_callers(const struct shell *shell, const char *name)
{
    if (strcmp(name, "command_not_found_handle") == 0)
        return true;
    if (shell->scan->within & WITHIN_PROFILE)
        return command_is_listed(name) ||
               (shell_is_mentioned_twice(shell, name) &&
                (names_find(&shell->mentions, "PROMPT_COMMAND") ||
                 names_find(&shell->mentions, "PS1") || names_find(&shell->mentions, "alias")));
    return shell->scan->shares_functions;
}

/* A function is read where it is defined, and again at each call. */
static struct value define_function(struct cursor *cursor, const char *name)
{
    struct shell *shell = cursor->shell;
    struct scan *scan = shell->scan;
    const char *directory = scan->directory;
    cursor->at += name == cursor->at->text ? 1 : 2;
    if (take(cursor, SHELL_OPERATOR, "("))
        (void)take(cursor, SHELL_OPERATOR, ")");
    shell_skip_new_lines(cursor);
    const struct binding *earlier = names_find(&shell->functions, name);
    if (earlier && earlier->body)
        scan->report->is_doubtful = true; /* Which one is called depends on the path taken. */
    struct function *function = scan_allocate(scan, sizeof *function);
    *function = (struct function){cursor->at, true, shell->branches};
    names_declare(&shell->functions, name)->body = function;

    struct shell outer = *shell;
    unsigned within = scan->within;
    bool is_called = !scan->report->is_close || has_unseen_callers(shell, name);
    scan->within |= is_called || shell_is_mentioned_twice(shell, name) ? 0 : WITHIN_UNCALLED;
    struct stretch body = flow_enter(scan, STRETCH_DEFERRED, is_called ? UNDECIDED : IS_FALSE);
    shell->parameters = (struct parameters){.state = PARAMETERS_UNKNOWN};
    shell->definitions++;
    (void)shell_read_command(cursor, unknown_value(0));
    shell->definitions--;
    (void)flow_leave(scan, &body, ~0U);
    shell->parameters = outer.parameters;
    shell->has_returned = outer.has_returned;
    shell->status = IS_TRUE;
    function->active = false;
    scan->within = within;
    scan->directory = directory;
    return plain_value("");
}

static struct value run_group(struct cursor *cursor, struct value input)
{
    struct value output = shell_read_list(cursor, input);
    (void)take(cursor, SHELL_WORD, "}");
    return output;
}

static struct value run_subshell(struct cursor *cursor, struct value input)
{
    struct scan *scan = cursor->shell->scan;
    const char *directory = scan->directory;
    struct stretch process = flow_enter(scan, STRETCH_ONCE, UNDECIDED);
    struct value output = shell_read_list(cursor, input);
    if (scan->flow.jumps)
        cursor->shell->status = UNDECIDED;
    (void)flow_leave(scan, &process, ~0U);
    (void)take(cursor, SHELL_OPERATOR, ")");
    scan->directory = directory;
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
    {"if", shell_read_if, SHELL_WORD, true},
    {"case", shell_read_case, SHELL_WORD, true},
    {"while until", shell_read_while, SHELL_WORD, true},
    {"for select", shell_read_for, SHELL_WORD, true},
};

static struct value run_compound(struct cursor *cursor, const struct compound *compound,
                                 struct value input)
{
    struct scan *scan = cursor->shell->scan;
    cursor->shell->branches += compound->is_conditional;
    struct streams streams = {input};
    struct cursor start = *cursor;
    bool was_stopped = scan->flow.is_stopped;
    struct value output = compound->run(cursor, input);
    bool is_stopped = scan->flow.is_stopped;
    scan->flow.is_stopped = was_stopped;
    while (cursor->at->kind == SHELL_REDIRECT)
        read_redirection(cursor, &streams);
    /* A redirection comes after the command, so the command is read again with that input. */
    bool has_other_input = streams.input.taints != input.taints ||
                           (streams.input.text != input.text &&
                            (scan->report->is_close || !is_unknown(streams.input.text)));
    if (has_other_input && scan_may_repeat(scan)) {
        output = compound->run(&start, streams.input);
        is_stopped &= scan->flow.is_stopped;
        scan->flow.is_stopped = was_stopped;
    }
    output = redirect_output(scan, &streams, output);
    scan->flow.is_stopped = is_stopped;
    return output;
}

static struct value dispatch_command(struct cursor *cursor, struct value input)
{
    for (size_t i = 0; i < COUNT_OF(compounds); i++)
        if (take(cursor, compounds[i].kind, compounds[i].openers))
            return run_compound(cursor, &compounds[i], input);
    if (shell_read_test(cursor))
        return plain_value("");
    const char *name = defined_name(cursor->at);
    return name ? define_function(cursor, name) : run_simple_command(cursor, input);
}

struct value shell_read_command(struct cursor *cursor, struct value input)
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
    struct scan *scan = shell->scan;
    bool negates = false, forks = false, was_stopped = scan->flow.is_stopped;
    for (; take(cursor, SHELL_WORD, "!"); shell->conditions += negates ? 1 : -1)
        negates = !negates;
    const char *first_word = cursor->at->text;
    unsigned exits_and_waits = scan->loop_counts.exits_and_waits, assignments = shell->assignments;
    unsigned mark = scan->flow.unsure_uses;
    shell->recursed = false;
    shell->pipeline_mark = mark;
    struct value output = shell_read_command(cursor, input);
    if (is_at(cursor, SHELL_OPERATOR, "| |& &")) {
        /* That was another process, which neither ends this one nor sets its variables. */
        scan->flow.is_stopped = was_stopped;
        if (assignments != shell->assignments)
            flow_doubt(scan);
    }
    while (take(cursor, SHELL_OPERATOR, "| |&")) {
        shell_skip_new_lines(cursor);
        struct stretch process = flow_enter(scan, STRETCH_ONCE, UNDECIDED);
        shell->pipeline_mark = mark;
        output = shell_read_command(cursor, output);
        (void)flow_leave(scan, &process, ~0U);
        forks = true;
    }
    shell->conditions -= negates;
    shell->status = negates ? truth_not(shell->status) : shell->status;
    bool in_background = take(cursor, SHELL_OPERATOR, "&");
    if (in_background) {
        scan->loop_counts.exits_and_waits = exits_and_waits;
        shell->status = UNDECIDED;
    }
    if (shell->recursed && (forks || in_background))
        scan_note(scan, ACT_SPAWN, first_word, WITHIN_ENDLESS_LOOP);
    else if (in_background)
        scan_note(scan, ACT_SPAWN, first_word, 0);
    shell->recursed = false;
    return was_stopped ? plain_value("") : output;
}

struct value shell_add_output(struct shell *shell, struct value output, struct value printed)
{
    if (strnlen(output.text, MAX_OUTPUT_SIZE) < MAX_OUTPUT_SIZE)
        return scan_join(shell->scan, output, printed);
    shell->scan->flow.unsure_uses++;
    return (struct value){output.text, output.taints | printed.taints};
}

/* Whether a simple command is followed by "&&" or "||". */
static bool starts_chain(struct cursor cursor)
{
    while (cursor.at->kind != SHELL_END && cursor.at->kind != SHELL_OPERATOR)
        cursor.at++;
    return is_at(&cursor, SHELL_OPERATOR, "&& ||");
}

/* Reads pipelines that are joined by "&&" and "||". */
static struct value run_chain(struct cursor *cursor, struct value input)
{
    struct shell *shell = cursor->shell;
    struct scan *scan = shell->scan;
    bool was_stopped = scan->flow.is_stopped,
         is_plain = !is_one_of(cursor->at->text, "! if case {");
    bool is_tested = shell->exits_on_error && starts_chain(*cursor);
    shell->conditions += is_tested;
    shell->chains += is_tested;
    struct value output = run_pipeline(cursor, input);
    while (is_at(cursor, SHELL_OPERATOR, "&& ||") && scan_continues(scan)) {
        bool is_and = *cursor->at++->text == '&';
        enum truth left = scan->report->is_close ? shell->status : UNDECIDED;
        enum truth runs = is_and ? left : truth_not(left);
        shell->branches++;
        shell_skip_new_lines(cursor);
        struct stretch right = flow_enter(scan, STRETCH_ONCE, runs);
        output = shell_add_output(shell, output, run_pipeline(cursor, input));
        flow_join(scan, flow_leave(scan, &right, 0) || runs != IS_TRUE);
        scan->flow.unsure_uses += runs == UNDECIDED;
        shell->status = is_and ? truth_and(left, shell->status) : truth_or(left, shell->status);
        is_plain = false;
        if (strcmp(cursor->at[-1].text, "&") == 0)
            scan->flow.is_stopped = was_stopped;
    }
    shell->conditions -= is_tested;
    shell->chains -= is_tested;
    if (is_plain && shell->exits_on_error && !shell->conditions && shell->status == IS_FALSE)
        flow_jump(scan, JUMP_EXIT);
    return output;
}

struct value shell_read_list(struct cursor *cursor, struct value input)
{
    struct value output = plain_value("");
    while (cursor->at->kind != SHELL_END && scan_continues(cursor->shell->scan) &&
           !is_at(cursor, SHELL_WORD, "} then elif else fi do done esac") &&
           !is_at(cursor, SHELL_OPERATOR, ") ;; ;& ;;&"))
        if (!take(cursor, SHELL_OPERATOR, "; && ||"))
            output = shell_add_output(cursor->shell, output, run_chain(cursor, input));
    return output;
}

static struct value read_tokens(struct shell *shell, const struct shell_token *tokens,
                                struct value input)
{
    announce_functions(shell, tokens);
    struct cursor cursor = {shell, tokens};
    struct value output = shell_read_list(&cursor, input);
    while (cursor.at->kind != SHELL_END && scan_continues(shell->scan)) {
        cursor.at++; /* This skips a closer that matches no opener. */
        shell->scan->report->is_doubtful |= !(shell->scan->within & WITHIN_IDLE_FILE);
        output = unknown_value(output.taints | shell_read_list(&cursor, input).taints);
    }
    return output;
}

struct value shell_interpret(struct shell *shell, const char *code, struct value input)
{
    auto_free struct shell_token *tokens = shell_tokenise(shell->scan, code, shell->scan->line);
    const struct binding *outer_functions = shell->functions.newest;
    struct value output = read_tokens(shell, tokens, input);
    if (shell->functions.newest != outer_functions)
        flow_doubt(shell->scan);
    names_unwind(&shell->functions, outer_functions); /* Their bodies are freed with the tokens. */
    return output;
}

struct value shell_include(struct shell *shell, const char *code, struct value input)
{
    struct scan *scan = shell->scan;
    auto_free struct shell_token *tokens = shell_tokenise(scan, code, scan->line);
    size_t count = 1;
    while (tokens[count - 1].kind != SHELL_END)
        count++;
    struct shell_token *kept = scan_allocate(scan, count * sizeof *kept);
    memcpy(kept, tokens, count * sizeof *kept);
    if (scan->report->is_close)
        shell_note_mentions(shell, code);
    struct stretch file = flow_enter(scan, STRETCH_ONCE, IS_TRUE);
    struct value output = read_tokens(shell, kept, input);
    flow_join(scan, flow_leave(scan, &file, JUMP_RETURN));
    shell->status = UNDECIDED;
    return output;
}

static void shell_free(struct shell *shell)
{
    names_free(&shell->variables);
    names_free(&shell->functions);
    names_free(&shell->mentions);
    words_free(&shell->script_arguments);
}

static void shell_begin(struct shell *shell, struct scan *scan, unsigned hole_taints)
{
    *shell =
        (struct shell){scan, hole_taints, .input = scan->input, .connection = unknown_value(0)};
    names_declare(&shell->variables, "IFS")->value = plain_value(" ");
    names_declare(&shell->variables, "0")->value = plain_value(OWN_SCRIPT);
}

struct value shell_read(struct scan *scan, struct value code)
{
    struct shell shell;
    shell_begin(&shell, scan, code.taints);
    const char *directory = scan->directory;
    auto_free struct shell_token *tokens = shell_tokenise(scan, code.text, scan->line);
    if (scan->report->is_close)
        shell_note_mentions(&shell, code.text);
    struct value output = read_tokens(&shell, tokens, scan->input);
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
        struct stretch process = flow_enter(scan, STRETCH_ONCE, IS_TRUE);
        output = words.count ? command_run(&shell, words, input) : unknown_value(0);
        (void)flow_leave(scan, &process, ~0U);
        shell_free(&shell);
    } else {
        command.text += is_list(command.text);
        output = scan_nested(scan, SYNTAX_BASH, command);
    }
    scan->input = outer_input;
    return output;
}
