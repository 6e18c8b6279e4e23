/* The gateway's use of OpenSSL: reading a ClientHello, being a host's stand-in, and trusting hosts.
 */
#pragma once

#include <curl/curl.h>
#include <openssl/ssl.h>

#include "network/protocol.h"

/* Call it before the process is confined, since OpenSSL reads its configuration. */
int tls_start(const struct gateway_settings *settings, struct error *err);

enum hello_state { HELLO_INCOMPLETE, HELLO_MALFORMED, HELLO_READ };

/* A zeroed one is ready for use. It must not be moved. */
struct hello {
    SSL *session;
    enum hello_state state;
    bool has_name;
    struct buffer name;
};

/* Takes the next of the client's bytes. */
void hello_add(struct hello *hello, struct bytes data);
void hello_free(struct hello *hello);
#define auto_hello __attribute__((cleanup(hello_free)))

/* Returns a server's session with a certificate for this name, or NULL. */
SSL *tls_stand_in_for(const char *host);

/* Has a curl handle verify hosts against the service's trust store, or against another that is
 * given as CURLOPT_SSL_CTX_DATA. */
bool tls_lend_trust_store(CURL *easy);
/* Returns NULL if the text is not valid PEM. */
X509_STORE *tls_load_trust_store(const char *pem);
