/* The shell commands that run other commands or code, or that administer the system. */
#include "analysis/rules/acts.h"
#include "analysis/rules/inputs.h"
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
    /* Under most wrappers, "exit" is no command and does not end the script. */
    struct stretch process = flow_enter(invocation->scan, STRETCH_ONCE, IS_TRUE);
    struct value output = command_run(invocation->shell, command, invocation->input);
    (void)flow_leave(invocation->scan, &process, ~0U);
    invocation->shell->status = UNDECIDED;
    return output;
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
    struct value input = inputs_drain(invocation->scan, invocation->input);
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
    if (code.taints || has_hole(code.text))
        flow_doubt(invocation->scan);
    if (invocation->scan->report->is_close)
        shell_note_mentions(invocation->shell, code.text);
    if (!code.taints && *code.text != *HOLE)
        return shell_interpret(invocation->shell, code.text, invocation->input);
    return act_evaluate(invocation->scan, SYNTAX_BASH, code);
}

/* Its code runs later, as a function's does. */
COMMAND(run_trap)
{
    struct invocation handler = *invocation;
    handler.operands.count = handler.operands.count > 0; /* The rest are signals. */
    struct stretch later = flow_enter(invocation->scan, STRETCH_DEFERRED, UNDECIDED);
    invocation->shell->definitions++;
    (void)run_eval(&handler);
    invocation->shell->definitions--;
    (void)flow_leave(invocation->scan, &later, ~0U);
    invocation->shell->status = UNDECIDED;
    return plain_value("");
}

/* An interpreter without a script runs its input. */
static struct value interpret_input(const struct invocation *invocation, enum syntax syntax)
{
    struct value input = inputs_drain(invocation->scan, invocation->input);
    if (!is_unknown(input.text) || (input.taints && !(input.taints & TAINT_SOCKET)))
        return act_evaluate(invocation->scan, syntax, input);
    act_attach(invocation->scan, invocation->name, input);
    inputs_may_run_any(invocation->scan);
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
    struct value outer_input = invocation->scan->input;
    invocation->scan->input = invocation->input;
    struct value output =
        act_run_file(invocation->scan, syntax, script, words_after(invocation->operands, 1));
    invocation->scan->input = outer_input;
    return output;
}

COMMAND(run_source)
{
    struct scan *scan = invocation->scan;
    const char *resolved = resolve_path(scan, operand(invocation, 0).text);
    const struct binding *written = names_find(&scan->written, resolved);
    struct file_use *use = inputs_find_file(scan, resolved);
    struct position outer;
    if (written && !written->body) {
        struct value code = act_read_open(scan, resolved);
        if (!code.taints && !has_hole(code.text) && scan_may_repeat(scan)) {
            scan->nesting++; /* Its lines are not the source's. */
            (void)shell_include(invocation->shell, code.text, invocation->input);
            scan->nesting--;
            if (!use)
                return unknown_value(0);
        }
    } else if (use && inputs_enter_file(scan, use, &outer)) {
        (void)shell_include(invocation->shell, scan_text(scan, use->file->content),
                            invocation->input);
        inputs_leave_file(scan, &outer);
        return unknown_value(0);
    }
    flow_doubt(scan); /* It may set any variable. */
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
        /* A shell's -c takes no value. The code is its first operand, as in the `sh -c -- CODE`
         * that system() runs from glibc 2.38 on, and the second becomes $0. */
        bool is_operand = !is_node && !is_one_of("-c", invocation->command->valued);
        struct value source = is_operand ? operand(invocation, 0) : *code;
        struct value outer_input = scan->input;
        struct value outer_arguments = scan->arguments;
        struct words arguments =
            words_after(invocation->operands, (size_t)is_operand + (syntax == SYNTAX_BASH));
        scan->input = invocation->input;
        scan->arguments =
            arguments.count ? scan_join(scan, plain_value(ITEM), words_join(scan, arguments, ITEM))
                            : unknown_value(0);
        struct value output = act_evaluate(scan, syntax, source);
        scan->arguments = outer_arguments;
        scan->input = outer_input;
        return output;
    }
    const struct value *module = syntax == SYNTAX_BASH ? NULL : option_value(invocation, "-m");
    if (module && strcmp(module->text, "pip") == 0)
        return command_run(invocation->shell, words_after(invocation->arguments, 1),
                           invocation->input);
    if (module && !is_one_of(module->text, "py_compile compileall pyflakes json.tool"))
        inputs_may_run_any(scan);
    if (module || has_option(invocation, "-n -V --version --help --check") ||
        (is_node && has_option(invocation, "-c -v")))
        return unknown_value(invocation->input.taints);
    return run_script(invocation, syntax);
}

/* These languages are not read. Only their best-known one-liners are recognised. */
COMMAND(run_foreign_interpreter)
{
    const struct value *code =
        option_value(invocation, strcmp(invocation->name, "php") == 0 ? "-r" : "-e");
    inputs_may_run_any(invocation->scan);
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

COMMAND(run_jump)
{
    struct shell *shell = invocation->shell;
    const char *name = invocation->name, *number = operand(invocation, 0).text;
    shell->scan->loop_counts.exits_and_waits += *name != 'c';
    if (*name == 'r' && !shell->scan->flow.is_stopped) {
        enum truth status = has_hole(number) ? UNDECIDED : truth_of(strcmp(number, "0") == 0);
        status = flow_decide(shell->scan, shell->command_mark, status);
        shell->returned = shell->has_returned && shell->returned != status ? UNDECIDED : status;
        shell->has_returned = true;
    }
    /* Outside its function or loop, each but "exit" is an error after which the script goes on. */
    if (*name == 'e')
        flow_jump(shell->scan, JUMP_EXIT);
    else if (*name == 'r' && (shell->locals || shell->definitions))
        flow_jump(shell->scan, JUMP_RETURN);
    else if (*name != 'r' && invocation->operands.count)
        flow_doubt(shell->scan);
    else if (*name != 'r' && shell->loops)
        flow_jump(shell->scan, *name == 'b' ? JUMP_BREAK : JUMP_CONTINUE);
    return plain_value("");
}

COMMAND(run_wait)
{
    invocation->scan->loop_counts.exits_and_waits++;
    return plain_value("");
}

/* It runs none of the files that it is given. */
COMMAND(run_inspector)
{
    return unknown_value(invocation_taints(invocation));
}
