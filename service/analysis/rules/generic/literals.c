/* The comments and literals of a language without rules, by the markers in its file. */
#include <ctype.h>

#include "analysis/rules/escapes.h"
#include "analysis/rules/generic/reader.h"
#include "base/alloc.h"
#include "base/cleanup.h"

enum { MAX_PATTERN_SIZE = 256 };

struct marker {
    struct bytes opening;
    const char *closing; /* This is NULL if the file gives none. */
};

/* Returns the longest of the markers that `text` starts with. Its opening is empty if none does. */
static struct marker marker_at(struct bytes text, const struct strings *markers)
{
    struct marker best = {0};
    for (size_t i = 0; text.size && i < markers->count; i++) {
        const char *marker = markers->items[i];
        size_t size = *marker == *text.data ? strcspn(marker, " ") : 0;
        if (size > best.opening.size && size <= text.size && !memcmp(text.data, marker, size))
            best = (struct marker){{marker, size}, marker[size] ? marker + size + 1 : NULL};
    }
    return best;
}

/* Returns the position of `part`, or the size of the text. */
static size_t position_of(struct bytes text, const char *part)
{
    const char *found = memmem(text.data, text.size, part, strlen(part));
    return found ? (size_t)(found - text.data) : text.size;
}

bool generic_skip_space(struct generic_reader *reader)
{
    const struct language_syntax *syntax = &reader->language->syntax;
    bool ends_line = false;
    while (reader->rest.size) {
        if (take(reader, "\n")) {
            ends_line = true;
            if (reader->heredoc_end && reader->heredoc_end > reader->rest.data)
                skip(reader, (size_t)(reader->heredoc_end - reader->rest.data));
            reader->heredoc_end = NULL;
            continue;
        }
        if (take(reader, " ") || take(reader, "\t") || take(reader, "\r") || take(reader, "\\\n"))
            continue;
        struct marker block = marker_at(reader->rest, &syntax->block_comments);
        skip(reader, block.opening.size);
        if (block.opening.size && block.closing)
            skip(reader, position_of(reader->rest, block.closing) + strlen(block.closing));
        else if (block.opening.size)
            skip(reader, reader->rest.size);
        else if (marker_at(reader->rest, &syntax->comments).opening.size)
            skip(reader, position_of(reader->rest, "\n"));
        else
            break;
    }
    reader->follows_operand &= !ends_line;
    return ends_line;
}

static bool is_name_character(char character)
{
    return isalnum((unsigned char)character) || character == '_' || (unsigned char)character > 127;
}

struct bytes generic_take_name(struct generic_reader *reader)
{
    struct bytes name = {reader->rest.data, is_at_one_of(reader, "$")};
    size_t sigil_size = name.size;
    while (name.size < reader->rest.size && is_name_character(name.data[name.size]))
        name.size++;
    name.size = name.size > sigil_size ? name.size : 0;
    skip(reader, name.size);
    return name;
}

/* Strings */

enum quoting {
    QUOTING_RAW,
    QUOTING_SINGLE, /* A backslash escapes only the quote and itself. */
    QUOTING_DOUBLE, /* There are the usual escapes, and the language's interpolation. */
};

/* Returns false if no interpolation starts here. */
static bool read_interpolation(struct generic_reader *reader, struct value *ret)
{
    struct marker marker = marker_at(reader->rest, &reader->language->syntax.interpolation);
    if (!marker.opening.size)
        return false;
    /* A "$" at the marker's end is also the start of the variable's name. */
    struct bytes before = reader->rest;
    skip(reader, marker.opening.size - bytes_end_with(marker.opening, "$"));
    if (marker.closing) {
        *ret = generic_read_brackets(reader);
        return true;
    }
    struct bytes name = generic_take_name(reader);
    if (name.size)
        *ret = generic_variable(reader, name);
    else
        reader->rest = before;
    return name.size;
}

/* Reads through `closing`, or to the end if that is NULL. `nested` is a bracket that pairs with it
 * inside the string, or NUL. */
static struct value read_text(struct generic_reader *reader, enum quoting quoting,
                              const char *closing, char nested)
{
    auto_buffer struct buffer text = {0};
    unsigned taints = 0;
    for (size_t depth = 0; reader->rest.size && text.size <= MAX_TEXT_SIZE;) {
        const char *at = reader->rest.data;
        struct value part;
        if (closing && !depth && take(reader, closing))
            break;
        if (quoting == QUOTING_DOUBLE && *at == '\\') {
            skip(reader, (size_t)(add_unescaped(&text, at) - at));
        } else if (quoting == QUOTING_DOUBLE && read_interpolation(reader, &part)) {
            buffer_add_text(&text, is_list(part.text) ? HOLE : part.text);
            taints |= part.taints;
        } else {
            bool is_escape =
                quoting == QUOTING_SINGLE && *at == '\\' && at[1] && strchr("\\'", at[1]);
            depth += *at == nested;
            depth -= depth && closing && *at == *closing;
            buffer_add(&text, at + is_escape, 1);
            skip(reader, 1 + is_escape);
        }
    }
    return (struct value){scan_text(reader->scan, buffer_bytes(&text)), taints};
}

static bool read_string(struct generic_reader *reader, struct value *ret)
{
    const struct strings usual = {(char *[]){(char[]){"\""}, (char[]){"'"}}, 2};
    const struct language_syntax *syntax = &reader->language->syntax;
    const struct strings *kinds[] = {&syntax->command_strings, &syntax->raw_strings,
                                     &syntax->multiline_strings,
                                     syntax->strings.count ? &syntax->strings : &usual};
    struct marker marker = {0};
    const struct strings *kind = NULL;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct marker other = marker_at(reader->rest, kinds[i]);
        if (other.opening.size > marker.opening.size) {
            marker = other;
            kind = kinds[i];
        }
    }
    if (!kind)
        return false;

    const char *start = reader->rest.data;
    const char *closing = marker.closing ? marker.closing : marker.opening.data;
    enum quoting quoting = *closing == '\'' ? QUOTING_SINGLE : QUOTING_DOUBLE;
    bool nests = is_one_of(closing, ") ] }");
    skip(reader, marker.opening.size);
    *ret = read_text(reader, kind == &syntax->raw_strings ? QUOTING_RAW : quoting, closing,
                     *(nests ? &marker.opening.data[marker.opening.size - 1] : ""));
    if (kind == &syntax->command_strings)
        *ret = generic_run(reader, start, *ret);
    return true;
}

/* Returns the lines before the one that starts with `word`, and notes where that word ends. */
static struct bytes take_heredoc_lines(struct generic_reader *reader, struct bytes word)
{
    struct generic_reader lines = {.rest = reader->rest};
    if (reader->heredoc_end && reader->heredoc_end > lines.rest.data)
        skip(&lines, (size_t)(reader->heredoc_end - lines.rest.data));
    skip(&lines, position_of(lines.rest, "\n") + 1);
    struct bytes body = lines.rest;
    while (lines.rest.size) {
        const char *line = lines.rest.data;
        while (is_at_one_of(&lines, " \t"))
            skip(&lines, 1);
        if (bytes_equal(generic_take_name(&lines), word)) {
            body.size = (size_t)(line - body.data);
            break;
        }
        skip(&lines, position_of(lines.rest, "\n") + 1);
    }
    reader->heredoc_end = lines.rest.data;
    return body;
}

static bool read_heredoc(struct generic_reader *reader, struct value *ret)
{
    struct bytes start = reader->rest;
    struct marker marker = marker_at(start, &reader->language->syntax.heredocs);
    if (!marker.opening.size)
        return false;
    skip(reader, marker.opening.size);
    bool is_raw = take(reader, "'"), is_command = take(reader, "`");
    bool is_quoted = is_raw || is_command || take(reader, "\"");
    struct bytes word = generic_take_name(reader);
    /* "<<" is also an operator, as in "1<<N" and "list <<item". */
    bool may_be_operator = bytes_equal(marker.opening, bytes_of("<<"));
    if (!word.size || (may_be_operator && reader->follows_operand &&
                       (start.data[-1] != ' ' || !isupper((unsigned char)*word.data)))) {
        reader->rest = start;
        return false;
    }
    skip(reader, is_quoted);
    struct bytes body = take_heredoc_lines(reader, word), after = reader->rest;
    const char *end = TAKE(reader->heredoc_end);
    reader->rest = body;
    *ret = read_text(reader, is_raw ? QUOTING_RAW : QUOTING_DOUBLE, NULL, '\0');
    reader->rest = after;
    reader->heredoc_end = end;
    if (is_command)
        *ret = generic_run(reader, start.data, *ret);
    return true;
}

/* Returns the size of a literal that ends within `max_size` with the character that it starts with,
 * on the same line, or else 0. */
static size_t short_literal_size(struct bytes text, size_t max_size)
{
    for (size_t at = 1; at < text.size && at < max_size && text.data[at] != '\n';
         at += 1 + (text.data[at] == '\\'))
        if (text.data[at] == *text.data)
            return at + 1;
    return 0;
}

/* A quote in a character or in a regular expression starts no string. */
static bool skip_other_literal(struct generic_reader *reader)
{
    size_t size = 0;
    if (is_at_one_of(reader, "'"))
        size = short_literal_size(reader->rest, bytes_start_with(reader->rest, "'\\") ? 12 : 3);
    else if (is_at_one_of(reader, "/") && !reader->follows_operand &&
             strings_contain(&reader->language->syntax.ambiguous, "/"))
        size = short_literal_size(reader->rest, MAX_PATTERN_SIZE);
    skip(reader, size);
    return size;
}

bool generic_read_literal(struct generic_reader *reader, struct value *ret)
{
    *ret = unknown_value(0);
    return read_string(reader, ret) || read_heredoc(reader, ret) || skip_other_literal(reader);
}
