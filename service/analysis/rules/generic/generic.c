#include "analysis/rules/generic/generic.h"

#include <ctype.h>

#include "analysis/rules/acts.h"
#include "analysis/rules/generic/reader.h"
#include "analysis/rules/inputs.h"
#include "analysis/rules/shell/shell.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"

/* Past these, a value counts as unknown, so that a long table or chain takes linear time. */
enum { MAX_LIST_ITEMS = 256, MAX_PATH_SIZE = 128, MAX_APPENDED_SIZE = 8192 };

/* These words mean much the same in every language that has them. */
#define USUAL_COMMANDS "system popen shell os.execute io.popen"
#define DEFINING_WORDS "def fn func function sub"
#define KEYWORDS_BEFORE_OPERANDS "and elsif if not or return unless until when while"
#define PREFIX_WORDS "new mut"
#define COMMAND_KEYWORDS "args body cmd command con destfile host text"
#define LIST_FUNCTIONS "c list array asList of vec"
#define FORMAT_FUNCTIONS "format formatted sprintf Sprintf"
#define CONVERTING_FUNCTIONS                                                                  \
    "as_str chomp clone expect freeze from into strip to_owned to_s to_string toString trim " \
    "TrimSpace unwrap"
#define APPENDING_METHODS "append concat push_str"
#define ARGUMENT_METHODS "arg args"
#define ARGUMENT_LISTS "ARGV args $args"
#define COMMAND_LINES "$argv os.Args" /* These start with the program's name. */
#define ENVIRONMENTS "ENV $_ENV $_SERVER"
#define VARIABLE_READERS "*getenv *Getenv ENV.fetch *env.var"
#define LINE_READERS "gets *.gets *.readLine *.nextLine *.ReadString readline fgets readLines"
#define INPUT_READERS "STDIN.read $stdin.read ARGF.read stream_get_contents"
/* These call the function that their first argument names. */
#define DISPATCHERS \
    "send __send__ public_send call_user_func call_user_func_array array_map do.call"
/* Only these keep a secret whole. Any other function may pick one entry, or sign with it. */
#define SERIALISERS                                                                            \
    "to_h to_a to_hash to_json inspect generate dump *encode* *Encode* serialize print_r "     \
    "var_export http_build_query stream_context_create Marshal NewReader NewBuffer* ofString " \
    "valueOf toJSON collect map read ReadAll"
/* A loop that names anything else may end or wait, so it is not a fork bomb. */
#define FORK_BOMB_WORDS                                                                           \
    "fork pcntl_fork mcfork mcparallel parallel Process Kernel libc unsafe ProcessBuilder start " \
    "Runtime getRuntime exec Command Start spawn new std process env current_exe os Args arg "    \
    "args unwrap ok let _ end"

/* The alias of a function that the program defines, and the name of what has none. */
static const char unnamed[] = "?";

struct operand {
    struct value value;
    const char *path;         /* Its names with a dot between them, such as "Runtime.getRuntime". */
    struct binding *variable; /* The variable that a method of it would change, or NULL. */
    bool has_new_command;     /* `value` is a command that has yet to be judged. */
};

static bool read_expression(struct generic_reader *reader, struct operand *ret);

static struct operand operand_of(struct value value)
{
    return (struct operand){value, unnamed};
}

/* Values */

struct value generic_variable(struct generic_reader *reader, struct bytes name)
{
    const struct binding *variable = names_find(&reader->variables, scan_text(reader->scan, name));
    /* One that starts empty is about to be filled, often in a way that is not followed here. */
    return variable && *variable->value.text ? variable->value : unknown_value(0);
}

struct value generic_read_variable(struct scan *scan, const char *name)
{
    return plain_value(strcmp(name, "HOME") == 0 ? "~" : inputs_variable(scan, name));
}

static struct value append(struct scan *scan, struct value left, struct value right)
{
    bool is_full = strnlen(left.text, MAX_APPENDED_SIZE) == MAX_APPENDED_SIZE;
    return scan_join(scan, left, is_full ? unknown_value(right.taints) : right);
}

/* Makes one flat list of words and lists. */
static struct value list_of(struct scan *scan, struct words words)
{
    if (words.count > MAX_LIST_ITEMS)
        return unknown_value(0);
    auto_words struct words flat = {0};
    words_add(&flat, plain_value(""));
    for (size_t i = 0; i < words.count; i++)
        words_add_list(scan, &flat, words.items[i]);
    return words_join(scan, flat, ITEM);
}

static struct value join_flat(struct scan *scan, struct words words, const char *separator)
{
    auto_words struct words flat = {0};
    words_add_list(scan, &flat, list_of(scan, words));
    return words_join(scan, flat, separator);
}

/* The format may have printf's conversions, or braces that are empty or name a variable. */
static struct value format_of(struct generic_reader *reader, struct value format,
                              struct words operands)
{
    if (!strchr(format.text, '{'))
        return words_format(reader->scan, format, operands);
    auto_words struct words parts = {0};
    const char *at = format.text;
    for (const char *open, *close; (open = strchr(at, '{')) && (close = strchr(open, '}'));
         at = close + 1) {
        struct bytes name = {open + 1, (size_t)(close - open - 1)};
        words_add(&parts,
                  plain_value(scan_text(reader->scan, (struct bytes){at, (size_t)(open - at)})));
        words_add(&parts, name.size || !operands.count ? generic_variable(reader, name)
                                                       : operands.items[0]);
        operands = words_after(operands, !name.size);
    }
    words_add(&parts, (struct value){at, format.taints});
    return words_join(reader->scan, parts, "");
}

/* Commands */

void generic_set_line(struct generic_reader *reader, const char *start)
{
    for (; reader->counted < start; reader->counted++)
        reader->line += *reader->counted == '\n';
    while (reader->counted > start)
        reader->line -= *--reader->counted == '\n';
    scan_set_line(reader->scan, reader->line);
}

/* Whether the command is a shell that runs whatever comes to its input. */
static bool is_bare_shell(const char *command)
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
    generic_set_line(reader, start);
    /* A descriptor's number is not known, but a program that has a connection gives it that. */
    if (is_bare_shell(command.text) && strstr(command.text, "<&") &&
        reader->scan->peer == PEER_REMOTE)
        act_attach(reader->scan, "a shell", unknown_value(TAINT_REMOTE));
    scan_note(reader->scan, ACT_RUN_COMMAND, command.text, 0);
    /* The shell's reader would count lines from the command's first. */
    reader->scan->nesting++;
    struct value output = shell_run(reader->scan, command, unknown_value(0));
    reader->scan->nesting--;
    return unknown_value(output.taints | (is_bare_shell(command.text) ? TAINT_INTERPRETER : 0));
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

/* Returns the `command_form` of the function at this path, or -1 if it runs no command. */
static int command_form_of(const struct language *language, const char *path)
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

static struct value command_of(struct scan *scan, enum command_form form, struct words arguments)
{
    if (form == COMMAND_SECOND || form == COMMAND_ALL_BUT_FIRST)
        arguments = words_after(arguments, 1);
    if (!arguments.count)
        return plain_value("");
    if (form == COMMAND_FIRST || form == COMMAND_SECOND)
        return arguments.items[0];
    return form == COMMAND_JOINED ? join_flat(scan, arguments, " ") : list_of(scan, arguments);
}

/* Lists */

/* Tells whether "name:" or "name =" starts an option, which is no part of a command. */
static bool is_at_option(struct generic_reader *reader)
{
    struct generic_reader ahead = {.rest = reader->rest};
    struct bytes name = generic_take_name(&ahead);
    (void)take(&ahead, " ");
    if (!name.size || *name.data == '$' || take(&ahead, "::") || take(&ahead, "==") ||
        !is_at_one_of(&ahead, ":="))
        return false;
    return !is_one_of(scan_text(reader->scan, name), COMMAND_KEYWORDS);
}

/* Gives new values to the variables that are named before `closing`, on this line. */
static void declare_parameters(struct generic_reader *reader, const char *closing,
                               struct value value)
{
    struct generic_reader ahead = {.rest = bytes_after(reader->rest, 1)};
    ahead.rest.size = ahead.rest.size < MAX_PATH_SIZE ? ahead.rest.size : MAX_PATH_SIZE;
    while (ahead.rest.size && !is_at_one_of(&ahead, closing)) {
        struct bytes name = generic_take_name(&ahead);
        const char *text = scan_text(reader->scan, name);
        if (name.size && (value.taints || names_find(&reader->variables, text)))
            names_obtain(&reader->variables, text)->value = value;
        skip(&ahead, !name.size);
    }
}

/* Tells whether the bar ahead follows "do" or "{", and so starts a block's parameters. */
static bool is_at_block_parameters(const struct generic_reader *reader, struct bytes before)
{
    if (!reader->is_ruby || !is_at_one_of(reader, "|"))
        return false;
    while (bytes_end_with(before, " "))
        before.size--;
    return bytes_end_with(before, "{") || bytes_end_with(before, "do");
}

/* Reads up to a comma or the list's end. What is more than one expression is unknown. */
static void read_item(struct generic_reader *reader, bool ends_with_line, struct words *items)
{
    const char *opening = reader->rest.data - (reader->rest.data > reader->source);
    (void)generic_skip_space(reader);
    reader->follows_operand = false;
    bool is_option = is_at_option(reader) || is_at_one_of(reader, "{");
    struct value value = {0};
    while (reader->rest.size && !is_at_one_of(reader, ends_with_line ? ",)]};" : ",)]}") &&
           scan_continues(reader->scan)) {
        struct operand operand;
        if (is_at_block_parameters(reader,
                                   (struct bytes){opening, (size_t)(reader->rest.data - opening)}))
            declare_parameters(reader, "|\n",
                               reader->yielded.taints & (TAINT_FILE | TAINT_SOCKET)
                                   ? reader->yielded
                                   : unknown_value(0));
        bool follows_name = reader->follows_operand;
        if (read_expression(reader, &operand)) {
            /* After a type, as in "void clean(String path)", the name is another variable's. */
            if (follows_name && !reader->is_ruby && operand.variable && is_at_one_of(reader, ",):"))
                operand.variable->value = unknown_value(0);
            value = value.text ? unknown_value(value.taints | operand.value.taints) : operand.value;
            /* What follows a statement's arguments, such as "if", is no part of them. */
            if (ends_with_line && !is_option)
                break;
        } else {
            skip(reader, 1);
            reader->follows_operand = false;
        }
        if (generic_skip_space(reader) && ends_with_line)
            break;
    }
    reader->option_taints |= is_option ? value.taints & (TAINT_ENVIRONMENT | TAINT_SOCKET) : 0;
    if (value.text && !is_option && items->count <= MAX_LIST_ITEMS)
        words_add(items, value);
}

/* Reads what is between commas, through the closing bracket unless the list has no brackets.
 * Returns the taints of the options, which are not among the items. */
static unsigned read_items(struct generic_reader *reader, bool has_brackets, struct words *items)
{
    if (!scan_enter(reader->scan))
        return 0;
    unsigned outer = reader->option_taints;
    reader->option_taints = 0;
    do
        read_item(reader, !has_brackets, items);
    while (take(reader, ","));
    skip(reader, has_brackets);
    reader->follows_operand = true;
    scan_leave(reader->scan);
    unsigned taints = reader->option_taints;
    reader->option_taints = outer;
    return taints;
}

struct value generic_read_brackets(struct generic_reader *reader)
{
    auto_words struct words items = {0};
    (void)read_items(reader, true, &items);
    return items.count == 1 ? items.items[0] : unknown_value(0);
}

static struct value read_list(struct generic_reader *reader)
{
    auto_words struct words items = {0};
    unsigned taints = read_items(reader, true, &items);
    struct value list = list_of(reader->scan, items);
    return taints && !*list.text ? unknown_value(taints) : list;
}

/* Calls */

/* Returns the result of a function that runs no command. `receiver` is unknown if it has none. */
static struct value fold_call(struct generic_reader *reader, const char *name,
                              struct value receiver, struct words arguments)
{
    struct scan *scan = reader->scan;
    struct value first = arguments.count ? arguments.items[0] : unknown_value(0);
    bool is_method = !is_unknown(receiver.text);
    if (is_one_of(name, LIST_FUNCTIONS))
        return list_of(scan, arguments);
    if (is_one_of(name, "paste paste0"))
        return join_flat(scan, arguments, strchr(name, '0') ? "" : " ");
    if (is_one_of(name, FORMAT_FUNCTIONS))
        return format_of(reader, is_method ? receiver : first, words_after(arguments, !is_method));
    if (is_one_of(name, CONVERTING_FUNCTIONS))
        return arguments.count && !is_method ? first : receiver;
    if (is_one_of(name, APPENDING_METHODS))
        return append(scan, receiver, first);
    unsigned taints = (receiver.taints | first.taints) & ~TAINT_FILE;
    return unknown_value(matches_one_of(name, SERIALISERS) ? taints : taints & ~TAINTS_SENSITIVE);
}

/* Returns false if the path names nothing that reads the program's inputs. */
static bool read_input(struct scan *scan, const char *path, struct words arguments,
                       struct value *ret)
{
    if (arguments.count && matches_one_of(path, VARIABLE_READERS))
        *ret = generic_read_variable(scan, arguments.items[0].text);
    else if ((ret->taints | (arguments.count ? arguments.items[0].taints : 0)) &
             (TAINT_SOCKET | TAINT_FILE))
        return false;
    else if (matches_one_of(path, LINE_READERS))
        *ret = inputs_take(scan, PORTION_LINE);
    else if (is_one_of(path, INPUT_READERS))
        *ret = inputs_take(scan, PORTION_REST);
    else
        return false;
    return true;
}

/* Returns the list of arguments or the environment that the path names, or else `value`. */
static struct value as_arguments(struct scan *scan, const char *path, struct value value)
{
    if (is_one_of(path, ENVIRONMENTS))
        return unknown_value(TAINT_ENVIRONMENT);
    if (!is_unknown(value.text) || !is_one_of(path, ARGUMENT_LISTS " " COMMAND_LINES))
        return value;
    struct value list = inputs_arguments(scan);
    bool has_name = is_one_of(path, COMMAND_LINES) && !is_unknown(list.text);
    return scan_join(scan, plain_value(has_name ? ITEM "main" : ""), list);
}

static struct value read_subscript(struct generic_reader *reader, const struct operand *owner)
{
    struct scan *scan = reader->scan;
    const char *digits = reader->rest.data, *key = generic_read_brackets(reader).text;
    if (is_one_of(owner->path, ENVIRONMENTS))
        return generic_read_variable(scan, key);
    if (reader->is_ruby && strcmp(owner->path, "Dir") == 0)
        return plain_value(key);
    size_t size = strspn(digits, "0123456789");
    const char *item = size && size < 3 && digits[size] == ']'
                           ? scan_item_at(scan, owner->value.text, strtoul(digits, NULL, 10))
                           : NULL;
    return (struct value){item ? item : HOLE, owner->value.taints & ~TAINTS_SENSITIVE};
}

static bool is_known_function(const struct generic_reader *reader, const char *path)
{
    return command_form_of(reader->language, path) >= 0 || generic_find(reader, path);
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
    if (!is_known_function(reader, path) || names_find(&reader->variables, path))
        return arguments;
    operand->path = path;
    return words_after(arguments, 1);
}

/* Returns false if the library has no such function. */
static bool call_library(struct generic_reader *reader, const struct generic_call *call,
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
    command.taints |= is_bare_shell(command.text) ? TAINT_INTERPRETER : 0;
    operand->value = command;
    operand->has_new_command = *command.text;
}

static void read_call(struct generic_reader *reader, bool has_brackets, struct operand *operand)
{
    struct scan *scan = reader->scan;
    auto_words struct words given = {0};
    const char *start = reader->rest.data;
    reader->yielded = operand->value;
    unsigned taints = read_items(reader, has_brackets, &given);
    struct words arguments = resolve_callee(reader, operand, given);
    for (size_t i = 0; i < arguments.count; i++)
        taints |= arguments.items[i].taints;
    const struct generic_call call = {operand->path,
                                      operand->value,
                                      arguments,
                                      taints,
                                      {start, (size_t)(reader->rest.data - start)}};
    const char *dot = strrchr(operand->path, '.'), *name = dot ? dot + 1 : operand->path;
    int form = command_form_of(reader->language, operand->path);
    if (form >= 0) {
        set_command(operand, command_of(scan, form, arguments));
        (void)call_library(reader, &call, operand);
        if (operand->value.taints & TAINT_INTERPRETER && taints & TAINT_SOCKET) {
            generic_set_line(reader, start);
            act_attach(scan, "a shell", unknown_value(taints));
        }
    } else if (is_list(operand->value.text) && is_one_of(name, ARGUMENT_METHODS)) {
        set_command(operand, append(scan, operand->value, list_of(scan, arguments)));
    } else if (!call_library(reader, &call, operand) && !operand->has_new_command &&
               !read_input(scan, operand->path, arguments, &operand->value)) {
        operand->value = fold_call(reader, name, operand->value, arguments);
        if (is_unknown(operand->value.text))
            operand->value.taints |=
                taints & (matches_one_of(name, SERIALISERS) ? ~TAINT_FILE : TAINT_REMOTE);
    }
    reader->yielded = operand->value;
    if (operand->variable && dot && is_one_of(name, APPENDING_METHODS " push " ARGUMENT_METHODS))
        operand->variable->value = operand->value;
}

/* Operands */

/* Takes what stands between an object and the name of its member, and returns that name. */
static struct bytes take_member(struct generic_reader *reader)
{
    struct generic_reader before = {.rest = reader->rest, .heredoc_end = reader->heredoc_end};
    bool dot_joins = strings_contain(&reader->language->syntax.concatenation, ".");
    (void)generic_skip_space(reader);
    struct bytes name = {0};
    if (take(reader, "::") || (dot_joins ? take(reader, "->") : take(reader, "."))) {
        (void)generic_skip_space(reader);
        name = generic_take_name(reader);
    }
    if (!name.size) {
        reader->rest = before.rest;
        reader->heredoc_end = before.heredoc_end;
    }
    reader->follows_operand = true;
    return name;
}

static void note_name(struct generic_reader *reader, const char *name)
{
    if (reader->endless_loops && !isdigit((unsigned char)*name) &&
        !is_one_of(name, FORK_BOMB_WORDS))
        reader->scan->loop_counts.exits_and_waits++;
}

/* Tells whether the arguments of a Ruby call follow, with no brackets. */
static bool is_at_bare_arguments(const struct generic_reader *reader)
{
    struct generic_reader ahead = {.rest = reader->rest};
    if (!reader->is_ruby || !take(&ahead, " "))
        return false;
    if (is_at_one_of(&ahead, "(\"'`%:[") || take(&ahead, "<<~"))
        return true;
    struct bytes name = generic_take_name(&ahead);
    return name.size && !is_one_of(scan_text(reader->scan, name),
                                   "and do else end if or rescue then unless until while");
}

/* Follows a name that has no arguments: a call in Ruby, or a reference to a method in Java. */
static bool call_bare(struct generic_reader *reader, struct operand *operand)
{
    struct generic_call call = {operand->path, operand->value, .text = {reader->rest.data, 0}};
    if (is_one_of(operand->path, "File.delete Files.delete") && is_at_one_of(reader, ")")) {
        call.receiver = reader->yielded;
        call.arguments = (struct words){&call.receiver, 1};
    } else if (!reader->is_ruby || is_at_one_of(reader, "(") || is_at_bare_arguments(reader)) {
        return false;
    }
    return call_library(reader, &call, operand);
}

static void add_member(struct generic_reader *reader, struct bytes name, struct operand *operand)
{
    const char *owner = strlen(operand->path) < MAX_PATH_SIZE ? operand->path : unnamed;
    auto_buffer struct buffer path = {0};
    buffer_format(&path, "%s.%.*s", owner, (int)name.size, name.data);
    operand->path = scan_text(reader->scan, buffer_bytes(&path));
    const struct binding *field = names_find(&reader->variables, operand->path);
    note_name(reader, strrchr(operand->path, '.') + 1);
    if (reader->is_ruby && bytes_start_with(reader->rest, "?("))
        skip(reader, 1);
    if (bytes_start_with(reader->rest, "::<")) /* Rust's type arguments, as in collect::<T>(). */
        skip(reader, strcspn(reader->rest.data, "(;\n"));
    bool has_arguments = is_at_one_of(reader, "(") ||
                         (is_at_bare_arguments(reader) && generic_find(reader, operand->path));
    if (field)
        operand->value = field->value;
    else if (!has_arguments && !operand->has_new_command && !call_bare(reader, operand) &&
             !read_input(reader->scan, operand->path, (struct words){0}, &operand->value))
        operand->value = as_arguments(
            reader->scan, operand->path,
            fold_call(reader, strrchr(operand->path, '.') + 1, operand->value, (struct words){0}));
}

/* Takes the space before the arguments of a command's function, which may have no brackets. */
static bool take_space_before_arguments(struct generic_reader *reader, const char *path)
{
    if (is_at_bare_arguments(reader) && is_known_function(reader, path))
        return take(reader, " ");
    if (!is_at_one_of(reader, " \t") || command_form_of(reader->language, path) < 0)
        return false;
    struct generic_reader ahead = {.rest = reader->rest};
    while (is_at_one_of(&ahead, " \t"))
        skip(&ahead, 1);
    struct bytes start = ahead.rest;
    if (!is_at_one_of(&ahead, "(\"'%*") && !take(&ahead, "<<")) {
        /* Any other name is one that a declaration introduces, as in "ProcessBuilder builder =". */
        struct bytes name = generic_take_name(&ahead);
        if (!name.size || is_unknown(generic_variable(reader, name).text))
            return false;
    }
    reader->rest = start;
    return true;
}

static void read_suffixes(struct generic_reader *reader, struct operand *operand)
{
    /* The path stays that of the function after its call, and in a variable with its result. */
    const char *called = operand->variable && operand->variable->alias ? operand->path : NULL;
    while (scan_continues(reader->scan)) {
        struct bytes member;
        if (take(reader, "(") || take(reader, "!(") || take(reader, "![")) {
            read_call(reader, true, operand);
            called = operand->path;
        } else if (take(reader, "[]{") || take(reader, "[] {")) {
            operand->value = read_list(reader);
        } else if (take(reader, "[")) {
            *operand = operand_of(read_subscript(reader, operand));
        } else if ((member = take_member(reader)).size) {
            add_member(reader, member, operand);
        } else if (!operand->has_new_command && operand->path != called &&
                   take_space_before_arguments(reader, operand->path)) {
            bool has_brackets = take(reader, "(");
            read_call(reader, has_brackets, operand);
            if (!has_brackets)
                break;
        } else {
            break;
        }
    }
}

/* Reads a loop whose condition always holds. Returns false if none starts here. */
static bool read_endless_loop(struct generic_reader *reader)
{
    static const char *const heads[] = {"loop {",      "loop{",       "loop do",     "for {",
                                        "repeat {",    "while true",  "while(true)", "while (true)",
                                        "while(1)",    "while (1)",   "for(;;)",     "for (;;)",
                                        "while(TRUE)", "while (TRUE)"};
    size_t i = 0;
    while (i < COUNT_OF(heads) && !take(reader, heads[i]))
        i++;
    if (i == COUNT_OF(heads) || !scan_enter(reader->scan))
        return i < COUNT_OF(heads);
    struct loop_counts before = reader->scan->loop_counts;
    (void)generic_skip_space(reader);
    reader->endless_loops++;
    struct operand first;
    if (strchr(heads[i], '{') || take(reader, "{")) {
        (void)read_list(reader);
    } else if (read_expression(reader, &first) && reader->is_ruby) {
        /* Where a longer body ends is not followed. */
        (void)take(reader, ";");
        (void)generic_skip_space(reader);
        reader->scan->loop_counts.exits_and_waits += !take(reader, "end");
    }
    reader->endless_loops--;
    scan_end_unbounded_loop(reader->scan, before);
    scan_leave(reader->scan);
    return true;
}

static bool read_name(struct generic_reader *reader, struct operand *ret)
{
    *ret = operand_of(unknown_value(0));
    if (is_at_one_of(reader, "flrw") && read_endless_loop(reader))
        return true;
    struct bytes name = generic_take_name(reader);
    if (!name.size)
        return false;
    const char *text = scan_text(reader->scan, name);
    bool defines = is_one_of(text, DEFINING_WORDS);
    if ((defines || is_one_of(text, PREFIX_WORDS)) && take(reader, " ")) {
        name = generic_take_name(reader);
        text = scan_text(reader->scan, name);
        if (defines)
            names_obtain(&reader->variables, text)->alias = unnamed;
    }
    if (defines && is_at_one_of(reader, "("))
        declare_parameters(reader, ")", unknown_value(0));
    note_name(reader, text);
    if (isdigit((unsigned char)*text)) {
        *ret = operand_of(plain_value(text));
        return true;
    }
    struct binding *variable = names_find(&reader->variables, text);
    *ret = (struct operand){variable ? generic_variable(reader, name) : unknown_value(0),
                            variable && variable->alias ? variable->alias : text, variable};
    ret->value = as_arguments(reader->scan, text, ret->value);
    reader->last_variable = variable;
    if (!variable && strcmp(text, "fork") == 0)
        (void)call_bare(reader, ret);
    if (!variable && strcmp(text, "gets") == 0 && !is_at_one_of(reader, "("))
        ret->value = inputs_take(reader->scan, PORTION_LINE);
    return true;
}

static bool read_primary(struct generic_reader *reader, struct operand *ret)
{
    struct value value;
    if (generic_read_literal(reader, &value)) {
        *ret = operand_of(value);
    } else if (take(reader, "[]")) {
        /* A list's type may come before its items, as in []string{"ls"}. */
        struct bytes type = generic_take_name(reader);
        *ret = operand_of(type.size && take(reader, "{") ? read_list(reader) : unknown_value(0));
        ret->path = bytes_equal(type, bytes_of("byte")) ? "byte" : unnamed;
    } else if (reader->is_ruby && !reader->follows_operand && take(reader, ":")) {
        *ret = operand_of(plain_value(scan_text(reader->scan, generic_take_name(reader))));
    } else if (take(reader, "[") || take(reader, "{")) {
        *ret = operand_of(read_list(reader));
    } else if (take(reader, "(")) {
        *ret = operand_of(generic_read_brackets(reader));
    } else {
        return read_name(reader, ret);
    }
    return true;
}

static bool read_operand(struct generic_reader *reader, struct operand *ret)
{
    const char *start = reader->rest.data;
    if (!read_primary(reader, ret))
        return false;
    read_suffixes(reader, ret);
    if (ret->has_new_command) {
        struct value output = generic_run(reader, start, ret->value);
        /* A list is kept, since it may be a builder that is given more arguments later. */
        if (!is_list(ret->value.text))
            ret->value = output;
    }
    reader->follows_operand = !is_one_of(ret->path, KEYWORDS_BEFORE_OPERANDS);
    return true;
}

/* Expressions */

/* Takes an operator that joins strings, which may start the next line. */
static bool take_concatenation(struct generic_reader *reader)
{
    const struct strings *operators = &reader->language->syntax.concatenation;
    struct generic_reader before = {.rest = reader->rest, .heredoc_end = reader->heredoc_end};
    bool is_on_next_line = generic_skip_space(reader);
    bool found = take(reader, "+");
    for (size_t i = 0; !found && i < operators->count; i++)
        found = take(reader, operators->items[i]);
    if (!found && is_on_next_line) {
        reader->rest = before.rest;
        reader->heredoc_end = before.heredoc_end;
    }
    return found;
}

/* Reads the right side of an operator. It is unknown if nothing that is understood is there. */
static struct operand read_right_side(struct generic_reader *reader,
                                      bool (*read)(struct generic_reader *, struct operand *))
{
    struct operand right = operand_of(unknown_value(0));
    (void)generic_skip_space(reader);
    skip(reader, is_at_one_of(reader, "&@"));
    reader->follows_operand = false;
    if (scan_enter(reader->scan)) {
        (void)read(reader, &right);
        scan_leave(reader->scan);
    }
    return right;
}

/* In Go's "file, err := ...", the first target takes the value, so this skips the others. */
static void skip_other_targets(struct generic_reader *reader)
{
    if (!reader->is_go || !is_at_one_of(reader, ","))
        return;
    size_t size = 0;
    while (size < reader->rest.size && size < MAX_PATH_SIZE &&
           strchr(IDENTIFIER_CHARACTERS ",. ", reader->rest.data[size]))
        size++;
    struct bytes after = bytes_after(reader->rest, size);
    if (bytes_start_with(after, ":=") || bytes_start_with(after, "= "))
        reader->rest = after;
}

/* `target` is the text of the left side. Returns false if no assignment follows it. */
static bool read_assignment(struct generic_reader *reader, struct bytes target, struct operand *ret)
{
    while (is_at_one_of(reader, " \t"))
        skip(reader, 1);
    skip_other_targets(reader);
    if (bytes_start_with(reader->rest, "==") || bytes_start_with(reader->rest, "=>") ||
        bytes_start_with(reader->rest, "=~"))
        return false;
    bool appends = take(reader, "+=") || take(reader, ".=") || take(reader, "<< ");
    if (!appends && !take(reader, "=") && !take(reader, ":=") && !take(reader, "<-"))
        return false;
    struct operand right = read_right_side(reader, read_expression);
    if (bytes_end_with(target, ".Stdin") && ret->variable &&
        ret->variable->value.taints & TAINT_INTERPRETER) {
        generic_set_line(reader, target.data);
        act_attach(reader->scan, "a shell", right.value);
    }
    if (appends && ret->value.taints & TAINT_FILE)
        act_append(reader->scan, ret->value.text, right.value);
    if (appends)
        right = operand_of(append(reader->scan, ret->value, right.value));
    if (target.size < MAX_PATH_SIZE) {
        struct binding *variable =
            names_obtain(&reader->variables, scan_text(reader->scan, target));
        variable->value = right.value;
        variable->alias = right.path == unnamed ? NULL : right.path;
    }
    *ret = right;
    ret->variable = NULL;
    return true;
}

/* Takes all of "let mut name: Type " before an "=", and returns the name. */
static struct bytes take_declaration(struct generic_reader *reader)
{
    struct generic_reader ahead = {.rest = reader->rest};
    if (!take(&ahead, "let ") && !take(&ahead, "var ") && !take(&ahead, "const "))
        return (struct bytes){0};
    (void)take(&ahead, "mut ");
    struct bytes name = generic_take_name(&ahead);
    while (generic_take_name(&ahead).size || is_at_one_of(&ahead, " :&'<>[]"))
        skip(&ahead, is_at_one_of(&ahead, " :&'<>[]"));
    reader->rest = name.size ? ahead.rest : reader->rest;
    return name;
}

static bool read_expression(struct generic_reader *reader, struct operand *ret)
{
    const char *start = reader->rest.data;
    struct bytes target = take_declaration(reader);
    if (target.size)
        *ret = operand_of(unknown_value(0));
    else if (read_operand(reader, ret))
        target = (struct bytes){start, (size_t)(reader->rest.data - start)};
    else
        return false;
    if (read_assignment(reader, target, ret))
        return true;
    auto_words struct words parts = {0};
    words_add(&parts, ret->value);
    while (scan_continues(reader->scan) && take_concatenation(reader))
        words_add(&parts, read_right_side(reader, read_operand).value);
    if (parts.count > 1)
        *ret = operand_of(words_join(reader->scan, parts, ""));
    return true;
}

static bool handles_errors(const char *source)
{
    static const char *const marks[] = {"rescue", "catch", "Catch",  "try(",  "!= nil",
                                        "== nil", "Err(",  "is_err", "is_ok", "== false"};
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (strstr(source, marks[i]))
            return true;
    return false;
}

void generic_read(struct scan *scan, const struct language *language, struct bytes source)
{
    struct bytes text = bytes_of(scan_text(scan, source));
    struct generic_reader reader = {scan, language, text, .counted = text.data, .line = 1};
    reader.source = text.data;
    reader.library = generic_library(language);
    reader.is_ruby = strcmp(language->name, "ruby") == 0;
    reader.is_go = strcmp(language->name, "go") == 0;
    reader.handles_errors = scan->report->is_close && handles_errors(text.data);
    reader.yielded = unknown_value(0);
    /* What comes before an opening tag is only printed. */
    size_t tag = language_find_opening_tag(language, text);
    skip(&reader, tag < text.size ? tag : 0);
    while (reader.rest.size && scan_continues(scan)) {
        auto_words struct words ignored = {0};
        (void)read_items(&reader, true, &ignored);
    }
    names_free(&reader.tested);
    names_free(&reader.variables);
}
