#include "base/json_text.h"

#include "base/text.h"

enum {
    MAX_NODES = 500000, /* Keys and values both count. */
    MAX_DEPTH = 100,
};

/* Returns the position of the quote that closes the string opened at `at`, or the end. */
static size_t skip_string(struct bytes text, size_t at)
{
    for (at++; at < text.size && text.data[at] != '"'; at++)
        at += text.data[at] == '\\';
    return at;
}

int json_text_measure(struct bytes text, int64_t *ret_bytes, struct error *err)
{
    int64_t nodes = 1, depth = 0;
    for (size_t at = 0; at < text.size; at++) {
        char mark = text.data[at];
        bool opens = mark == '[' || mark == '{';
        if (mark == '"')
            at = skip_string(text, at);
        nodes += opens || mark == ',' || mark == ':';
        depth += opens - (mark == ']' || mark == '}');
        if (depth > MAX_DEPTH)
            return refuse(err, ERROR_INVALID_JSON, "The body is nested more than %d levels deep",
                          MAX_DEPTH);
    }
    if (nodes > MAX_NODES)
        return refuse(err, ERROR_TOO_LARGE, "The body has more than %d JSON keys and values",
                      MAX_NODES);
    *ret_bytes = (int64_t)text.size + nodes * JSON_NODE_BYTES;
    return 0;
}

/* A wide encoding shows in its byte order mark, or in the zero bytes that pad ASCII. */
static const char *wide_encoding(struct bytes text)
{
    if (text.size < 4)
        return NULL;
    const char *start = text.data;
    if ((!start[0] && !start[1] && start[3]) || (start[0] && !start[2] && !start[3]))
        return "UTF-32";
    bool marked = bytes_start_with(text, "\xFF\xFE") || bytes_start_with(text, "\xFE\xFF");
    bool padded = !start[0] != !start[1] && !start[0] == !start[2] && !start[1] == !start[3];
    return marked || padded ? "UTF-16" : NULL;
}

int refuse_wide_text(struct bytes text, enum error_kind kind, struct error *err)
{
    const char *encoding = wide_encoding(text);
    if (encoding)
        return refuse(err, kind, "The body is %s; save or send it as UTF-8", encoding);
    return 0;
}

int json_text_parse(struct bytes text, json_t **ret, struct error *err)
{
    int r = refuse_wide_text(text, ERROR_INVALID_JSON, err);
    if (r < 0)
        return r;
    text = utf8_without_bom(text);
    if (!text.size)
        return refuse(err, ERROR_INVALID_JSON, "The body is empty; expected JSON");

    json_error_t fault;
    json_t *value = json_loadb(text.data, text.size,
                               JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY, &fault);
    if (value) {
        *ret = value;
        return 0;
    }
    /* The parser quotes a short string at the fault, and any but a key may be a secret. */
    char *quote = strstr(fault.text, " near '\"");
    if (quote && json_error_code(&fault) != json_error_duplicate_key)
        *quote = '\0';
    return refuse(err, ERROR_INVALID_JSON, "The body is not JSON at line %d, column %d: %s",
                  fault.line, fault.column, fault.text);
}
