#include "base/ids.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/codec.h"
#include "base/config.h"

const char *id_prefix(void)
{
    return config.node && !config.database_url ? config.node : "";
}

void new_id(const char *kind, char id[ID_SIZE])
{
    char random[21];
    random_hex(random, sizeof random - 1);
    (void)snprintf(id, ID_SIZE, "%s%s%s_%012" PRIx64 "%s", id_prefix(), *id_prefix() ? "-" : "",
                   kind, wall_us() / 1000, random);
}

const char *short_id_of(const char *id)
{
    size_t size = strlen(id);
    return size > SHORT_ID_DIGITS ? id + size - SHORT_ID_DIGITS : id;
}

static const char base32_digits[] = "0123456789abcdefghijklmnopqrstuv";

static void write_base32(char *out, int digits, uint64_t value)
{
    for (; digits--; value /= 32)
        out[digits] = base32_digits[value % 32];
}

void new_label(char id[ID_SIZE])
{
    enum { TIME_DIGITS = 9, HALF_DIGITS = 8, HALF_HEX_DIGITS = 10 };
    char digits[LABEL_DIGITS + 1] = "", random[HALF_HEX_DIGITS + 1];
    write_base32(digits, TIME_DIGITS, (uint64_t)wall_us() / 1000);
    for (int at = TIME_DIGITS; at < LABEL_DIGITS; at += HALF_DIGITS) {
        random_hex(random, HALF_HEX_DIGITS);
        write_base32(digits + at, HALF_DIGITS, strtoull(random, NULL, 16));
    }
    (void)snprintf(id, ID_SIZE, "%s%s", id_prefix(), digits);
}

bool is_label(const char *text)
{
    size_t size = strlen(text);
    return size >= LABEL_DIGITS && size <= NODE_NAME_MAX + LABEL_DIGITS &&
           strspn(text + size - LABEL_DIGITS, base32_digits) == LABEL_DIGITS;
}
