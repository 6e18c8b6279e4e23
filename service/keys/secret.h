/* The text of a key. */
#pragma once

#include "base/codec.h"
#include "base/error.h"

enum { SECRET_LEAST_CHARACTERS = 16, SECRET_MOST_BYTES = 1024 };

/* "cordon_" and 64 random hex digits: a string to free(). */
char *secret_generate(void);
/* For a key that someone else chose. A refusal is on `source`, and never quotes the key. */
int secret_check(const char *secret, const char *source, struct error *err);
/* What is stored and compared. The same digits after "e2b_" have the same digest. */
void secret_digest(const char *secret, char digest[SHA256_HEX_SIZE]);
