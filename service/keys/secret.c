#include "keys/secret.h"

#include <ctype.h>
#include <stdio.h>

#include "base/alloc.h"

#define PREFIX "cordon_"
#define ALIAS_PREFIX "e2b_"

enum { DIGITS = 64 };

char *secret_generate(void)
{
    char digits[DIGITS + 1];
    random_hex(digits, DIGITS);
    return xformat(PREFIX "%s", digits);
}

int secret_check(const char *secret, const char *source, struct error *err)
{
    size_t size = strlen(secret), characters = 0;
    for (size_t i = 0; i < size; i++) {
        if (iscntrl((unsigned char)secret[i]))
            return refuse_field(err, source,
                                "a key cannot hold a line break or another control character");
        characters += (secret[i] & 0xC0) != 0x80;
    }
    if (characters < SECRET_LEAST_CHARACTERS || size > SECRET_MOST_BYTES)
        return refuse_field(err, source, "expected a key of %d to %d printable characters, got %zu",
                            SECRET_LEAST_CHARACTERS, SECRET_MOST_BYTES, characters);
    if (secret[0] == ' ' || secret[size - 1] == ' ')
        return refuse_field(err, source,
                            "a key cannot start or end with a space, which a header would lose");
    return 0;
}

static bool is_alias(const char *secret)
{
    if (!bytes_start_with(bytes_of(secret), ALIAS_PREFIX))
        return false;
    const char *digits = secret + strlen(ALIAS_PREFIX);
    return strspn(digits, "0123456789abcdefABCDEF") == DIGITS && !digits[DIGITS];
}

/* A made key has 256 random bits, so a slow or salted hash would add nothing. */
void secret_digest(const char *secret, char digest[SHA256_HEX_SIZE])
{
    char canonical[sizeof PREFIX + DIGITS];
    if (is_alias(secret)) {
        (void)snprintf(canonical, sizeof canonical, PREFIX "%s", secret + strlen(ALIAS_PREFIX));
        secret = canonical;
    }
    sha256_hex(bytes_of(secret), digest);
}
