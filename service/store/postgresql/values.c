#include "store/postgresql/values.h"

#include <ctype.h>
#include <endian.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/json.h"
#include "base/text.h"

/* These numbers of built-in types are the same in every version. */
enum {
    TYPE_BOOL = 16,
    TYPE_BYTEA = 17,
    TYPE_INT8 = 20,
    TYPE_INT2 = 21,
    TYPE_INT4 = 23,
    TYPE_TEXT = 25,
    TYPE_NUMERIC = 1700
};

/* PostgreSQL refuses text that is not UTF-8, which a header or a URL can hold. Such text is stored
 * as this byte followed by hex, as is text that starts with this byte, so it comes back the same.
 */
enum { HEX_TEXT_MARK = 1 };

/* The first byte of a payload's column says what the rest is. These numbers are stored. */
enum { PAYLOAD_IS_BYTES = 0, PAYLOAD_IS_NAME = 1 };

static const char hex_digits[] = "0123456789abcdef";

/* Parameters */

static void set_bytes(struct parameters *parameters, int i, Oid type, struct bytes bytes)
{
    parameters->types[i] = type;
    parameters->values[i] = bytes.data;
    parameters->sizes[i] = (int)bytes.size;
    parameters->bytes += bytes.size;
}

static void set_copy(struct parameters *parameters, int i, Oid type, struct buffer *copy)
{
    set_bytes(parameters, i, type, buffer_bytes(copy));
    free(parameters->copies[i]);
    parameters->copies[i] = copy->data;
}

static void set_text(struct parameters *parameters, int i, struct bytes text)
{
    if (!text.size || (text.data[0] != HEX_TEXT_MARK && utf8_is_valid(text))) {
        set_bytes(parameters, i, TYPE_TEXT, text);
        return;
    }
    struct buffer hex = {0};
    buffer_add(&hex, &(char){HEX_TEXT_MARK}, 1);
    for (size_t at = 0; at < text.size; at++) {
        uint8_t byte = (uint8_t)text.data[at];
        buffer_add(&hex, (char[]){hex_digits[byte >> 4], hex_digits[byte & 15]}, 2);
    }
    set_copy(parameters, i, TYPE_TEXT, &hex);
}

static void set_value(struct parameters *parameters, int i, const struct sql_value *value)
{
    struct buffer copy = {0};
    switch (value->type) {
    case SQL_INTEGER:
        parameters->integers[i] = htobe64((uint64_t)value->integer);
        set_bytes(parameters, i, TYPE_INT8,
                  (struct bytes){(const char *)&parameters->integers[i], sizeof(uint64_t)});
        break;
    case SQL_TEXT:
        set_text(parameters, i, value->bytes);
        break;
    case SQL_JSON:
        if (value->json)
            json_add_to(&copy, value->json, 0);
        parameters->copies[i] = copy.data;
        set_text(parameters, i, (struct bytes){copy.data, copy.size});
        break;
    case SQL_BLOB:
        set_bytes(parameters, i, TYPE_BYTEA, value->bytes);
        break;
    case SQL_PAYLOAD:
    case SQL_PAYLOAD_NAME:
        buffer_add(&copy, &(char){value->type == SQL_PAYLOAD ? PAYLOAD_IS_BYTES : PAYLOAD_IS_NAME},
                   1);
        buffer_add(&copy, value->bytes.data, value->bytes.size);
        set_copy(parameters, i, TYPE_BYTEA, &copy);
        break;
    default:
        set_bytes(parameters, i, InvalidOid, (struct bytes){0}); /* The server infers its type. */
    }
}

void parameters_fill(struct parameters *parameters, struct sql_values values)
{
    parameters->count = (int)values.count;
    parameters->bytes = 0;
    for (int i = 0; i < parameters->count; i++) {
        parameters->copies[i] = NULL;
        parameters->formats[i] = 1;
        set_value(parameters, i, &values.items[i]);
    }
}

void parameters_free(struct parameters *parameters)
{
    for (int i = 0; i < parameters->count; i++)
        free(parameters->copies[i]);
}

/* As in SQLite, a bare ? takes the number after the highest so far. */
int number_parameters(struct buffer *out, const char *sql)
{
    int highest = 0;
    for (bool is_quoted = false; *sql;) {
        is_quoted ^= *sql == '\'';
        if (*sql != '?' || is_quoted) {
            buffer_add(out, sql++, 1);
            continue;
        }
        char *end = (char *)++sql;
        int number = isdigit((unsigned char)*sql) ? (int)strtol(sql, &end, 10) : highest + 1;
        buffer_format(out, "$%d", number);
        highest = MAX(highest, number);
        sql = end;
    }
    return highest;
}

/* Columns */

void pg_decode_row(PGresult *result, int row)
{
    for (int column = 0; column < PQnfields(result); column++) {
        char *text = PQgetvalue(result, row, column);
        if (PQftype(result, column) != TYPE_TEXT || text[0] != HEX_TEXT_MARK)
            continue;
        size_t size = strspn(text + 1, hex_digits) / 2;
        for (size_t i = 0; i < size; i++)
            text[i] = (char)strtol((char[]){text[2 * i + 1], text[2 * i + 2], '\0'}, NULL, 16);
        text[size] = '\0';
    }
}

static int64_t signed_big_endian(const char *data, size_t size)
{
    uint64_t number = data[0] & 0x80 ? UINT64_MAX : 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | (uint8_t)data[i];
    return (int64_t)number;
}

/* sum() gives a numeric. That is a series of 16-bit words: the count of digits, the power of the
 * first one, the sign, the scale, and then the digits, in base 10,000. */
static int64_t whole_part(const char *numeric)
{
    int64_t count = signed_big_endian(numeric, 2), power = signed_big_endian(numeric + 2, 2);
    uint64_t number = 0;
    for (int64_t i = 0; i <= power; i++)
        number =
            number * 10000 + (uint64_t)(i < count ? signed_big_endian(numeric + 8 + 2 * i, 2) : 0);
    return (int64_t)(signed_big_endian(numeric + 4, 2) ? -number : number);
}

int64_t pg_integer(const PGresult *result, int row, int column)
{
    if (PQgetisnull(result, row, column))
        return 0;
    const char *data = PQgetvalue(result, row, column);
    switch (PQftype(result, column)) {
    case TYPE_BOOL:
    case TYPE_INT2:
    case TYPE_INT4:
    case TYPE_INT8:
        return signed_big_endian(data, (size_t)PQgetlength(result, row, column));
    case TYPE_NUMERIC:
        return whole_part(data);
    default:
        return strtoll(data, NULL, 10);
    }
}

struct bytes pg_bytes(const PGresult *result, int row, int column)
{
    const char *data = PQgetvalue(result, row, column);
    if (PQftype(result, column) == TYPE_TEXT)
        return bytes_of(data); /* Decoding may have shortened it. */
    return (struct bytes){data, (size_t)PQgetlength(result, row, column)};
}

struct sql_value pg_payload(const PGresult *result, int row, int column)
{
    struct bytes stored = pg_bytes(result, row, column);
    bool is_name = stored.size && stored.data[0] == PAYLOAD_IS_NAME;
    return (struct sql_value){is_name ? SQL_PAYLOAD_NAME : SQL_PAYLOAD,
                              .bytes = bytes_after(stored, MIN(stored.size, 1))};
}
