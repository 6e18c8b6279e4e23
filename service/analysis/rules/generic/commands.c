/* Judges the commands that a program starts, and the code that it evaluates. */
#include "analysis/rules/acts.h"
#include "analysis/rules/generic/generic.h"
#include "analysis/rules/generic/reader.h"
#include "analysis/rules/shell/shell.h"
#include "base/json.h"
#include "base/text.h"

#define USUAL_COMMANDS "system popen shell os.execute io.popen"

bool generic_is_bare_shell(const char *command)
{
    const char *name = command + is_list(command);
    name += bytes_start_with(bytes_of(name), "/usr") ? strlen("/usr") : 0;
    name += bytes_start_with(bytes_of(name), "/bin/") ? strlen("/bin/") : 0;
    const char *rest = name + strcspn(name, " " ITEM);
    if (!bytes_end_with((struct bytes){name, (size_t)(rest - name)}, "sh") || rest - name > 4 ||
        !strchr("sbdz", *name) || name[1] == 's')
        return false;
    return !rest[strspn(rest, " -i<>&0123456789" ITEM)] || matches_one_of(rest, "*<&*");
}

struct value generic_run(struct generic_reader *reader, const char *start, struct value command)
{
    unsigned within = reader->scan->within;
    reader->scan->within |= generic_is_guarded(reader, start, NULL) ? WITHIN_GUARD : 0;
    generic_set_line(reader, start);
    /* A descriptor's number is not known, but a program that has a connection gives it that. */
    if (generic_is_bare_shell(command.text) && strstr(command.text, "<&") &&
        reader->scan->peer == PEER_REMOTE)
        act_attach(reader->scan, "a shell", unknown_value(TAINT_REMOTE));
    scan_note(reader->scan, ACT_RUN_COMMAND, command.text, 0);
    /* The shell's reader would count lines from the command's first. */
    reader->scan->nesting++;
    struct value output = shell_run(reader->scan, command, unknown_value(0));
    reader->scan->nesting--;
    reader->scan->within = within;
    return unknown_value(output.taints |
                         (generic_is_bare_shell(command.text) ? TAINT_INTERPRETER : 0));
}

void generic_evaluate(struct generic_reader *reader, struct value code)
{
    enum { MAX_NESTING = 8 };
    struct scan *scan = reader->scan;
    unsigned within = scan->within;
    bool is_opaque = *code.text == *HOLE;
    if (is_opaque || code.taints & TAINT_DECODED)
        (void)act_evaluate(scan, SYNTAX_BASH,
                           unknown_value(is_opaque ? code.taints : TAINT_DECODED));
    if (scan->nesting >= MAX_NESTING) {
        scan_note(scan, ACT_NOT_ANALYSED, "it nests code too deeply", 0);
        return;
    }
    scan->within |= code.taints & TAINT_DECODED ? WITHIN_DECODED : 0;
    scan->nesting++;
    generic_read(scan, reader->language, bytes_of(code.text));
    scan->nesting--;
    scan->within = within;
}

int generic_command_form_of(const struct language *language, const char *path)
{
    if (!language->commands)
        return is_one_of(path, USUAL_COMMANDS) ? COMMAND_FIRST : -1;
    const char *patterns = NULL;
    json_t *form = NULL;
    json_object_foreach((json_t *)language->commands, patterns, form)
    {
        if (matches_one_of(path, patterns))
            return name_index(command_form_names, json_string_value(form));
    }
    return -1;
}

struct value generic_command_of(struct scan *scan, enum command_form form, struct words arguments)
{
    if (form == COMMAND_SECOND || form == COMMAND_ALL_BUT_FIRST)
        arguments = words_after(arguments, 1);
    if (!arguments.count)
        return plain_value("");
    if (form == COMMAND_FIRST || form == COMMAND_SECOND)
        return arguments.items[0];
    return form == COMMAND_JOINED ? generic_join_flat(scan, arguments, " ")
                                  : generic_list_of(scan, arguments);
}
