/* Reads a source as a series of expressions and assignments. */
#include "analysis/rules/generic/generic.h"

#include "analysis/rules/acts.h"
#include "analysis/rules/generic/reader.h"

const char generic_unnamed[] = "?";

void generic_set_line(struct generic_reader *reader, const char *start)
{
    for (; reader->counted < start; reader->counted++)
        reader->line += *reader->counted == '\n';
    while (reader->counted > start)
        reader->line -= *--reader->counted == '\n';
    scan_set_line(reader->scan, reader->line);
}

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
    struct operand right = read_right_side(reader, generic_read_expression);
    if (bytes_end_with(target, ".Stdin") && ret->variable &&
        ret->variable->value.taints & TAINT_INTERPRETER) {
        generic_set_line(reader, target.data);
        act_attach(reader->scan, "a shell", right.value);
    }
    if (appends && ret->value.taints & TAINT_FILE) {
        act_append(reader->scan, ret->value.text, right.value);
    } else if (appends && reader->is_ruby && ret->value.taints & TAINT_SOCKET) {
        generic_set_line(reader, target.data);
        act_send(reader->scan, ret->value, right.value.taints);
    }
    if (appends)
        right = operand_of(generic_append(reader->scan, ret->value, right.value));
    if (target.size < MAX_PATH_SIZE) {
        struct binding *variable =
            names_obtain(&reader->variables, scan_text(reader->scan, target));
        variable->is_never_sure |= variable->assigned_at++ > 0;
        variable->value = right.value;
        variable->alias = right.path == generic_unnamed ? NULL : right.path;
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

bool generic_read_expression(struct generic_reader *reader, struct operand *ret)
{
    const char *start = reader->rest.data;
    struct bytes target = take_declaration(reader);
    if (target.size)
        *ret = operand_of(unknown_value(0));
    else if (generic_read_operand(reader, ret))
        target = (struct bytes){start, (size_t)(reader->rest.data - start)};
    else
        return false;
    if (read_assignment(reader, target, ret))
        return true;
    auto_words struct words parts = {0};
    words_add(&parts, ret->value);
    while (scan_continues(reader->scan) && take_concatenation(reader))
        words_add(&parts, read_right_side(reader, generic_read_operand).value);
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
    /* Without room to go one level deeper, the loop below would take nothing from the source. */
    if (!scan_enter(scan))
        return;
    scan_leave(scan);
    struct bytes text = bytes_of(scan_text(scan, source));
    struct generic_reader reader = {scan, language, text, .counted = text.data, .line = 1};
    reader.source = text.data;
    reader.library = generic_library(language);
    reader.is_ruby = strcmp(language->name, "ruby") == 0;
    reader.is_go = strcmp(language->name, "go") == 0;
    reader.handles_errors = scan->report->is_close && handles_errors(text.data);
    reader.follows_conditions =
        scan->report->is_close && reader.library && !strstr(text.data, "goto");
    reader.yielded = unknown_value(0);
    /* What comes before an opening tag is only printed. */
    size_t tag = language_find_opening_tag(language, text);
    skip(&reader, tag < text.size ? tag : 0);
    while (reader.rest.size && scan_continues(scan)) {
        auto_words struct words ignored = {0};
        (void)generic_read_items(&reader, true, &ignored);
    }
    names_free(&reader.variables);
}
