#include <inttypes.h>
#include <stdio.h>

#include "base/codec.h"
#include "store/database.h"

enum { KEY_DIGITS = 16, CHECK_DIGITS = 8, CURSOR_SIZE = KEY_DIGITS + CHECK_DIGITS + 1 };

/* The check digits catch a cursor that was cut or made up. They guard no secret. */
static void format_cursor(uint64_t key, char cursor[CURSOR_SIZE])
{
    char digest[SHA256_HEX_SIZE];
    (void)snprintf(cursor, CURSOR_SIZE, "%0*" PRIx64, KEY_DIGITS, key);
    sha256_hex(bytes_of(cursor), digest);
    (void)snprintf(cursor + KEY_DIGITS, CHECK_DIGITS + 1, "%.*s", CHECK_DIGITS, digest);
}

json_t *page_cursor(int64_t key)
{
    char cursor[CURSOR_SIZE];
    format_cursor((uint64_t)key, cursor);
    return json_string(cursor);
}

int page_before(const struct page *page, int64_t *ret, struct error *err)
{
    if (!page->cursor) {
        *ret = INT64_MAX;
        return 0;
    }
    char digits[KEY_DIGITS + 1], expected[CURSOR_SIZE];
    (void)snprintf(digits, sizeof digits, "%s", page->cursor);
    uint64_t key = strtoull(digits, NULL, 16);
    format_cursor(key, expected);
    if (strcmp(page->cursor, expected) != 0)
        return refuse_field(err, "cursor", "expected the \"next\" of an earlier page");
    *ret = (int64_t)key;
    return 0;
}

int page_collect(const struct page *page, struct rows *rows,
                 json_t *(*item)(const struct rows *rows, void *context), void *context,
                 json_t **ret, struct error *err)
{
    json_auto_t *items = json_array();
    int64_t last_key = 0;
    size_t bytes = 0;
    for (int count = 0; count < page->limit && bytes < PAGE_FULL_BYTES && rows_next(rows);
         count++) {
        last_key = row_int(rows, 0);
        json_t *made = item(rows, context);
        bytes += json_dumpb(made, NULL, 0, JSON_COMPACT);
        (void)json_array_append_new(items, made);
    }
    bool has_more = rows_next(rows);
    int r = rows_check(rows, err);
    if (r < 0)
        return r;
    *ret = json_pack("{sOso?}", "items", items, "next", has_more ? page_cursor(last_key) : NULL);
    return 0;
}
