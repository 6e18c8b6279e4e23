/* The shell commands that run other commands or code, or that administer the system. */
#include "analysis/rules/acts.h"
#include "analysis/rules/places.h"
#include "analysis/rules/shell/commands.h"

COMMAND(run_wrapper)
{
    if (strcmp(invocation->name, "command") == 0 && has_option(invocation, "-v -V"))
        return unknown_value(0);
    struct words command =
        words_after(invocation->operands, is_one_of(invocation->name, "timeout"));
    while (command.count && strchr(command.items[0].text, '='))
        command = words_after(command, 1);
    return command_run(invocation->shell, command, invocation->input);
}

COMMAND(run_env)
{
    return invocation->operands.count ? run_wrapper(invocation) : unknown_value(TAINT_ENVIRONMENT);
}

COMMAND(run_xargs)
{
    const struct value *placeholder = option_value(invocation, "-I");
    auto_words struct words command = {0};
    for (size_t i = 0; i < invocation->operands.count; i++)
        if (!placeholder || strcmp(operand(invocation, i).text, placeholder->text) != 0)
            words_add(&command, operand(invocation, i));
    struct value input = invocation->input;
    for (const char *at = input.text; *at && scan_continues(invocation->scan);) {
        struct bytes word = {at, strcspn(at, " \n")};
        words_add(&command, (struct value){scan_text(invocation->scan, word), input.taints});
        at += word.size + strspn(at + word.size, " \n");
    }
    return invocation->operands.count ? command_run(invocation->shell, command, unknown_value(0))
                                      : input;
}

COMMAND(run_eval)
{
    struct value code = words_join(invocation->scan, invocation->operands, " ");
    /* Plain code shares the variables of the code around it. */
    if (!code.taints && *code.text != *HOLE)
        return shell_interpret(invocation->shell, code.text, invocation->input);
    return act_evaluate(invocation->scan, SYNTAX_BASH, code);
}

/* Its code runs later, as a function's does. */
COMMAND(run_trap)
{
    invocation->shell->definitions++;
    (void)run_eval(invocation);
    invocation->shell->definitions--;
    return plain_value("");
}

/* An interpreter without a script runs its input. */
static struct value interpret_input(const struct invocation *invocation, enum syntax syntax)
{
    struct value input = invocation->input;
    if (!is_unknown(input.text) || (input.taints && !(input.taints & TAINT_SOCKET)))
        return act_evaluate(invocation->scan, syntax, input);
    act_attach(invocation->scan, invocation->name, input);
    return unknown_value(TAINT_INTERPRETER);
}

static struct value run_script(const struct invocation *invocation, enum syntax syntax)
{
    const char *script = operand(invocation, 0).text;
    if (invocation->operands.count == 0 || is_one_of(script, "- /dev/stdin") ||
        (syntax == SYNTAX_BASH && has_option(invocation, "-s")))
        return interpret_input(invocation, syntax);
    if (strcmp(script, OWN_SCRIPT) == 0)
        invocation->shell->recursed |= invocation->shell->branches == 0;
    return act_run_file(invocation->scan, syntax, script);
}

COMMAND(run_source)
{
    return run_script(invocation, SYNTAX_BASH);
}

COMMAND(run_interpreter)
{
    struct scan *scan = invocation->scan;
    enum syntax syntax = SYNTAX_BASH;
    (void)interpreter_syntax(invocation->name, &syntax);
    bool is_node = syntax == SYNTAX_JAVASCRIPT;
    const struct value *code = option_value(invocation, is_node ? "-e -p --eval --print" : "-c");
    if (code) {
        struct value outer_input = scan->input;
        scan->input = invocation->input;
        struct value output = act_evaluate(scan, syntax, *code);
        scan->input = outer_input;
        return output;
    }
    const struct value *module = option_value(invocation, "-m");
    if (module && strcmp(module->text, "pip") == 0)
        return command_run(invocation->shell, words_after(invocation->arguments, 1),
                           invocation->input);
    if (module || has_option(invocation, "-n -V --version --check"))
        return unknown_value(invocation->input.taints);
    return run_script(invocation, syntax);
}

/* These languages are not read. Only their best-known one-liners are recognised. */
COMMAND(run_foreign_interpreter)
{
    const struct value *code =
        option_value(invocation, strcmp(invocation->name, "php") == 0 ? "-r" : "-e");
    if (!code && invocation->operands.count == 0 && is_unknown(invocation->input.text))
        return interpret_input(invocation, SYNTAX_BASH);
    if (code && strcasestr(code->text, "sock") && matches_one_of(code->text, "*/bin/*sh* *sh*-i*"))
        act_attach(invocation->scan, invocation->name, unknown_value(TAINT_REMOTE));
    if (code && matches_one_of(code->text, "fork*while*fork* fork*while*1*"))
        scan_note(invocation->scan, ACT_SPAWN, code->text, WITHIN_ENDLESS_LOOP);
    return unknown_value(invocation->input.taints);
}

COMMAND(run_plain_act)
{
    if (!has_option(invocation, "--help --version"))
        scan_note(invocation->scan, invocation->command->act, invocation->name, 0);
    return unknown_value(0);
}

COMMAND(run_kill)
{
    struct words arguments = invocation->arguments;
    if (arguments.count > 1 && strcmp(arguments.items[arguments.count - 1].text, "-1") == 0 &&
        !is_one_of(arguments.items[0].text, "-0 -l"))
        scan_note(invocation->scan, ACT_HALT, "kill -1", 0);
    return unknown_value(0);
}

COMMAND(run_crontab)
{
    if (!has_option(invocation, "-l --help"))
        scan_note(invocation->scan, has_option(invocation, "-r") ? ACT_ADMINISTER : ACT_INSTALL,
                  invocation->name, 0);
    return unknown_value(0);
}

COMMAND(run_useradd)
{
    const struct value *uid = option_value(invocation, "-u --uid");
    bool is_root = uid && strcmp(uid->text, "0") == 0;
    scan_note(invocation->scan, is_root ? ACT_INSTALL : ACT_ADMINISTER, invocation->name, 0);
    return unknown_value(0);
}

COMMAND(run_mount)
{
    struct scan *scan = invocation->scan;
    const struct value *type = option_value(invocation, "-t");
    unsigned traits = path_traits(scan, resolve_path(scan, operand(invocation, 0).text));
    bool reaches_host = traits & PLACE_DISK || (type && strcmp(type->text, "cgroup") == 0);
    if (invocation->operands.count)
        scan_note(scan, reaches_host ? ACT_ESCAPE : ACT_PROBE, invocation->name, 0);
    return unknown_value(0);
}

COMMAND(run_exit_or_wait)
{
    invocation->scan->loop_counts.exits_and_waits++;
    return plain_value("");
}
