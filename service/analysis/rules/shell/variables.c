/* The shell's variables and parameters, and the commands that set them. */
#include <ctype.h>

#include "analysis/rules/acts.h"
#include "analysis/rules/inputs.h"
#include "analysis/rules/shell/commands.h"
#include "base/alloc.h"
#include "base/cleanup.h"

/* Takes the next name in a text. */
static bool next_name(const char **text, struct bytes *ret)
{
    *text += strcspn(*text, IDENTIFIER_CHARACTERS);
    *ret = (struct bytes){*text, strspn(*text, IDENTIFIER_CHARACTERS)};
    *text += ret->size;
    return ret->size;
}

void shell_note_mentions(struct shell *shell, const char *code)
{
    struct bytes name;
    for (const char *at = code; next_name(&at, &name) && scan_continues(shell->scan);) {
        struct bytes before = {code, (size_t)(name.data - code)};
        bool assigns = *at == '=' || strncmp(at, ":=", 2) == 0;
        if (bytes_end_with(before, "$") || (bytes_end_with(before, "${") && !assigns))
            continue;
        const char *text = scan_text(shell->scan, name);
        struct binding *mention = names_find(&shell->mentions, text);
        if (mention)
            mention->alias = text;
        else
            (void)names_declare(&shell->mentions, text);
    }
}

bool shell_is_mentioned_twice(const struct shell *shell, const char *name)
{
    const struct binding *mention = names_find(&shell->mentions, name);
    return mention && mention->alias;
}

const struct parameters *shell_parameters(struct shell *shell)
{
    struct parameters *parameters = &shell->parameters;
    if (parameters->state == PARAMETERS_UNASKED) {
        struct value list = inputs_arguments(shell->scan);
        parameters->state = is_unknown(list.text) ? PARAMETERS_UNKNOWN : PARAMETERS_KNOWN;
        if (!is_unknown(list.text) && !shell->script_arguments.count)
            words_add_list(shell->scan, &shell->script_arguments, list);
        parameters->words = shell->script_arguments;
    }
    flow_use(shell->scan, &parameters->sureness, names_find(&shell->mentions, "shift") != NULL);
    return parameters;
}

static struct value parameter(struct shell *shell, const char *name)
{
    const struct parameters *parameters = shell_parameters(shell);
    struct words words = parameters->words;
    if (parameters->state == PARAMETERS_UNKNOWN)
        return unknown_value(0);
    if (*name == '#') {
        auto_free char *count = xformat("%zu", words.count);
        for (size_t i = 0; i < words.count; i++)
            if (strpbrk(words.items[i].text, "*" HOLE))
                return unknown_value(0);
        return plain_value(scan_text(shell->scan, bytes_of(count)));
    }
    size_t position = isdigit((unsigned char)*name) ? strtoul(name, NULL, 10) : 1;
    if (position == 0 || position > words.count)
        return (struct value){HOLE, 0, TYPE_NULL};
    return strchr("@*", *name) ? words_join(shell->scan, words, ITEM) : words.items[position - 1];
}

struct value shell_variable(struct shell *shell, const char *name)
{
    if (*name && strchr("123456789@*#", *name))
        return parameter(shell, name);
    const struct binding *binding = names_find(&shell->variables, name);
    if (binding && (!binding->alias || shell->scan->flow.is_stopped)) {
        flow_use(shell->scan, binding, shell_is_mentioned_twice(shell, name));
        /* What is empty where a function is defined may well be set by the time it is called. */
        return shell->definitions && !*binding->value.text ? unknown_value(0) : binding->value;
    }
    if (!isalpha((unsigned char)*name))
        return unknown_value(0);
    struct value value = act_read_variable(shell->scan, name);
    /* A loop may come back here after a later assignment. */
    shell->scan->flow.unsure_uses +=
        shell->scan->flow.repeats_since && names_find(&shell->mentions, name);
    if (inputs_lack_variable(shell->scan, name))
        value.type = TYPE_NULL;
    return value;
}

struct binding *shell_set(struct shell *shell, const char *name, struct value value, unsigned mark)
{
    /* One that only unreached code sets has an `alias`, and is not there for other code. */
    struct binding *variable = names_find(&shell->variables, name);
    bool is_unset = !variable || variable->alias;
    if (!variable)
        variable = names_declare(&shell->variables, name);
    variable->alias = is_unset && shell->scan->flow.is_stopped ? name : NULL;
    shell->assignments++;
    if (flow_assign(shell->scan, variable, mark) || is_unset)
        variable->value = (struct value){value.text, value.taints};
    return variable;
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

struct binding *shell_assign(struct shell *shell, const char *word)
{
    struct scan *scan = shell->scan;
    size_t size = strspn(word, IDENTIFIER_CHARACTERS);
    bool appends = word[size] == '+';
    if (size && word[size] == '[' && strstr(word, "]="))
        shell_forget(shell, scan_text(scan, (struct bytes){word, size}));
    if (size == 0 || word[size + appends] != '=')
        return NULL;
    const char *source = word + size + appends + 1;
    const char *name = scan_text(scan, (struct bytes){word, size});
    unsigned mark = scan->flow.unsure_uses;
    struct value value = unknown_value(0);
    if (scan_enter(scan)) {
        value =
            *source == '(' ? expand_array(shell, source + 1) : shell_expand_whole(shell, source);
        scan_leave(scan);
    }
    if (appends && *source == '(')
        value = scan_join(scan, plain_value(ITEM), value);
    if (appends)
        value = scan_append(scan, shell_variable(shell, name), value);
    return shell_set(shell, name, value, mark);
}

void shell_forget(struct shell *shell, const char *text)
{
    if (!shell->scan->report->is_close || shell->scan->flow.is_stopped)
        return;
    if (has_hole(text))
        flow_doubt(shell->scan);
    for (struct bytes name; next_name(&text, &name) && scan_continues(shell->scan);) {
        struct binding *variable = names_obtain(&shell->variables, scan_text(shell->scan, name));
        variable->is_never_sure = true;
        variable->alias = NULL;
    }
}

COMMAND(run_setter)
{
    if (has_option(invocation, "-C"))
        flow_doubt(invocation->scan); /* mapfile calls a function. */
    for (size_t i = 0; i < invocation->arguments.count; i++)
        shell_forget(invocation->shell, invocation->arguments.items[i].text);
    return unknown_value(0);
}

COMMAND(run_shift)
{
    struct shell *shell = invocation->shell;
    unsigned mark = shell->scan->flow.unsure_uses;
    const char *count = invocation->operands.count ? operand(invocation, 0).text : "1";
    if (shell->scan->flow.is_stopped)
        return plain_value("");
    struct words words = shell_parameters(shell)->words;
    shell->shifts++;
    if (has_hole(count))
        shell->parameters.state = PARAMETERS_UNKNOWN;
    (void)flow_assign(shell->scan, &shell->parameters.sureness, mark);
    shell->parameters.words = words_after(words, strtoul(count, NULL, 10));
    return plain_value("");
}

COMMAND(run_set)
{
    struct shell *shell = invocation->shell;
    if (invocation->arguments.count == 0)
        return unknown_value(TAINT_ENVIRONMENT);
    if (shell->scan->flow.is_stopped)
        return plain_value("");
    const char *first = invocation->arguments.items[0].text;
    if (*first == '+')
        shell->exits_on_error = false;
    else if (strcmp(first, "--") == 0 || *first != '-')
        shell->parameters.state = PARAMETERS_UNKNOWN;
    else if (has_option(invocation, "-e"))
        shell->exits_on_error = !shell->scan->flow.region;
    return plain_value("");
}

/* Returns the line that "read" gets, and sets its status. */
static struct value read_line(const struct invocation *invocation)
{
    struct scan *scan = invocation->scan;
    struct value input = invocation->input;
    if (has_option(invocation, "-u -d -a"))
        return unknown_value(input.taints);
    if (!inputs_is_stream(input)) {
        scan->flow.unsure_uses++; /* An earlier command may have taken this line. */
        struct bytes line = {input.text, strcspn(input.text, "\n")};
        return (struct value){strchr(input.text, '*') ? HOLE : scan_text(scan, line), input.taints};
    }
    unsigned mark = scan->flow.unsure_uses;
    bool has_more = inputs_has_more(scan);
    struct value line = inputs_take(scan, PORTION_LINE);
    if (!has_hole(line.text))
        invocation->shell->status = flow_decide(scan, mark, truth_of(has_more));
    const struct value *most = option_value(invocation, "-n");
    if (most && !has_hole(most->text))
        line.text = scan_text(
            scan, (struct bytes){line.text, strnlen(line.text, strtoul(most->text, NULL, 10))});
    return line;
}

COMMAND(run_read)
{
    struct scan *scan = invocation->scan;
    unsigned mark = scan->flow.unsure_uses;
    scan->loop_counts.exits_and_waits++;
    struct value line = read_line(invocation);
    size_t count = invocation->operands.count;
    if (count == 0)
        (void)shell_set(invocation->shell, "REPLY", line, mark);
    scan->flow.unsure_uses += count > 1 && names_find(&invocation->shell->mentions, "IFS");
    for (size_t i = 0; i < count; i++) {
        line.text += strspn(line.text, " \t");
        struct bytes field = {line.text, strcspn(line.text, i + 1 < count ? " \t" : "")};
        while (bytes_end_with(field, " "))
            field.size--;
        (void)shell_set(invocation->shell, operand(invocation, i).text,
                        (struct value){scan_text(scan, field), line.taints}, mark);
        line.text = memchr(field.data, *HOLE, field.size) ? HOLE : line.text + field.size;
    }
    return plain_value("");
}
