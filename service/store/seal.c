/* A sealed value is laid out as
 *
 *     source (1 byte) | salt (32) | ciphertext | tag (16)
 *
 * The cipher is ChaCha20-Poly1305. Each value has a cipher key of its own, the HMAC of its random
 * salt, so the nonce can be constant and there is no limit to how many values one key may seal.
 * The source says where the key came from, so that a message can name what is missing. */
#include "store/seal.h"

#include <fcntl.h>
#include <nettle/base16.h>
#include <nettle/chacha-poly1305.h>
#include <nettle/hmac.h>
#include <nettle/memops.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/cleanup.h"
#include "base/codec.h"
#include "base/config.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "store/layout.h"

#define KEY_VARIABLE "CORDON_SEAL_KEY"

enum { SALT_SIZE = 32, HEADER_SIZE = 1 + SALT_SIZE, TAG_SIZE = CHACHA_POLY1305_DIGEST_SIZE };
enum { MIN_KEY_CHARACTERS = 32, NEW_KEY_DIGITS = 64, MAX_KEY_FILE_BYTES = 64 << 10 };

/* These numbers are stored. */
enum source { FROM_FILE, FROM_VARIABLE, SOURCE_COUNT };

struct keyring {
    bool has[SOURCE_COUNT];
    struct hmac_sha256_ctx keys[SOURCE_COUNT];
};

/* It does not change while other threads run. */
static struct keyring server_keys;

/* Sealing and opening */

static void begin_cipher(struct chacha_poly1305_ctx *cipher, struct hmac_sha256_ctx key,
                         const uint8_t header[HEADER_SIZE], const char *label)
{
    static const uint8_t nonce[CHACHA_POLY1305_NONCE_SIZE];
    uint8_t cipher_key[CHACHA_POLY1305_KEY_SIZE];
    hmac_sha256_update(&key, HEADER_SIZE, header);
    hmac_sha256_digest(&key, sizeof cipher_key, cipher_key);
    chacha_poly1305_set_key(cipher, cipher_key);
    chacha_poly1305_set_nonce(cipher, nonce);
    chacha_poly1305_update(cipher, strlen(label), (const uint8_t *)label);
}

static enum source sealing_source(void)
{
    return server_keys.has[FROM_VARIABLE] ? FROM_VARIABLE : FROM_FILE;
}

static enum source source_of(struct bytes sealed)
{
    return sealed.size && sealed.data[0] == FROM_VARIABLE ? FROM_VARIABLE : FROM_FILE;
}

void seal_bytes(struct buffer *out, const char *label, struct bytes clear)
{
    size_t size = HEADER_SIZE + clear.size + TAG_SIZE;
    uint8_t *sealed = (uint8_t *)buffer_reserve(out, size);
    enum source source = sealing_source();
    sealed[0] = source;
    /* Going on without a key or with a predictable salt would only look like protection. */
    if (!server_keys.has[source] || getentropy(sealed + 1, SALT_SIZE) < 0)
        abort();

    struct chacha_poly1305_ctx cipher;
    begin_cipher(&cipher, server_keys.keys[source], sealed, label);
    chacha_poly1305_encrypt(&cipher, clear.size, sealed + HEADER_SIZE, (const uint8_t *)clear.data);
    chacha_poly1305_digest(&cipher, TAG_SIZE, sealed + size - TAG_SIZE);
    buffer_resize(out, out->size + size);
}

static bool open_with(const struct hmac_sha256_ctx *key, const char *label, struct bytes sealed,
                      struct buffer *out)
{
    if (sealed.size < HEADER_SIZE + TAG_SIZE)
        return false;
    size_t size = sealed.size - HEADER_SIZE - TAG_SIZE;
    const uint8_t *header = (const uint8_t *)sealed.data;
    uint8_t tag[TAG_SIZE];
    struct chacha_poly1305_ctx cipher;
    begin_cipher(&cipher, *key, header, label);
    chacha_poly1305_decrypt(&cipher, size, (uint8_t *)buffer_reserve(out, size),
                            header + HEADER_SIZE);
    chacha_poly1305_digest(&cipher, TAG_SIZE, tag);
    bool is_authentic = memeql_sec(tag, header + HEADER_SIZE + size, TAG_SIZE);
    buffer_resize(out, out->size + (is_authentic ? size : 0));
    return is_authentic;
}

static int unseal_with(const struct keyring *keyring, const char *label, struct bytes sealed,
                       struct buffer *out, struct error *err)
{
    /* Both keys are tried, since an operator may have moved one to the other place. */
    for (int source = 0; source < SOURCE_COUNT; source++)
        if (keyring->has[source] && open_with(&keyring->keys[source], label, sealed, out))
            return 0;
    enum source source = source_of(sealed);
    const char *absence = source == FROM_FILE ? "is missing" : "is not set";
    return fail(err, EKEYREJECTED, "%s %s", source == FROM_FILE ? SEAL_FILE : KEY_VARIABLE,
                keyring->has[source] ? "is not the key that sealed the stored data" : absence);
}

int unseal_bytes(struct buffer *out, const char *label, struct bytes sealed, struct error *err)
{
    return unseal_with(&server_keys, label, sealed, out, err);
}

/* A label starts with no source's number, so this is never a value's cipher key. */
void seal_digest(const char *label, const char *text, char hex[SHA256_HEX_SIZE])
{
    struct hmac_sha256_ctx key = server_keys.keys[sealing_source()];
    uint8_t digest[SHA256_DIGEST_SIZE];
    hmac_sha256_update(&key, strlen(label) + 1, (const uint8_t *)label);
    hmac_sha256_update(&key, strlen(text), (const uint8_t *)text);
    hmac_sha256_digest(&key, sizeof digest, digest);
    base16_encode_update(hex, sizeof digest, digest);
    hex[SHA256_HEX_SIZE - 1] = '\0';
}

/* Loading keys */

/* A key is the same whether or not an editor or a secret store put a BOM or a line end around it.
 */
static int add_key(struct keyring *keyring, enum source source, struct bytes text,
                   struct error *err)
{
    text = bytes_trim(utf8_without_bom(text));
    size_t characters = 0;
    for (size_t i = 0; i < text.size; i++)
        characters += (text.data[i] & 0xC0) != 0x80;

    if (characters < MIN_KEY_CHARACTERS && source == FROM_FILE)
        return fail(err, EKEYREJECTED,
                    SEAL_FILE " is damaged: it has fewer than %d characters. Restore it from a"
                              " backup, or remove it to have a new one made",
                    MIN_KEY_CHARACTERS);
    if (characters < MIN_KEY_CHARACTERS)
        return fail(err, EINVAL,
                    KEY_VARIABLE " has %zu characters, and needs at least %d; make one with:"
                                 " openssl rand -hex 32",
                    characters, MIN_KEY_CHARACTERS);
    hmac_sha256_set_key(&keyring->keys[source], text.size, (const uint8_t *)text.data);
    keyring->has[source] = true;
    return 0;
}

static int load_keys(struct keyring *keyring, int directory_fd, struct error *err)
{
    const char *variable = getenv(KEY_VARIABLE);
    int r = variable && *variable ? add_key(keyring, FROM_VARIABLE, bytes_of(variable), err) : 0;
    if (r < 0)
        return r;
    auto_buffer struct buffer text = {0};
    r = read_file_at(directory_fd, SEAL_FILE, MAX_KEY_FILE_BYTES, &text);
    if (r < 0)
        return r == -ENOENT ? 0 : fail(err, -r, "cannot read " SEAL_FILE ": %m");
    return add_key(keyring, FROM_FILE, buffer_bytes(&text), err);
}

/* The file is whole and synced before it gets its name, so a crash cannot leave half a key. */
static int create_key_file(int directory_fd, struct error *err)
{
    static const char unfinished[] = SEAL_FILE ".partial";
    char text[NEW_KEY_DIGITS + 1];
    random_hex(text, NEW_KEY_DIGITS);
    text[NEW_KEY_DIGITS] = '\n';
    const struct bytes key = {text, sizeof text};

    (void)unlinkat(directory_fd, unfinished, 0);
    auto_close int fd = create_private_file(directory_fd, unfinished);
    int r = fd < 0 ? fd : write_all(fd, key);
    if (r >= 0 &&
        (fsync(fd) < 0 || renameat(directory_fd, unfinished, directory_fd, SEAL_FILE) < 0 ||
         fsync(directory_fd) < 0))
        r = -errno;
    if (r < 0)
        return fail(err, -r, "cannot create " SEAL_FILE ": %m");
    return add_key(&server_keys, FROM_FILE, key, err);
}

/* Checking keys against what is stored */

/* A value whose key was declared lost is cut down to its first byte. */
static const char stored_values[] = "SELECT name, value FROM sealed_values"
                                    " WHERE name <> '" SEAL_KEY_CHECK "' AND length(value) > 1";

/* Opens every stored value, or with `file_only` those that were sealed with the file. */
static int check_stored_values(struct db *db, const struct keyring *keyring, bool file_only,
                               struct error *err)
{
    auto_rows struct rows rows = db_query(db, stored_values);
    while (rows_next(&rows)) {
        auto_buffer struct buffer clear = {0};
        struct bytes sealed = row_bytes(&rows, 1);
        if (file_only && source_of(sealed) != FROM_FILE)
            continue;
        int r = unseal_with(keyring, row_text(&rows, 0), sealed, &clear, err);
        if (r < 0)
            return r;
    }
    return rows_check(&rows, err);
}

/* Warns if the last server's key is gone. Returns whether that server sealed as this one will. */
static bool has_same_key_as_before(struct db *db)
{
    auto_rows struct rows rows =
        db_query(db, "SELECT value FROM sealed_values WHERE name = '" SEAL_KEY_CHECK "'");
    if (!rows_next(&rows))
        return false;
    struct error err;
    auto_buffer struct buffer nothing = {0};
    struct bytes sealed = row_bytes(&rows, 0);
    if (unseal_bytes(&nothing, SEAL_KEY_CHECK, sealed, &err) >= 0)
        return source_of(sealed) == sealing_source();
    log_warning("The seal key has changed: %s. Repeating an earlier request that had an"
                " Idempotency-Key and secret variables will be refused",
                err.message);
    return false;
}

static int write_key_check(struct db *db, __attribute__((unused)) void *argument, struct error *err)
{
    auto_buffer struct buffer sealed = {0};
    seal_bytes(&sealed, SEAL_KEY_CHECK, bytes_of(""));
    return db_run(db, err,
                  "INSERT INTO sealed_values VALUES ('" SEAL_KEY_CHECK "', ?1)"
                  " ON CONFLICT (name) DO UPDATE SET value = ?1",
                  sql_blob(buffer_bytes(&sealed)));
}

/* Following a change of key */

static bool has_current_seal(const char *label, struct bytes sealed)
{
    auto_buffer struct buffer clear = {0};
    enum source source = sealing_source();
    return source_of(sealed) == source &&
           open_with(&server_keys.keys[source], label, sealed, &clear);
}

static int list_outdated(struct db *db, struct strings *names, struct error *err)
{
    auto_rows struct rows rows = db_query(db, stored_values);
    while (rows_next(&rows))
        if (!has_current_seal(row_text(&rows, 0), row_bytes(&rows, 1)))
            strings_add(names, row_text(&rows, 0));
    return rows_check(&rows, err);
}

int unseal_row(struct db *db, const char *name, struct buffer *out, struct error *err)
{
    auto_rows struct rows rows =
        db_query(db, "SELECT value FROM sealed_values WHERE name = ?", sql_text(name));
    return rows_next(&rows) ? unseal_bytes(out, name, row_bytes(&rows, 0), err)
                            : rows_check(&rows, err);
}

/* Deletes a secret or a snapshot, and then returns 1. A job's or a callback's value is left for its
 * owner to end, but marked, so that it keeps no other replica from starting meanwhile. */
static int give_up(struct db *db, const char *name, struct error *err)
{
    int r = db_run(db, err, "UPDATE sealed_values SET value = substr(value, 1, 1) WHERE name = ?",
                   sql_text(name));
    return r < 0
               ? r
               : db_run(db, err,
                        "DELETE FROM sealed_values WHERE name = ?1 AND name IN (SELECT sealed_name"
                        " FROM secrets UNION ALL SELECT sealed_name FROM image_owners)",
                        sql_text(name));
}

/* Seals a value with the current key, so that the earlier key is needed for this one start only. */
static int reseal(struct db *db, void *argument, struct error *err)
{
    const char *name = argument;
    auto_buffer struct buffer clear = {0};
    auto_buffer struct buffer sealed = {0};
    int r = unseal_row(db, name, &clear, err);
    if (r == -EKEYREJECTED)
        return give_up(db, name, err);
    seal_bytes(&sealed, name, buffer_bytes(&clear));
    if (r >= 0)
        r = db_run(db, err, "UPDATE sealed_values SET value = ? WHERE name = ?",
                   sql_blob(buffer_bytes(&sealed)), sql_text(name));
    return r < 0 ? r : 0;
}

static int reseal_all(const struct strings *names, struct error *err)
{
    for (size_t i = 0; i < names->count; i++) {
        int r = db_write(reseal, names->items[i], err);
        if (r < 0)
            return r;
        if (r > 0)
            log_warning("Deleted the %s, since its seal key is lost", names->items[i]);
    }
    return 0;
}

static int adopt_keys(int directory_fd, struct error *err)
{
    auto_reader struct db *db = db_reader();
    int r = check_stored_values(db, &server_keys, false, err);
    if (r == -EKEYREJECTED && !config.seal_key_lost) {
        const struct error cause = *err;
        return fail(err, EKEYREJECTED,
                    "%s, so stored secrets, snapshots, paused sessions, or the secret variables of"
                    " queued jobs, cannot be opened. Nothing was lost: start again with the "
                    "earlier key. If that is gone"
                    " for good, start once with --seal-key-lost, which deletes those secrets,"
                    " snapshots and sessions,"
                    " gives up callbacks that need them, and ends those jobs as interrupted",
                    cause.message);
    }
    if (r < 0 && r != -EKEYREJECTED)
        return r;

    bool is_unchanged = has_same_key_as_before(db);
    r = server_keys.has[sealing_source()] ? 0 : create_key_file(directory_fd, err);
    if (r >= 0 && !is_unchanged)
        db_write_later(write_key_check, NULL, NULL);
    auto_strings struct strings outdated = {0};
    if (r >= 0)
        r = list_outdated(db, &outdated, err);
    db_release(&db);
    db_flush();
    return r < 0 ? r : reseal_all(&outdated, err);
}

int seal_start(int directory_fd, struct error *err)
{
    int r = load_keys(&server_keys, directory_fd, err);
    return r < 0 ? r : adopt_keys(directory_fd, err);
}

/* Replicas */

int seal_require_variable(struct error *err)
{
    const char *variable = getenv(KEY_VARIABLE);
    if (variable && *variable)
        return 0;
    return fail(err, ENOKEY,
                KEY_VARIABLE " must be set with CORDON_DATABASE_URL, to the same value on every"
                             " replica; make one with: openssl rand -hex 32");
}

struct agreement {
    int (*finds_replicas)(struct db *db, struct error *err);
};

/* The first replica's key becomes the database's. The update locks the row, so replicas that start
 * together take turns. */
static int agree_on_key(struct db *db, void *argument, struct error *err)
{
    const struct agreement *agreement = argument;
    auto_buffer struct buffer own = {0}, nothing = {0};
    seal_bytes(&own, SEAL_KEY_CHECK, bytes_of(""));
    auto_rows struct rows rows =
        db_query(db,
                 "INSERT INTO sealed_values VALUES ('" SEAL_KEY_CHECK "', ?)"
                 " ON CONFLICT (name) DO UPDATE SET value = sealed_values.value RETURNING value",
                 sql_blob(buffer_bytes(&own)));
    if (!rows_next(&rows))
        return rows_check(&rows, err);
    struct bytes stored = row_bytes(&rows, 0);
    if (open_with(&server_keys.keys[FROM_VARIABLE], SEAL_KEY_CHECK, stored, &nothing))
        return 0;
    if (!config.seal_key_lost && unseal_bytes(&nothing, SEAL_KEY_CHECK, stored, err) < 0)
        return fail(err, EKEYREJECTED,
                    KEY_VARIABLE
                    " is not the key that this database's replicas use. Nothing was"
                    " changed: start again with their key. To change it, stop every replica, and"
                    " start one with the new key in the variable and the old one in %s/" SEAL_FILE
                    ". If the old one is gone for good, start that one with --seal-key-lost",
                    config.data_dir);
    int r = agreement->finds_replicas(db, err);
    if (r > 0)
        return fail(err, EKEYREJECTED,
                    KEY_VARIABLE " is not the key that the running replicas use. Start again with"
                                 " their key, or stop them all before you change it");
    return r < 0 ? r : write_key_check(db, NULL, err);
}

int seal_start_shared(int directory_fd, int (*finds_replicas)(struct db *db, struct error *err),
                      struct error *err)
{
    int r = load_keys(&server_keys, directory_fd, err);
    if (r >= 0)
        r = db_write(agree_on_key, &(struct agreement){finds_replicas}, err);
    return r < 0 ? r : adopt_keys(directory_fd, err);
}

int seal_check_shared_key(struct db *db, struct error *err)
{
    auto_buffer struct buffer nothing = {0};
    auto_rows struct rows rows =
        db_query(db, "SELECT value FROM sealed_values WHERE name = '" SEAL_KEY_CHECK "'");
    if (!rows_next(&rows))
        return rows_check(&rows, err);
    if (open_with(&server_keys.keys[FROM_VARIABLE], SEAL_KEY_CHECK, row_bytes(&rows, 0), &nothing))
        return 1;
    return fail(err, EKEYREJECTED,
                KEY_VARIABLE " is not the key that this database's replicas use; set it to theirs");
}

int seal_check_database(struct db *db, struct error *err)
{
    const char *variable = getenv(KEY_VARIABLE);
    int r = seal_require_variable(err);
    if (r >= 0 && variable)
        r = add_key(&server_keys, FROM_VARIABLE, bytes_of(variable), err);
    return r < 0 || !db ? r : seal_check_shared_key(db, err);
}

int seal_bind_database(struct db *db, struct error *err)
{
    auto_buffer struct buffer sealed = {0};
    seal_bytes(&sealed, SEAL_KEY_CHECK, bytes_of(""));
    int r =
        db_run(db, err,
               "INSERT INTO sealed_values VALUES ('" SEAL_KEY_CHECK "', ?) ON CONFLICT DO NOTHING",
               sql_blob(buffer_bytes(&sealed)));
    return r < 0 ? r : seal_check_shared_key(db, err);
}

void seal_stop(void)
{
    explicit_bzero(&server_keys, sizeof server_keys);
}

int seal_check_backup(struct db *db, int directory_fd, struct error *err)
{
    struct keyring keyring = {0};
    int64_t needs_variable = 0;
    int r = load_keys(&keyring, directory_fd, err);
    if (r >= 0)
        r = check_stored_values(db, &keyring, true, err);
    if (r >= 0)
        r = db_integer(db, &needs_variable, err,
                       "SELECT 1 FROM sealed_values WHERE substr(value, 1, 1) = ?",
                       sql_blob((struct bytes){&(char){FROM_VARIABLE}, 1}));
    return r < 0 ? r : (int)needs_variable;
}
