#include "schema/request_fence.h"

#include <ctype.h>

enum { MARKS_LEAST = 3, CODE_INDENT = 4 };

struct fence {
    size_t indent, marks;
    char mark;
    bool has_label; /* such as "python" */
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
    if (fence.marks < MARKS_LEAST || (fence.mark == '`' && memchr(label.data, '`', label.size)))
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
            return false; /* it closes here, and something else follows */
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
