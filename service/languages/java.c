#include "languages/java.h"

#include <ctype.h>
#include <limits.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#define DEFAULT_CLASS "Main"

/* A class file has its binary name as its file name, so neither can be longer than this. */
enum { MAX_NAME_SIZE = NAME_MAX - sizeof ".class", MAX_PACKAGE_SIZE = 1024, MAX_NESTING = 16 };
enum { UNNAMED_CLASS_RANK = INT_MAX };

/* Tokens */

static bool is_name_character(char character)
{
    return isalnum((unsigned char)character) || character == '_' || character == '$' ||
           (unsigned char)character >= 0x80;
}

/* Returns the size of a comment or a literal whose first `skip` bytes open it. */
static size_t size_through(struct bytes text, size_t skip, const char *end, bool has_escapes)
{
    for (size_t at = skip; at < text.size; at += 1 + (has_escapes && text.data[at] == '\\'))
        if (text.data[at] == *end && bytes_start_with(bytes_after(text, at), end))
            return at + strlen(end);
    return text.size;
}

/* Returns the size of the white space, comment or literal at the start of `text`, or 0. */
static size_t ignored_size(struct bytes text)
{
    size_t size = 0;
    if (bytes_start_with(text, "//")) {
        while (size < text.size && text.data[size] != '\n' && text.data[size] != '\r')
            size++;
        return size;
    }
    if (bytes_start_with(text, "/*"))
        return size_through(text, 2, "*/", false);
    if (bytes_start_with(text, "\"\"\""))
        return size_through(text, 3, "\"\"\"", true);
    if (*text.data == '"' || *text.data == '\'')
        return size_through(text, 1, (char[]){*text.data, '\0'}, true);
    return isspace((unsigned char)*text.data) ? 1 : 0;
}

/* Takes a name or one other character off `rest`. The result is empty at the end. */
static struct bytes next_token(struct bytes *rest)
{
    for (size_t size; rest->size && (size = ignored_size(*rest));)
        *rest = bytes_after(*rest, size);
    struct bytes token = {rest->data, 0};
    while (token.size < rest->size && is_name_character(token.data[token.size]))
        token.size++;
    token.size += !token.size && rest->size;
    *rest = bytes_after(*rest, token.size);
    return token;
}

static bool is(struct bytes token, const char *text)
{
    return bytes_equal(token, bytes_of(text));
}

static bool is_name(struct bytes token)
{
    return token.size && token.size <= MAX_NAME_SIZE && is_name_character(*token.data);
}

/* Declarations */

struct unit {
    struct buffer package; /* It ends with a dot, unless it is empty. */
    struct bytes first_type, public_type;
    struct buffer main_class; /* The best class so far that has a `main`, without its package. */
    int main_rank;

    /* Only members count, so a type is open only if every brace around it is a type's. */
    struct bytes open_types[MAX_NESTING];
    size_t open_count, depth;
    /* These describe the declaration that is being read. */
    struct bytes type;
    bool is_public, is_static;
};

static void free_unit(struct unit *unit)
{
    buffer_free(&unit->package);
    buffer_free(&unit->main_class);
}
#define auto_unit __attribute__((cleanup(free_unit)))

static void read_package(struct unit *unit, struct bytes *rest)
{
    for (struct bytes token = next_token(rest);
         token.size && !is(token, ";") && unit->package.size < MAX_PACKAGE_SIZE;
         token = next_token(rest))
        if (is_name(token))
            buffer_format(&unit->package, "%.*s.", (int)token.size, token.data);
}

/* An annotation's arguments may have braces, which would seem to end its declaration. */
static void skip_parentheses(struct bytes *rest)
{
    for (size_t depth = 1; depth && rest->size;) {
        struct bytes token = next_token(rest);
        depth += is(token, "(");
        depth -= is(token, ")");
    }
}

/* `rest` follows the opening parenthesis. Any other `main` is an overload that java does not start.
 */
static bool takes_strings(struct bytes rest)
{
    bool has_string = false, is_array = false;
    for (struct bytes token = next_token(&rest); token.size && !is(token, ")") && !is(token, "(");
         token = next_token(&rest)) {
        if (is(token, ","))
            return false;
        is_array |= has_string && (is(token, "[") || is(token, "."));
        has_string |= is(token, "String");
    }
    return is_array;
}

/* Of several, the usual form wins, then the public class, then Main, and then the first. */
static void note_main(struct unit *unit, struct bytes parameters)
{
    bool is_top_level = unit->open_count == 1;
    int rank = 1 + is_top_level + 2 * (is_top_level && is(unit->open_types[0], DEFAULT_CLASS)) +
               4 * (is_top_level && bytes_equal(unit->open_types[0], unit->public_type)) +
               8 * (unit->is_static && takes_strings(parameters));
    if (rank <= unit->main_rank)
        return;
    unit->main_rank = rank;
    buffer_free(&unit->main_class);
    for (size_t i = 0; i < unit->open_count; i++)
        buffer_format(&unit->main_class, "%s%.*s", i ? "$" : "", (int)unit->open_types[i].size,
                      unit->open_types[i].data);
    /* Since Java 25 a method needs no class around it, and then has one named after its file. */
    if (!unit->open_count) {
        buffer_add_text(&unit->main_class, DEFAULT_CLASS);
        unit->main_rank = UNNAMED_CLASS_RANK;
    }
}

static void note_type(struct unit *unit, struct bytes name)
{
    unit->type = name;
    if (!unit->depth && !unit->first_type.size)
        unit->first_type = name;
    if (!unit->depth && unit->is_public && !unit->public_type.size)
        unit->public_type = name;
}

static void end_declaration(struct unit *unit, struct bytes token)
{
    if (is(token, "{")) {
        if (unit->type.size && unit->open_count < MAX_NESTING)
            unit->open_types[unit->open_count++] = unit->type;
        unit->depth++;
    } else if (is(token, "}") && unit->depth) {
        unit->open_count -= unit->open_count == unit->depth;
        unit->depth--;
    }
    unit->type.size = 0;
    unit->is_public = unit->is_static = false;
}

static struct unit read_unit(struct bytes code)
{
    struct unit unit = {0};
    struct bytes rest = utf8_without_bom(code), earlier = {"", 0}, last = earlier, token;
    for (; (token = next_token(&rest)).size; earlier = last, last = token) {
        if (is(token, "{") || is(token, "}") || is(token, ";")) {
            end_declaration(&unit, token);
        } else if (unit.depth > unit.open_count) {
            continue;
        } else if (is(token, "(")) {
            if (is(earlier, "void") && is(last, "main"))
                note_main(&unit, rest);
            skip_parentheses(&rest);
        } else if (is(token, "package") && !unit.depth && !unit.package.size) {
            read_package(&unit, &rest);
        } else if (is_name(token) && !unit.type.size && !is(earlier, ".") &&
                   (is(last, "class") || is(last, "interface") || is(last, "enum") ||
                    is(last, "record"))) {
            note_type(&unit, token);
        } else {
            unit.is_public |= is(token, "public");
            unit.is_static |= is(token, "static");
        }
    }
    return unit;
}

/* Without a public class any name would do. That of a class in it clashes with no other file's. */
static struct bytes file_class(const struct unit *unit)
{
    if (unit->main_rank == UNNAMED_CLASS_RANK || !unit->first_type.size)
        return bytes_of(DEFAULT_CLASS);
    return unit->public_type.size ? unit->public_type : unit->first_type;
}

static char *qualified(const struct unit *unit, struct bytes name)
{
    return xformat("%s%.*s", buffer_bytes(&unit->package).data, (int)name.size, name.data);
}

char *java_file_name(const struct program *program)
{
    auto_unit struct unit unit = read_unit(program->code);
    struct bytes name = file_class(&unit);
    return xformat("%.*s.java", (int)name.size, name.data);
}

char *java_main_class(const struct program *program)
{
    auto_unit struct unit own = read_unit(program->code);
    if (own.main_rank)
        return qualified(&own, buffer_bytes(&own.main_class));
    for (size_t i = 0; i < program->file_count; i++) {
        if (!bytes_end_with(bytes_of(program->files[i].path), ".java"))
            continue;
        auto_unit struct unit other = read_unit(program->files[i].content);
        if (other.main_rank)
            return qualified(&other, buffer_bytes(&other.main_class));
    }
    /* It may inherit a `main` from a library. If not, java itself says what is missing. */
    return qualified(&own, file_class(&own));
}
