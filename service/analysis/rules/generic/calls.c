/* Reads a call, and gives it to whatever knows the function: commands.c, library.c or values.c. */
#include "analysis/rules/acts.h"
#include "analysis/rules/generic/reader.h"

#define ARGUMENT_METHODS "arg args"
/* These call the function that their first argument names. */
#define DISPATCHERS \
    "send __send__ public_send call_user_func call_user_func_array array_map do.call"

bool generic_is_known_function(const struct generic_reader *reader, const char *path)
{
    return generic_command_form_of(reader->language, path) >= 0 || generic_find(reader, path);
}

/* Follows a call by name, such as send(:system, ...) or $name(...). Returns the arguments. */
static struct words resolve_callee(struct generic_reader *reader, struct operand *operand,
                                   struct words arguments)
{
    const char *path = operand->path, *dot = strrchr(path, '.');
    if (operand->variable && *operand->variable->name == '$' && !dot &&
        !has_hole(operand->value.text) && strlen(operand->value.text) < MAX_PATH_SIZE)
        operand->path = operand->value.text;
    if (!arguments.count || strnlen(arguments.items[0].text, MAX_PATH_SIZE) == MAX_PATH_SIZE)
        return arguments;
    if (is_one_of(path, DISPATCHERS))
        path = "";
    else if (reader->is_ruby && dot && !operand->value.taints && is_one_of(dot + 1, DISPATCHERS))
        path = matches_one_of(path, "Object.* self.*")
                   ? ""
                   : scan_text(reader->scan, (struct bytes){path, (size_t)(dot + 1 - path)});
    else
        return arguments;
    path = scan_concat(reader->scan, path, arguments.items[0].text);
    if (!generic_is_known_function(reader, path) || names_find(&reader->variables, path))
        return arguments;
    operand->path = path;
    return words_after(arguments, 1);
}

bool generic_call_library(struct generic_reader *reader, const struct generic_call *call,
                          struct operand *operand)
{
    const struct library_function *function = generic_find(reader, call->path);
    if (!function)
        return false;
    struct value result = generic_apply(reader, function, call);
    if (!operand->has_new_command)
        operand->value = result;
    return true;
}

static void set_command(struct operand *operand, struct value command)
{
    command.taints &= ~TAINT_INTERPRETER;
    command.taints |= generic_is_bare_shell(command.text) ? TAINT_INTERPRETER : 0;
    operand->value = command;
    operand->has_new_command = *command.text;
}

void generic_read_call(struct generic_reader *reader, bool has_brackets, struct operand *operand)
{
    struct scan *scan = reader->scan;
    auto_words struct words given = {0};
    const char *start = reader->rest.data;
    reader->yielded = operand->value;
    unsigned taints = generic_read_items(reader, has_brackets, &given);
    struct words arguments = resolve_callee(reader, operand, given);
    for (size_t i = 0; i < arguments.count; i++)
        taints |= arguments.items[i].taints;
    const struct generic_call call = {operand->path,
                                      operand->value,
                                      arguments,
                                      taints,
                                      {start, (size_t)(reader->rest.data - start)}};
    const char *dot = strrchr(operand->path, '.'), *name = dot ? dot + 1 : operand->path;
    int form = generic_command_form_of(reader->language, operand->path);
    if (form >= 0) {
        set_command(operand, generic_command_of(scan, form, arguments));
        (void)generic_call_library(reader, &call, operand);
        if (operand->value.taints & TAINT_INTERPRETER && taints & TAINT_SOCKET) {
            generic_set_line(reader, start);
            act_attach(scan, "a shell", unknown_value(taints));
        }
    } else if (is_list(operand->value.text) && is_one_of(name, ARGUMENT_METHODS)) {
        set_command(operand,
                    generic_append(scan, operand->value, generic_list_of(scan, arguments)));
    } else if (!generic_call_library(reader, &call, operand) && !operand->has_new_command &&
               !generic_read_input(scan, operand->path, arguments, &operand->value)) {
        operand->value = generic_fold_call(reader, name, operand->value, arguments);
        if (is_unknown(operand->value.text))
            operand->value.taints |=
                taints & (generic_is_serialiser(name) ? ~TAINT_FILE : TAINT_REMOTE);
    }
    reader->yielded = operand->value;
    if (operand->variable && dot && is_one_of(name, APPENDING_METHODS " push " ARGUMENT_METHODS))
        operand->variable->value = operand->value;
}
