#include "network/gateway/mirror/json_scanner.h"

#include <ctype.h>

enum { MAX_KEY_BYTES = 512, MAX_OBJECT_BYTES = 256 << 10 };

static bool is_picking(const struct json_scanner *scanner)
{
    return !scanner->path[scanner->matched];
}

/* Whether the innermost open container is one of which a member may continue the path. */
static bool is_at_branch(const struct json_scanner *scanner)
{
    return scanner->depth == scanner->matched + 1 && !is_picking(scanner);
}

static void scan_string(struct json_scanner *scanner, char byte)
{
    scanner->is_in_string = scanner->is_escaped || byte != '"';
    scanner->is_escaped = !scanner->is_escaped && byte == '\\';
    if (scanner->is_in_string && is_at_branch(scanner) && scanner->last_string.size < MAX_KEY_BYTES)
        buffer_add(&scanner->last_string, &byte, 1);
}

/* In an object, the string before a container is its key. */
static void open_container(struct json_scanner *scanner)
{
    struct bytes key = buffer_bytes(&scanner->last_string);
    const char *wanted = is_at_branch(scanner) ? scanner->path[scanner->matched] : NULL;
    if (wanted && *wanted == '*') {
        buffer_free(&scanner->key);
        buffer_add(&scanner->key, key.data, key.size);
    }
    scanner->matched += wanted && (*wanted == '*' || bytes_equal(key, bytes_of(wanted)));
    scanner->depth++;
}

static void pass_on(struct json_scanner *scanner, bool is_picked, const char *start,
                    const char *end)
{
    struct buffer *out = is_picked ? &scanner->object : scanner->rest;
    if (out)
        buffer_add(out, start, (size_t)(end - start));
}

bool json_scan(struct json_scanner *scanner, struct bytes piece)
{
    const char *start = piece.data, *end = piece.data + piece.size;
    for (const char *at = start; at < end; at++) {
        bool was_picking = is_picking(scanner);
        if (scanner->is_in_string) {
            scan_string(scanner, *at);
        } else if (!scanner->depth && (*at != '{' || scanner->has_ended)) {
            if (!isspace((unsigned char)*at))
                return false;
        } else if (*at == '"') {
            scanner->is_in_string = true;
            if (scanner->last_string.size)
                buffer_resize(&scanner->last_string, 0);
        } else if (*at == '{' || *at == '[') {
            open_container(scanner);
        } else if (*at == '}' || *at == ']') {
            scanner->has_ended = !--scanner->depth;
            scanner->matched -= scanner->matched && scanner->depth == scanner->matched;
        }
        if (was_picking == is_picking(scanner))
            continue;
        pass_on(scanner, was_picking, start, at + was_picking);
        start = at + was_picking;
        if (scanner->object.size > MAX_OBJECT_BYTES)
            return false;
        if (was_picking)
            scanner->on_object(scanner->context, buffer_bytes(&scanner->key).data,
                               buffer_bytes(&scanner->object));
        buffer_free(&scanner->object);
    }
    pass_on(scanner, is_picking(scanner), start, end);
    return scanner->object.size <= MAX_OBJECT_BYTES;
}

void json_scanner_free(struct json_scanner *scanner)
{
    buffer_free(&scanner->last_string);
    buffer_free(&scanner->key);
    buffer_free(&scanner->object);
}
