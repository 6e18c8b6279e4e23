/* Reads an operand: a literal, a name or a loop, with the members, calls and subscripts after it.
 */
#include <ctype.h>

#include "analysis/rules/generic/reader.h"
#include "analysis/rules/inputs.h"
#include "base/alloc.h"

#define DEFINING_WORDS "def fn func function sub"
#define KEYWORDS_BEFORE_OPERANDS "and elsif if not or return unless until when while"
#define PREFIX_WORDS "new mut"
/* A loop that names anything else may end or wait, so it is not a fork bomb. */
#define FORK_BOMB_WORDS                                                                           \
    "fork pcntl_fork mcfork mcparallel parallel Process Kernel libc unsafe ProcessBuilder start " \
    "Runtime getRuntime exec Command Start spawn new std process env current_exe os Args arg "    \
    "args unwrap ok let _ end"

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
    return generic_call_library(reader, &call, operand);
}

static void add_member(struct generic_reader *reader, struct bytes name, struct operand *operand)
{
    const char *owner = strlen(operand->path) < MAX_PATH_SIZE ? operand->path : generic_unnamed;
    auto_buffer struct buffer path = {0};
    buffer_format(&path, "%s.%.*s", owner, (int)name.size, name.data);
    operand->path = scan_text(reader->scan, buffer_bytes(&path));
    const struct binding *field = names_find(&reader->variables, operand->path);
    note_name(reader, strrchr(operand->path, '.') + 1);
    if (reader->is_ruby && is_list(operand->value.text) &&
        is_one_of(strrchr(operand->path, '.') + 1, "each each_with_index reverse_each map") &&
        (bytes_start_with(reader->rest, " { |") || bytes_start_with(reader->rest, " {|") ||
         bytes_start_with(reader->rest, "{|") || bytes_start_with(reader->rest, " do |")))
        reader->iterated = operand->value.text;
    if (reader->is_ruby && bytes_start_with(reader->rest, "?("))
        skip(reader, 1);
    if (bytes_start_with(reader->rest, "::<")) /* Rust's type arguments, as in collect::<T>(). */
        skip(reader, strcspn(reader->rest.data, "(;\n"));
    bool has_arguments = is_at_one_of(reader, "(") ||
                         (is_at_bare_arguments(reader) && generic_find(reader, operand->path));
    if (field)
        operand->value = field->value;
    else if (!has_arguments && !operand->has_new_command && !call_bare(reader, operand) &&
             !generic_read_input(reader->scan, operand->path, (struct words){0}, &operand->value))
        operand->value =
            generic_as_arguments(reader->scan, operand->path,
                                 generic_fold_call(reader, strrchr(operand->path, '.') + 1,
                                                   operand->value, (struct words){0}));
}

/* Takes the space before the arguments of a command's function, which may have no brackets. */
static bool take_space_before_arguments(struct generic_reader *reader, const char *path)
{
    if (is_at_bare_arguments(reader) && generic_is_known_function(reader, path))
        return take(reader, " ");
    if (!is_at_one_of(reader, " \t") || generic_command_form_of(reader->language, path) < 0)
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
            generic_read_call(reader, true, operand);
            called = operand->path;
        } else if (take(reader, "[]{") || take(reader, "[] {")) {
            operand->value = generic_read_list(reader);
        } else if (take(reader, "[")) {
            *operand = operand_of(read_subscript(reader, operand));
        } else if ((member = take_member(reader)).size) {
            add_member(reader, member, operand);
        } else if (!operand->has_new_command && operand->path != called &&
                   take_space_before_arguments(reader, operand->path)) {
            bool has_brackets = take(reader, "(");
            generic_read_call(reader, has_brackets, operand);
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
        (void)generic_read_list(reader);
    } else if (generic_read_expression(reader, &first) && reader->is_ruby) {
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
    generic_note_keyword(reader, name);
    bool defines = is_one_of(text, DEFINING_WORDS);
    if ((defines || is_one_of(text, PREFIX_WORDS)) && take(reader, " ")) {
        name = generic_take_name(reader);
        text = scan_text(reader->scan, name);
        if (defines)
            names_obtain(&reader->variables, text)->alias = generic_unnamed;
    }
    if (defines && is_at_one_of(reader, "("))
        generic_declare_parameters(reader, ")", unknown_value(0));
    note_name(reader, text);
    if (isdigit((unsigned char)*text)) {
        *ret = operand_of(plain_value(text));
        return true;
    }
    struct binding *variable = names_find(&reader->variables, text);
    *ret = (struct operand){variable ? generic_variable(reader, name) : unknown_value(0),
                            variable && variable->alias ? variable->alias : text, variable};
    ret->value = generic_as_arguments(reader->scan, text, ret->value);
    reader->last_variable = variable;
    if (!variable && strcmp(text, "fork") == 0)
        (void)call_bare(reader, ret);
    if (!variable && strcmp(text, "gets") == 0 && !is_at_one_of(reader, "("))
        ret->value = inputs_take(reader->scan, PORTION_LINE);
    return true;
}

/* Reads Ruby's %w[A B] as a list where it is iterated. Elsewhere it may be a command's words. */
static bool read_word_list(struct generic_reader *reader, struct value *ret)
{
    struct generic_reader ahead = {.rest = reader->rest};
    if (!reader->is_ruby || (!take(&ahead, "%w[") && !take(&ahead, "%w(")))
        return false;
    auto_words struct words items = {0};
    while (items.count < MAX_LIST_ITEMS && ahead.rest.size && !is_at_one_of(&ahead, "])%")) {
        size_t size = strcspn(ahead.rest.data, " \t\r\n])%");
        if (size)
            words_add(&items,
                      plain_value(scan_text(reader->scan, (struct bytes){ahead.rest.data, size})));
        skip(&ahead, size ? size : 1);
    }
    skip(&ahead, is_at_one_of(&ahead, "])"));
    if (!bytes_start_with(ahead.rest, ".each") && !bytes_start_with(ahead.rest, ".map"))
        return false;
    reader->rest = ahead.rest;
    *ret = generic_list_of(reader->scan, items);
    return true;
}

static bool read_primary(struct generic_reader *reader, struct operand *ret)
{
    struct value value;
    if (read_word_list(reader, &value) || generic_read_literal(reader, &value)) {
        *ret = operand_of(value);
    } else if (take(reader, "[]")) {
        /* A list's type may come before its items, as in []string{"ls"}. */
        struct bytes type = generic_take_name(reader);
        *ret = operand_of(type.size && take(reader, "{") ? generic_read_list(reader)
                                                         : unknown_value(0));
        ret->path = bytes_equal(type, bytes_of("byte")) ? "byte" : generic_unnamed;
    } else if (reader->is_ruby && !reader->follows_operand && take(reader, ":")) {
        *ret = operand_of(plain_value(scan_text(reader->scan, generic_take_name(reader))));
    } else if (take(reader, "[") || take(reader, "{")) {
        *ret = operand_of(generic_read_list(reader));
    } else if (take(reader, "(")) {
        *ret = operand_of(generic_read_brackets(reader));
    } else {
        return read_name(reader, ret);
    }
    return true;
}

bool generic_read_operand(struct generic_reader *reader, struct operand *ret)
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
