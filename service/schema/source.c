#include "schema/source.h"

#include <ctype.h>

#include "base/text.h"

enum { MIN_MARKS = 3, CODE_INDENT = 4 };

struct fence {
    size_t indent, marks;
    char mark;
    bool has_label; /* A label is a word such as "python". */
};

static size_t leading_space(struct bytes text)
{
    size_t count = 0;
    while (count < text.size && isspace((unsigned char)text.data[count]))
        count++;
    return count;
}

static bool is_blank(struct bytes text)
{
    return leading_space(text) == text.size;
}

/* Takes the first line, with its end, off `rest`. */
static struct bytes take_line(struct bytes *rest)
{
    const char *end = memchr(rest->data, '\n', rest->size);
    struct bytes line = {rest->data, end ? (size_t)(end - rest->data) + 1 : rest->size};
    *rest = bytes_after(*rest, line.size);
    return line;
}

static bool parse_fence(struct bytes line, struct fence *ret)
{
    struct fence fence = {.indent = leading_space(line)};
    line = bytes_after(line, fence.indent);
    if (!line.size || (line.data[0] != '`' && line.data[0] != '~'))
        return false;
    fence.mark = line.data[0];
    while (fence.marks < line.size && line.data[fence.marks] == fence.mark)
        fence.marks++;
    struct bytes label = bytes_after(line, fence.marks);
    if (fence.marks < MIN_MARKS || (fence.mark == '`' && memchr(label.data, '`', label.size)))
        return false;
    fence.has_label = !is_blank(label);
    *ret = fence;
    return true;
}

/* Takes the contents and the closing line off `rest`. Unlike Markdown, a labelled fence inside
 * nests: a program that writes a README has such lines in a string. */
static bool take_contents(struct bytes *rest, struct fence opening, struct bytes *ret)
{
    const char *start = rest->data;
    for (size_t depth = 0; rest->size;) {
        struct bytes line = take_line(rest);
        struct fence fence;
        if (!parse_fence(line, &fence) || fence.mark != opening.mark || fence.marks < opening.marks)
            continue;
        if (!fence.has_label && is_blank(*rest)) {
            *ret = (struct bytes){start, (size_t)(line.data - start)};
            return true;
        }
        if (fence.indent >= opening.indent + CODE_INDENT)
            continue;
        if (fence.has_label)
            depth++;
        else if (depth)
            depth--;
        else
            return false; /* The fence closes here, and something else follows. */
    }
    return false;
}

static bool is_indented_by(struct bytes text, size_t indent)
{
    while (text.size) {
        struct bytes line = take_line(&text);
        if (!is_blank(line) && leading_space(line) < indent)
            return false;
    }
    return true;
}

bool unfence(struct bytes text, struct buffer *out)
{
    struct bytes line, contents;
    do
        line = take_line(&text);
    while (text.size && is_blank(line));

    struct fence opening;
    if (!parse_fence(line, &opening) || !take_contents(&text, opening, &contents))
        return false;

    /* A fence copied out of a list is indented together with its contents. */
    size_t indent = is_indented_by(contents, opening.indent) ? opening.indent : 0;
    while (contents.size) {
        line = take_line(&contents);
        if (line.size > indent && !memchr(line.data, '\r', indent))
            line = bytes_after(line, indent);
        buffer_add(out, line.data, line.size);
    }
    return true;
}

/* Returns the first of `markers` that `text` starts with, or NULL. */
static const char *marker_at(struct bytes text, const struct strings *markers)
{
    for (size_t i = 0; i < markers->count; i++)
        if (markers->items[i][0] && bytes_start_with(text, markers->items[i]))
            return markers->items[i];
    return NULL;
}

/* Returns the size of the string that `text` starts with, or 0 if its end cannot be told. */
static size_t string_size(struct bytes text, const char *quote, bool is_raw,
                          const struct language_syntax *syntax)
{
    for (size_t at = strlen(quote); at < text.size; at++) {
        struct bytes rest = bytes_after(text, at);
        if (bytes_start_with(rest, quote))
            return at + strlen(quote);
        /* What follows a "$(" or a "${" is code, and may have quotes of its own. */
        if (!is_raw && rest.data[0] == '$' && marker_at(rest, &syntax->ambiguous))
            return 0;
        at += !is_raw && rest.data[0] == '\\';
    }
    return 0;
}

/* Returns the size of a shell's "$#", "${#list[@]}" or "${name#prefix}" at the start of `text`, or
 * 0. The "#" in these starts no comment. */
static size_t parameter_size(struct bytes text)
{
    if (bytes_start_with(text, "$#"))
        return 2;
    if (!bytes_start_with(text, "${"))
        return 0;
    size_t size = 2;
    while (size < text.size && !strchr("}{ \t'\"`$\\", text.data[size]))
        size++;
    return size;
}

/* A shell takes "a#b" for one word. "a# b" is one too, but is what a joined comment looks like. */
static bool is_inside_word(struct bytes code, size_t at)
{
    return at > 0 && isalnum((unsigned char)code.data[at - 1]) && at + 1 < code.size &&
           isalnum((unsigned char)code.data[at + 1]);
}

/* `text` starts outside any string. Plain words are no sign, although a shell would take "echo a"
 * and "ls" joined for one command: those are the very bytes of an ordinary one-liner. */
static const char *sign_of_line_end(struct bytes text, const struct language_syntax *syntax)
{
    if (marker_at(text, &syntax->multiline_strings))
        return "has a string that can span lines";
    if (text.data[0] == '\t' || bytes_start_with(text, "  "))
        return "has indentation inside it";
    if (bytes_start_with(text, "\\ "))
        return "has a backslash that may have continued a line";
    return NULL;
}

/* PHP takes "<?phpecho" for text, and prints the whole program. `text` starts with a tag. */
static bool runs_into_code(struct bytes text, const struct language *language)
{
    const char *tag = language->opening_tags.items[0];
    size_t size = strlen(tag);
    return size < text.size && !strncasecmp(text.data, tag, size) &&
           isalpha((unsigned char)tag[size - 1]) && !isspace((unsigned char)text.data[size]);
}

const char *sign_of_joined_lines(struct bytes code, const struct language *language, bool from_curl)
{
    const struct language_syntax *syntax = &language->syntax;
    if (memchr(code.data, '\n', code.size) || memchr(code.data, '\r', code.size))
        return NULL;
    if (!syntax->comments.count)
        return "may have a comment (the language's file does not say how one starts)";

    code = utf8_without_bom(code);
    size_t tag = language_find_opening_tag(language, code), at = 0;
    if (tag < code.size && runs_into_code(bytes_after(code, tag), language))
        return "has no space after its opening tag";

    /* Once the scan cannot tell strings from code, it takes everything for code. A quote before an
     * opening tag is only text. */
    for (bool knows_strings = tag == 0 || tag == code.size; at < code.size;) {
        struct bytes rest = bytes_after(code, at);
        if (marker_at(rest, &syntax->comments) &&
            !(syntax->shell && !from_curl && is_inside_word(code, at)))
            return "has a comment";
        const char *sign = from_curl ? sign_of_line_end(rest, syntax) : NULL;
        if (sign)
            return sign;

        knows_strings = knows_strings && !marker_at(rest, &syntax->ambiguous);
        const char *raw = marker_at(rest, &syntax->raw_strings);
        const char *quote = marker_at(rest, &syntax->multiline_strings);
        if (!quote)
            quote = raw ? raw : marker_at(rest, &syntax->strings);
        size_t size = syntax->shell ? parameter_size(rest) : 0;
        if (knows_strings && quote) {
            size = string_size(rest, quote, raw != NULL, syntax);
            knows_strings = size > 0;
        } else if (knows_strings && rest.data[0] == '\\') {
            size = 2;
        }
        at += size ? size : 1;
    }
    return NULL;
}
