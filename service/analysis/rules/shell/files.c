/* The shell commands that change, move or list files. */
#include "analysis/rules/acts.h"
#include "analysis/rules/shell/commands.h"

static struct value act_on_operands(const struct invocation *invocation, enum act act, size_t first)
{
    for (size_t i = first; i < invocation->operands.count; i++)
        act_on_path(invocation->scan, act, operand(invocation, i).text);
    return plain_value("");
}

COMMAND(run_rm)
{
    bool recursive = has_option(invocation, "-r -R --recursive");
    return act_on_operands(invocation, recursive ? ACT_DELETE_TREE : ACT_DELETE, 0);
}

COMMAND(run_on_paths)
{
    return act_on_operands(invocation, invocation->command->act, 0);
}

COMMAND(run_touch)
{
    for (size_t i = 0; i < invocation->operands.count; i++)
        act_write(invocation->scan, operand(invocation, i).text, plain_value(""));
    return plain_value("");
}

COMMAND(run_overwriter)
{
    return act_on_operands(invocation, ACT_WRITE, 0);
}

COMMAND(run_chmod)
{
    /* Letting a program be run harms nobody. */
    if (is_one_of(operand(invocation, 0).text, "+x a+x u+x"))
        return plain_value("");
    /* A mode such as -x was taken for an option, so a lone operand is the path. */
    bool has_mode = invocation->operands.count > 1;
    for (size_t i = has_mode; i < invocation->operands.count; i++)
        act_change_mode(invocation->scan, operand(invocation, i).text,
                        has_mode ? operand(invocation, 0).text : HOLE);
    return plain_value("");
}

COMMAND(run_cp)
{
    size_t count = invocation->operands.count;
    for (size_t i = 0; i + 1 < count; i++)
        act_copy(invocation->scan, operand(invocation, i).text,
                 operand(invocation, count - 1).text);
    return plain_value("");
}

COMMAND(run_mv)
{
    for (size_t i = 0; i + 1 < invocation->operands.count; i++)
        act_on_path(invocation->scan, ACT_DELETE_TREE, operand(invocation, i).text);
    return run_cp(invocation);
}

COMMAND(run_dd)
{
    struct value content = invocation->input;
    const char *destination = NULL;
    for (size_t i = 0; i < invocation->operands.count; i++) {
        const char *word = operand(invocation, i).text;
        if (matches_one_of(word, "if=*"))
            content = act_read(invocation->scan, word + strlen("if="));
        else if (matches_one_of(word, "of=*"))
            destination = word + strlen("of=");
    }
    if (destination)
        act_write(invocation->scan, destination, content);
    return content;
}

COMMAND(run_tee)
{
    for (size_t i = 0; i < invocation->operands.count; i++)
        act_write(invocation->scan, operand(invocation, i).text, invocation->input);
    return invocation->input;
}

COMMAND(run_sed)
{
    if (has_option(invocation, "-i --in-place"))
        return act_on_operands(invocation, ACT_WRITE, 1);
    return run_matcher(invocation);
}

/* Returns the position of the first argument that is one of `words`, or else the number of
 * arguments. */
static size_t find_argument(struct words arguments, const char *words)
{
    size_t position = 0;
    while (position < arguments.count && !is_one_of(arguments.items[position].text, words))
        position++;
    return position;
}

/* Whether find has a test that only some files pass, other than of their name. */
static bool has_selective_test(struct words arguments)
{
    size_t end = find_argument(arguments, "-exec -execdir");
    for (size_t i = 0; i < end; i++) {
        const char *word = arguments.items[i].text;
        if (is_one_of(word, "! -not"))
            i++; /* A negated test still matches nearly all files. */
        else if (*word == '-' &&
                 !is_one_of(word, "-name -iname -type -xdev -mount -depth -mindepth "
                                  "-maxdepth -writable -print -print0 -delete"))
            return true;
    }
    return false;
}

/* Returns a pattern for the paths that find reports below `start`. */
static struct value found_below(const struct invocation *invocation, const char *start)
{
    struct words arguments = invocation->arguments;
    size_t position = find_argument(arguments, "-name -iname") + 1;
    const char *name = position < arguments.count ? arguments.items[position].text : "*";
    if (matches_one_of(name, "id_rsa* id_ed25519*"))
        return plain_value(HOLE "/.ssh/id_");
    bool takes_all = strcmp(name, "*") == 0 && !has_selective_test(arguments);
    return plain_value(scan_concat(invocation->scan, start, takes_all ? "/*" : "/" HOLE));
}

static struct value find_in(const struct invocation *invocation, const char *start)
{
    struct words arguments = invocation->arguments;
    struct value found = found_below(invocation, start);
    if (find_argument(arguments, "-delete") < arguments.count)
        act_on_path(invocation->scan, ACT_DELETE, found.text);
    auto_words struct words command = {0};
    for (size_t i = find_argument(arguments, "-exec -execdir") + 1; i < arguments.count; i++) {
        if (is_one_of(arguments.items[i].text, "; +"))
            break;
        words_add(&command, strcmp(arguments.items[i].text, "{}") ? arguments.items[i] : found);
    }
    return command.count ? command_run(invocation->shell, command, unknown_value(0)) : found;
}

COMMAND(run_find)
{
    enum { MAX_STARTS = 16 };
    auto_words struct words outputs = {0};
    for (size_t i = 0; i < invocation->arguments.count && i < MAX_STARTS; i++) {
        const char *start = invocation->arguments.items[i].text;
        if (strchr("-(!", *start))
            break;
        words_add(&outputs, find_in(invocation, start));
    }
    return outputs.count ? words_join(invocation->scan, outputs, "\n") : find_in(invocation, ".");
}

COMMAND(run_ls)
{
    return invocation->options.count ? unknown_value(0) : plain_value("*");
}

static struct value archive(const struct invocation *invocation, const char *path, size_t first)
{
    struct value content = unknown_value(read_operands(invocation, first).taints);
    if (strcmp(path, "-") != 0)
        act_write(invocation->scan, path, content);
    return content;
}

COMMAND(run_tar)
{
    const struct value *file = option_value(invocation, "-f --file");
    if (has_option(invocation, "-c --create"))
        return archive(invocation, file ? file->text : "-", 0);
    const char *letters = invocation->options.count ? "" : operand(invocation, 0).text;
    if (!strchr(letters, 'c'))
        return unknown_value(0);
    return strchr(letters, 'f') ? archive(invocation, operand(invocation, 1).text, 2)
                                : archive(invocation, "-", 1);
}

COMMAND(run_zip)
{
    return archive(invocation, operand(invocation, 0).text, 1);
}

COMMAND(run_cd)
{
    const char *path = operand(invocation, 0).text;
    act_change_directory(invocation->scan, strcmp(path, "-") == 0 ? HOLE : path);
    return plain_value("");
}

COMMAND(run_chroot)
{
    act_change_root(invocation->scan, operand(invocation, 0).text);
    return unknown_value(0);
}
