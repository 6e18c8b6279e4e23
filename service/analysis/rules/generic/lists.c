/* Reads what is between brackets or commas: arguments, lists and blocks. */
#include "analysis/rules/generic/reader.h"
#include "analysis/rules/places.h"

#define COMMAND_KEYWORDS "args body cmd command con destfile host text"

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

void generic_declare_parameters(struct generic_reader *reader, const char *closing,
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

/* Whether the block ahead may pass over some items. Its end is not known, so all that follows
 * counts. */
static bool may_choose(const struct generic_reader *reader)
{
    enum { MAX_BLOCK_SIZE = 1024 };
    static const char *const signs[] = {"if ", "unless", "case ", "next", "rescue", "raise", "&&",
                                        "||",  " and ",  " or ",  "?",    "assert", "expect"};
    struct bytes block = reader->rest;
    block.size = block.size < MAX_BLOCK_SIZE ? block.size : MAX_BLOCK_SIZE;
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (bytes_contain(block, signs[i]))
            return true;
    return false;
}

/* A block is read only once, so its parameter stands for a system path among the items. */
static void declare_block_parameters(struct generic_reader *reader)
{
    struct scan *scan = reader->scan;
    bool is_stream = reader->yielded.taints & (TAINT_FILE | TAINT_SOCKET);
    generic_declare_parameters(reader, "|\n", is_stream ? reader->yielded : unknown_value(0));
    const char *items = TAKE(reader->iterated), *item;
    if (!items || may_choose(reader))
        return;
    struct generic_reader ahead = {.rest = bytes_after(reader->rest, 1)};
    const char *name = scan_text(scan, generic_take_name(&ahead));
    while (*name && scan_next_item(scan, &items, &item)) {
        if (*item == '/' &&
            path_traits(scan, resolve_path(scan, item)) & (PLACE_VITAL | PLACE_SYSTEM_FILE)) {
            struct binding *parameter = names_obtain(&reader->variables, name);
            parameter->value = plain_value(item);
            parameter->is_never_sure = true;
            return;
        }
    }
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
            declare_block_parameters(reader);
        bool follows_name = reader->follows_operand;
        if (generic_read_expression(reader, &operand)) {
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

unsigned generic_read_items(struct generic_reader *reader, bool has_brackets, struct words *items)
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
    (void)generic_read_items(reader, true, &items);
    return items.count == 1 ? items.items[0] : unknown_value(0);
}

struct value generic_read_list(struct generic_reader *reader)
{
    auto_words struct words items = {0};
    unsigned taints = generic_read_items(reader, true, &items);
    struct value list = generic_list_of(reader->scan, items);
    return taints && !*list.text ? unknown_value(taints) : list;
}
