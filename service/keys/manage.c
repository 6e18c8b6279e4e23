#include "keys/manage.h"

#include <ctype.h>
#include <stdio.h>

#include "base/alloc.h"
#include "store/key_records.h"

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
    if (characters < SECRET_MIN_CHARACTERS || size > SECRET_MAX_BYTES)
        return refuse_field(err, source, "expected a key of %d to %d printable characters, got %zu",
                            SECRET_MIN_CHARACTERS, SECRET_MAX_BYTES, characters);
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

/* A generated key has 256 random bits, so a slow or salted hash would add nothing. */
void secret_digest(const char *secret, char digest[SHA256_HEX_SIZE])
{
    char canonical[sizeof PREFIX + DIGITS];
    if (is_alias(secret)) {
        (void)snprintf(canonical, sizeof canonical, PREFIX "%s", secret + strlen(ALIAS_PREFIX));
        secret = canonical;
    }
    sha256_hex(bytes_of(secret), digest);
}

int key_name_check(const char *name, struct error *err)
{
    size_t size = 0;
    while (isalnum((unsigned char)name[size]) || (size && name[size] && strchr("._@-", name[size])))
        size++;
    if (!size || size >= OWNER_SIZE || name[size])
        return refuse_field(err, "NAME",
                            "expected a letter or digit, then up to %d more of those or of"
                            " \"._@-\", got \"%s\"",
                            OWNER_SIZE - 2, name);
    return 0;
}

static struct key_record record_of(const char *name, const char *digest,
                                   const struct key_settings *settings)
{
    bool has_mode = settings->analysis != SETTING_UNSET;
    return (struct key_record){
        .name = name,
        .digest = digest,
        .role = role_names[settings->role == SETTING_UNSET ? ROLE_USER : settings->role],
        .analysis = has_mode ? analysis_mode_names[settings->analysis] : NULL,
        .max_running = settings->max_running,
        .max_rate = settings->max_rate,
        .allow_hosts = settings->allow_hosts,
    };
}

int key_create(const char *name, const char *secret, const struct key_settings *settings,
               struct error *err)
{
    int r = key_name_check(name, err);
    if (r < 0)
        return r;
    char digest[SHA256_HEX_SIZE];
    secret_digest(secret, digest);
    struct key_record record = record_of(name, digest, settings);
    return key_records_add(&record, err);
}

int key_rotate(const char *name, const char *secret, const struct key_settings *settings,
               bool reset, struct error *err)
{
    char digest[SHA256_HEX_SIZE];
    secret_digest(secret, digest);
    struct key_record record = record_of(name, digest, settings);
    if (!reset && settings->role == SETTING_UNSET)
        record.role = NULL;
    return key_records_rotate(&record, !reset, err);
}
