/* The `keys` table. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* The strings are borrowed. */
struct key_record {
    const char *name, *digest, *role;
    const char *analysis;           /* or NULL */
    int64_t max_running, max_rate;  /* 0 for no ceiling */
    int64_t created_at, revoked_at; /* wall_us(); 0 while it is in force */
};

/* ERROR_CONFLICT if the name has a key in force, or the digest is known. */
int key_records_add(const struct key_record *record, struct error *err);
/* ERROR_NOT_FOUND if the name has no key in force. */
int key_records_revoke(const char *name, struct error *err);

/* A number that every addition and revocation raises; 0 until there has been one. */
int key_records_version(int64_t *ret, struct error *err);
/* Oldest first, revoked ones too. */
int key_records_each(void (*visit)(const struct key_record *record, void *context), void *context,
                     struct error *err);
