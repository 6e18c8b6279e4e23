#include "network/gateway/mirror/html_scanner.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"

#define SPACE " \t\r\n\f"

enum { MAX_TAG_BYTES = 16 << 10 };

/* Returns the size of the reference at `text`, or 0. Only those to ASCII matter in an index. */
static size_t read_reference(const char *text, char *ret)
{
    static const char *const named[] = {"&&amp;", "<&lt;", ">&gt;", "\"&quot;", "'&apos;"};
    for (size_t i = 0; i < COUNT_OF(named); i++) {
        *ret = *named[i];
        if (bytes_start_with((struct bytes){text, strnlen(text, sizeof "&quot;")}, named[i] + 1))
            return strlen(named[i] + 1);
    }
    if (strncmp(text, "&#", 2) != 0)
        return 0;
    bool is_hex = tolower((unsigned char)text[2]) == 'x';
    char *end = NULL;
    long code = strtol(text + 2 + is_hex, &end, is_hex ? 16 : 10);
    *ret = (char)code;
    return *end == ';' && code > 0 && code < 128 ? (size_t)(end + 1 - text) : 0;
}

static json_t *decode(const char *text, size_t size)
{
    auto_free char *value = xmemdup(text, size);
    char *out = value;
    for (const char *at = value; *at; out++) {
        char decoded = 0;
        size_t used = *at == '&' ? read_reference(at, &decoded) : 0;
        *out = (char)(used ? decoded : *at);
        at += used ? used : 1;
    }
    return json_of_bytes((struct bytes){value, (size_t)(out - value)});
}

static char *take_name(const char **text)
{
    size_t size = strcspn(*text, SPACE "=/");
    char *name = xmemdup(*text, size);
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    *text += size;
    return name;
}

static json_t *take_value(const char **text)
{
    const char *at = *text + strspn(*text, SPACE);
    if (*at != '=')
        return json_string("");
    at += 1 + strspn(at + 1, SPACE);
    bool is_quoted = *at == '"' || *at == '\'';
    size_t size = strcspn(at + is_quoted, is_quoted ? (char[]){*at, '\0'} : SPACE);
    at += is_quoted;
    *text = at + size + (at[size] != '\0');
    return decode(at, size);
}

static void end_tag(struct html_scanner *scanner)
{
    const char *rest = buffer_bytes(&scanner->tag).data;
    auto_free char *name = take_name(&rest);
    json_auto_t *attributes = json_object();
    while (*name && *(rest += strspn(rest, SPACE "/"))) {
        auto_free char *attribute = take_name(&rest);
        json_auto_t *value = take_value(&rest);
        if (!json_object_get(attributes, attribute))
            (void)json_object_set(attributes, attribute, value);
    }
    if (*name && scanner->tag.size < MAX_TAG_BYTES)
        scanner->on_tag(scanner->context, name, attributes);
}

static void scan_in_tag(struct html_scanner *scanner, char byte)
{
    if (scanner->state != HTML_QUOTED && byte == '>') {
        end_tag(scanner);
        scanner->state = HTML_TEXT;
        return;
    }
    if (scanner->tag.size < MAX_TAG_BYTES)
        buffer_add(&scanner->tag, &byte, 1);
    if (scanner->state == HTML_QUOTED) {
        scanner->state = byte == scanner->quote ? HTML_TAG : HTML_QUOTED;
    } else if (scanner->state == HTML_VALUE && (byte == '"' || byte == '\'')) {
        scanner->state = HTML_QUOTED;
        scanner->quote = byte;
    } else if (scanner->tag.size == 3 && !strcmp(scanner->tag.data, "!--")) {
        scanner->state = HTML_COMMENT;
        scanner->dashes = 0;
    } else if (!isspace((unsigned char)byte)) {
        scanner->state = byte == '=' ? HTML_VALUE : HTML_TAG;
    }
}

void html_scan(struct html_scanner *scanner, struct bytes piece)
{
    for (const char *at = piece.data; at < piece.data + piece.size; at++) {
        if (scanner->state == HTML_COMMENT) {
            scanner->state = *at == '>' && scanner->dashes == 2 ? HTML_TEXT : HTML_COMMENT;
            scanner->dashes = *at == '-' ? 1 + (scanner->dashes > 0) : 0;
        } else if (scanner->state != HTML_TEXT) {
            scan_in_tag(scanner, *at);
        } else if (*at == '<') {
            scanner->state = HTML_TAG;
            buffer_free(&scanner->tag);
        }
    }
}

void html_scanner_free(struct html_scanner *scanner)
{
    buffer_free(&scanner->tag);
}
