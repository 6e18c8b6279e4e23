/* Digests, base64 and random text, over nettle and the kernel. */
#pragma once

#include <nettle/sha2.h>

#include "base/buffer.h"
#include "base/strings.h"

enum { SHA256_HEX_SIZE = 65 }; /* This counts the NUL. */

void sha256_hex(struct bytes data, char hex[SHA256_HEX_SIZE]);

/* A digest of several parts. Each is added with its length, so parts cannot run into each other. */
struct fingerprint {
    struct sha256_ctx state;
};
void fingerprint_begin(struct fingerprint *fingerprint);
void fingerprint_add(struct fingerprint *fingerprint, struct bytes part);
void fingerprint_add_strings(struct fingerprint *fingerprint, const struct strings *list);
void fingerprint_end(struct fingerprint *fingerprint, char hex[SHA256_HEX_SIZE]);

void base64_add(struct buffer *out, struct bytes data);
/* Appends the decoded bytes, skipping white space. If the text is not base64, it adds nothing and
 * returns false. */
bool base64_parse(struct buffer *out, struct bytes text);

/* Writes `digits` unpredictable hex digits and a NUL. */
void random_hex(char *out, size_t digits);
/* Compares in a time that does not depend on where the two differ. */
bool secrets_equal(const char *left, const char *right);
