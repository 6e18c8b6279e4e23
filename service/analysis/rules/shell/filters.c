/* The shell commands that print, test or transform text. */
#include "analysis/rules/acts.h"
#include "analysis/rules/escapes.h"
#include "analysis/rules/inputs.h"
#include "analysis/rules/places.h"
#include "analysis/rules/shell/commands.h"

enum { MAX_SET_SIZE = 256 };

static struct value finish(const struct invocation *invocation, const struct buffer *text,
                           unsigned taints)
{
    return (struct value){scan_text(invocation->scan, buffer_bytes(text)), taints};
}

COMMAND(run_echo)
{
    struct value line = words_join(invocation->scan, invocation->operands, " ");
    auto_buffer struct buffer text = {0};
    if (has_option(invocation, "-e"))
        for (const char *at = line.text; *at;)
            at = add_unescaped(&text, at);
    else
        buffer_add_text(&text, line.text);
    buffer_add_text(&text, has_option(invocation, "-n") ? "" : "\n");
    invocation->shell->status = IS_TRUE;
    return finish(invocation, &text, line.taints);
}

COMMAND(run_printf)
{
    auto_buffer struct buffer format = {0};
    for (const char *at = operand(invocation, 0).text; *at;)
        at = add_unescaped(&format, at);
    struct value result = finish(invocation, &format, operand(invocation, 0).taints);
    return words_format(invocation->scan, result, words_after(invocation->operands, 1));
}

COMMAND(run_cat)
{
    return read_operands(invocation, 0);
}

COMMAND(run_reader)
{
    return unknown_value(read_operands(invocation, 0).taints);
}

/* Its first operand is a pattern or a program. */
COMMAND(run_matcher)
{
    if (strstr(invocation->name, "grep"))
        invocation->shell->status = grep_matches(invocation, invocation->input.text);
    const char *pattern = operand(invocation, 0).text;
    pattern += *pattern == '^';
    bool picks_one =
        strcmp(pattern + strspn(pattern, IDENTIFIER_CHARACTERS), "=") == 0 && pattern[1];
    unsigned dropped = TAINT_SETTINGS | (picks_one ? TAINT_ENVIRONMENT : 0);
    return unknown_value(read_operands(invocation, 1).taints & ~dropped);
}

COMMAND(run_summary)
{
    (void)read_operands(invocation, 0);
    return unknown_value(0);
}

COMMAND(run_decoder)
{
    bool is_openssl = strcmp(invocation->name, "openssl") == 0;
    struct value source = is_openssl ? invocation->input : read_operands(invocation, 0);
    bool is_encoder = is_one_of(invocation->name, "base64 base32 xxd") &&
                      !has_option(invocation, "-d -D --decode -r");
    if (is_encoder)
        return unknown_value(source.taints);

    auto_buffer struct buffer bytes = {0}, inflated = {0};
    bool decoded = false;
    if (is_openssl || strcmp(invocation->name, "base64") == 0)
        decoded = add_from_base64(&bytes, source.text);
    else if (strcmp(invocation->name, "xxd") == 0)
        decoded = add_from_hex(&bytes, source.text);
    else if (source.taints & TAINT_DECODED)
        return source; /* A text cannot hold gzip's NULs, so it was inflated when it was decoded. */
    if (!decoded)
        return unknown_value(source.taints | TAINT_DECODED);
    bool was_compressed = add_inflated(&inflated, buffer_bytes(&bytes));
    return finish(invocation, was_compressed ? &inflated : &bytes, source.taints | TAINT_DECODED);
}

COMMAND(run_rev)
{
    struct value source = read_operands(invocation, 0);
    auto_buffer struct buffer text = {0};
    for (const char *line = source.text; *line;) {
        size_t size = strcspn(line, "\n");
        add_reversed(&text, (struct bytes){line, size});
        buffer_add_text(&text, "\n");
        line += size + (line[size] != '\0');
    }
    return finish(invocation, &text, source.taints);
}

static void expand_set(struct buffer *out, const char *set)
{
    for (; *set && out->size < MAX_SET_SIZE; set++) {
        unsigned char first = (unsigned char)*set;
        if (set[1] == '-' && set[2])
            set += 2;
        for (int character = first; character <= (unsigned char)*set; character++)
            buffer_add(out, &(char){(char)character}, 1);
    }
}

COMMAND(run_tr)
{
    auto_buffer struct buffer from = {0}, to = {0}, text = {0};
    expand_set(&from, operand(invocation, 0).text);
    expand_set(&to, operand(invocation, 1).text);
    bool deletes = has_option(invocation, "-d");
    if (!from.size || invocation->options.count > deletes || strpbrk(from.data, "[\\" HOLE) ||
        (!deletes && to.size != from.size))
        return unknown_value(invocation->input.taints);
    for (const char *at = inputs_drain(invocation->scan, invocation->input).text; *at; at++) {
        const char *found = strchr(from.data, *at);
        if (!found || !deletes)
            buffer_add(&text, found ? &to.data[found - from.data] : at, 1);
    }
    return finish(invocation, &text, invocation->input.taints);
}

COMMAND(run_printenv)
{
    if (invocation->arguments.count == 0)
        return unknown_value(TAINT_ENVIRONMENT);
    return act_read_variable(invocation->scan, operand(invocation, 0).text);
}

COMMAND(run_realpath)
{
    struct scan *scan = invocation->scan;
    const char *path = *invocation->name == 'p' ? "." : operand(invocation, 0).text;
    bool resolves = strcmp(invocation->name, "readlink") != 0 || has_option(invocation, "-f -m -e");
    /* The directory is only the last that the code may have changed to. */
    scan->flow.unsure_uses += *path != '/' && strcmp(scan->directory, "/workspace") != 0;
    if (!resolves)
        return unknown_value(0);
    return (struct value){scan_concat(scan, resolve_path(scan, path), "\n"),
                          operand(invocation, 0).taints};
}
