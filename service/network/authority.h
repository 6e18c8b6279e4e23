/* The certificate authority that sandboxes trust. Its key exists only in memory. */
#pragma once

#include <openssl/x509.h>

#include "base/buffer.h"
#include "base/error.h"

/* Makes a new one, and appends its two parts as PEM. */
int authority_create(struct buffer *certificate, struct buffer *key, struct error *err);

struct authority_keys {
    X509 *certificate;
    EVP_PKEY *key;
};

bool authority_load(const char *certificate, const char *key, struct authority_keys *ret);
/* Returns a server's certificate for a canonical name, or NULL. */
X509 *authority_issue(const struct authority_keys *authority, const char *host, EVP_PKEY *host_key);
