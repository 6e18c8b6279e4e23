/* The `keys` table. A name is an owner for ever, and has at most one key in force. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* A key's serial is its number in tokens and ports. Stored keys are numbered after these two, in
 * the order of their records. Records are never removed, so a key keeps its serial across restarts.
 */
enum { KEYLESS_SERIAL, VARIABLE_KEY_SERIAL, FIRST_STORED_SERIAL };

/* A notification on this topic says that a key was made or revoked. */
#define KEYS_TOPIC "keys"

/* The strings are borrowed. */
struct key_record {
    const char *name, *digest, *role;
    const char *analysis;          /* NULL follows the service's mode. */
    int64_t max_running, max_rate; /* 0 means no limit. */
    const char *allow_hosts; /* Patterns with spaces between them, or NULL for no narrowing. */
    /* The store sets these, from wall_us(). `revoked_at` is 0 while the key is in force. */
    int64_t created_at, revoked_at;
};

/* It fails with ERROR_CONFLICT if the name, in any letter case, or the digest was ever used. */
int key_records_add(const struct key_record *record, struct error *err);
/* Revokes the owner's key and adds this one, in one transaction. With `inherits`, a setting that is
 * NULL or 0 is copied from the owner's last key. It fails with ERROR_NOT_FOUND for a new name. */
int key_records_rotate(const struct key_record *record, bool inherits, struct error *err);
/* It fails with ERROR_NOT_FOUND if the name has no key in force. */
int key_records_revoke(const char *name, struct error *err);

/* Gives a number that every addition and revocation raises. It is 0 until the first key is made. */
int key_records_version(int64_t *ret, struct error *err);
/* Takes up to `wanted` requests, which is at most `rate`, from the token bucket that replicas share
 * for a key, and gives how many it got. Only PostgreSQL has these. */
int key_records_take_allowance(int64_t serial, int64_t rate, int64_t wanted, int64_t *ret,
                               struct error *err);
/* Visits every key, oldest first, including those that are revoked. */
int key_records_each(void (*visit)(const struct key_record *record, void *context), void *context,
                     struct error *err);
