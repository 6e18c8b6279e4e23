/* The names and secrets of keys, and the making of keys. store/key_records.h lists and revokes. */
#pragma once

#include "base/codec.h"
#include "base/error.h"
#include "keys/caller.h"

enum { SECRET_MIN_CHARACTERS = 16, SECRET_MAX_BYTES = 1024 };

/* Returns "cordon_" and 64 random hex digits, as a string to free(). */
char *secret_generate(void);
/* Checks a key that someone else chose. A refusal names `source`, and never quotes the key. */
int secret_check(const char *secret, const char *source, struct error *err);
/* Gives what is stored and compared. The same digits after "e2b_" have the same digest. */
void secret_digest(const char *secret, char digest[SHA256_HEX_SIZE]);

int key_name_check(const char *name, struct error *err);

enum { SETTING_UNSET = -1 };

/* An unset field has its default: a user, the service's analysis mode, and no limits. */
struct key_settings {
    int role;                      /* An enum role, or SETTING_UNSET. */
    int analysis;                  /* An enum analysis_mode, or SETTING_UNSET. */
    int64_t max_running, max_rate; /* 0 is unset. */
    const char *allow_hosts;       /* Canonical patterns with spaces between them. NULL is unset. */
};

/* Both need store_open(), and fail with ERROR_CONFLICT if the secret was ever used. */

/* Makes a new owner. It fails with ERROR_CONFLICT if the name was ever used, in any letter case. */
int key_create(const char *name, const char *secret, const struct key_settings *settings,
               struct error *err);
/* Gives an existing owner a new key, and revokes the old one if it is in force. Unless `reset` is
 * true, a setting that is unset keeps the value that the owner's last key had. */
int key_rotate(const char *name, const char *secret, const struct key_settings *settings,
               bool reset, struct error *err);
