/* Simple commands: assignments, redirections, and calls of functions. */
#include "analysis/rules/acts.h"
#include "analysis/rules/shell/cursor.h"
#include "base/cleanup.h"

enum { MAX_PARAMETERS = 9 };

static void redirect_to_network(struct shell *shell, const char *path, struct streams *streams)
{
    shell->connection = act_connect(shell->scan, path + strlen("/dev/tcp/"));
    streams->input = unknown_value(shell->connection.marks);
    words_add(&streams->outputs, shell->connection);
}

void shell_read_redirection(struct cursor *cursor, struct streams *streams)
{
    struct shell *shell = cursor->shell;
    const char *symbol = cursor->at++->text;
    const struct shell_token *token = cursor->at;
    if (token->kind == SHELL_END || token->kind == SHELL_OPERATOR)
        return;
    cursor->at++;
    if (token->kind == SHELL_LITERAL_DOCUMENT) {
        streams->input = (struct value){token->text, has_hole(token->text) ? shell->hole_marks : 0};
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
        streams->input = unknown_value(shell->connection.marks);
    else if (is_descriptor)
        words_add(&streams->outputs, shell->connection);
    else if (strcmp(symbol, "<") == 0)
        streams->input = act_read(shell->scan, target.text);
    else
        words_add(&streams->outputs, plain_value(target.text));
}

struct value shell_deliver(struct scan *scan, struct streams *streams, struct value output)
{
    bool diverted = false;
    for (size_t i = 0; i < streams->outputs.count; i++) {
        struct value target = streams->outputs.items[i];
        if (target.marks & MARK_SOCKET)
            act_send(scan, target, output.marks);
        else
            act_write(scan, target.text, output);
        /* It may be only the errors that go there. */
        diverted |= strcmp(target.text, "/dev/null") != 0;
    }
    words_free(&streams->outputs);
    return diverted ? unknown_value(output.marks) : output;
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

/* False if the word is no NAME=VALUE. */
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
        return unknown_value(input.marks);
    if (function->active || !scan_may_repeat(shell->scan)) {
        shell->recursed |= function->active && function->branches == shell->branches;
        return unknown_value(input.marks);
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
    struct value output = shell_run_command(&(struct cursor){shell, function->body}, input);
    function->active = false;
    all->value = outer[MAX_PARAMETERS];
    for (size_t i = 0; i < MAX_PARAMETERS; i++)
        names_obtain(&shell->variables, names[i])->value = outer[i];
    return output;
}

struct value shell_run_simple_command(struct cursor *cursor, struct value input)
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
            shell_read_redirection(cursor, &streams);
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
    return shell_deliver(shell->scan, &streams, output);
}
