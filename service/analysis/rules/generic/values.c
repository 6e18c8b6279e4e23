/* Works out values: variables, lists, formats, and the program's inputs. */
#include "analysis/rules/generic/reader.h"
#include "analysis/rules/inputs.h"

enum { MAX_APPENDED_SIZE = 8192 }; /* Past this, what is appended counts as unknown. */

#define LIST_FUNCTIONS "c list array asList of vec"
#define FORMAT_FUNCTIONS "format formatted sprintf Sprintf"
#define CONVERTING_FUNCTIONS                                                                  \
    "as_str chomp clone expect freeze from into strip to_owned to_s to_string toString trim " \
    "TrimSpace unwrap"
#define ARGUMENT_LISTS "ARGV args $args"
#define COMMAND_LINES "$argv os.Args" /* These start with the program's name. */
#define VARIABLE_READERS "*getenv *Getenv ENV.fetch *env.var"
#define LINE_READERS "gets *.gets *.readLine *.nextLine *.ReadString readline fgets readLines"
#define INPUT_READERS "STDIN.read $stdin.read ARGF.read stream_get_contents"
/* Only these keep a secret whole. Any other function may pick one entry, or sign with it. */
#define SERIALISERS                                                                            \
    "to_h to_a to_hash to_json inspect generate dump *encode* *Encode* serialize print_r "     \
    "var_export http_build_query stream_context_create Marshal NewReader NewBuffer* ofString " \
    "valueOf toJSON collect map read ReadAll"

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

struct value generic_append(struct scan *scan, struct value left, struct value right)
{
    bool is_full = strnlen(left.text, MAX_APPENDED_SIZE) == MAX_APPENDED_SIZE;
    return scan_join(scan, left, is_full ? unknown_value(right.taints) : right);
}

struct value generic_list_of(struct scan *scan, struct words words)
{
    if (words.count > MAX_LIST_ITEMS)
        return unknown_value(0);
    auto_words struct words flat = {0};
    words_add(&flat, plain_value(""));
    for (size_t i = 0; i < words.count; i++)
        words_add_list(scan, &flat, words.items[i]);
    return words_join(scan, flat, ITEM);
}

struct value generic_join_flat(struct scan *scan, struct words words, const char *separator)
{
    auto_words struct words flat = {0};
    words_add_list(scan, &flat, generic_list_of(scan, words));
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

struct value generic_fold_call(struct generic_reader *reader, const char *name,
                               struct value receiver, struct words arguments)
{
    struct scan *scan = reader->scan;
    struct value first = arguments.count ? arguments.items[0] : unknown_value(0);
    bool is_method = !is_unknown(receiver.text);
    if (is_one_of(name, LIST_FUNCTIONS))
        return generic_list_of(scan, arguments);
    if (is_one_of(name, "paste paste0"))
        return generic_join_flat(scan, arguments, strchr(name, '0') ? "" : " ");
    if (is_one_of(name, FORMAT_FUNCTIONS))
        return format_of(reader, is_method ? receiver : first, words_after(arguments, !is_method));
    if (is_one_of(name, CONVERTING_FUNCTIONS))
        return arguments.count && !is_method ? first : receiver;
    if (is_one_of(name, APPENDING_METHODS))
        return generic_append(scan, receiver, first);
    unsigned taints = (receiver.taints | first.taints) & ~TAINT_FILE;
    return unknown_value(matches_one_of(name, SERIALISERS) ? taints : taints & ~TAINTS_SENSITIVE);
}

bool generic_read_input(struct scan *scan, const char *path, struct words arguments,
                        struct value *ret)
{
    if (arguments.count && matches_one_of(path, VARIABLE_READERS)) {
        *ret = generic_read_variable(scan, arguments.items[0].text);
        return true;
    }
    if ((ret->taints | (arguments.count ? arguments.items[0].taints : 0)) &
        (TAINT_SOCKET | TAINT_FILE))
        return false;
    if (matches_one_of(path, LINE_READERS))
        *ret = inputs_take(scan, PORTION_LINE);
    else if (is_one_of(path, INPUT_READERS))
        *ret = inputs_take(scan, PORTION_REST);
    else
        return false;
    return true;
}

struct value generic_as_arguments(struct scan *scan, const char *path, struct value value)
{
    if (is_one_of(path, ENVIRONMENTS))
        return unknown_value(TAINT_ENVIRONMENT);
    if (!is_unknown(value.text) || !is_one_of(path, ARGUMENT_LISTS " " COMMAND_LINES))
        return value;
    struct value list = inputs_arguments(scan);
    bool has_name = is_one_of(path, COMMAND_LINES) && !is_unknown(list.text);
    return scan_join(scan, plain_value(has_name ? ITEM "main" : ""), list);
}

bool generic_is_serialiser(const char *name)
{
    return matches_one_of(name, SERIALISERS);
}
