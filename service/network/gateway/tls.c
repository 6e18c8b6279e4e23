#include "network/gateway/tls.h"

#include <openssl/err.h>

#include "base/cleanup.h"
#include "network/authority.h"

static struct authority_keys authority;
static EVP_PKEY *host_key;
static SSL_CTX *hello_reader, *stand_in;
/* All connections share this. If curl loaded it for each, that would take 30 ms and a megabyte. */
static X509_STORE *trust_store;

/* The extension is a list of names, but RFC 6066 allows only one, so anything else is malformed. */
static bool read_name(const unsigned char *extension, size_t size, struct buffer *out)
{
    enum { PREFIX_SIZE = 5 };
    if (size <= PREFIX_SIZE || (size_t)(extension[0] << 8 | extension[1]) != size - 2 ||
        extension[2] != TLSEXT_NAMETYPE_host_name ||
        (size_t)(extension[3] << 8 | extension[4]) != size - PREFIX_SIZE)
        return false;
    buffer_add(out, extension + PREFIX_SIZE, size - PREFIX_SIZE);
    return true;
}

/* It suspends the handshake, which then never goes on. */
static int on_hello(SSL *session, __attribute__((unused)) int *alert,
                    __attribute__((unused)) void *unused)
{
    struct hello *hello = SSL_get_app_data(session);
    const unsigned char *extension = NULL;
    size_t size = 0;
    hello->has_name =
        SSL_client_hello_get0_ext(session, TLSEXT_TYPE_server_name, &extension, &size);
    bool is_valid = !hello->has_name || read_name(extension, size, &hello->name);
    hello->state = is_valid ? HELLO_READ : HELLO_MALFORMED;
    return SSL_CLIENT_HELLO_RETRY;
}

void hello_add(struct hello *hello, struct bytes data)
{
    if (!hello->session && (hello->session = SSL_new(hello_reader))) {
        SSL_set_bio(hello->session, BIO_new(BIO_s_mem()), BIO_new(BIO_s_null()));
        (void)SSL_set_app_data(hello->session, hello);
    }
    ERR_clear_error();
    if (!hello->session ||
        BIO_write(SSL_get_rbio(hello->session), data.data, (int)data.size) != (int)data.size) {
        hello->state = HELLO_MALFORMED;
        return;
    }
    int cause = SSL_get_error(hello->session, SSL_accept(hello->session));
    if (hello->state == HELLO_INCOMPLETE && cause != SSL_ERROR_WANT_READ)
        hello->state = HELLO_MALFORMED;
}

void hello_free(struct hello *hello)
{
    SSL_free(hello->session);
    buffer_free(&hello->name);
}

static int choose_http_1(__attribute__((unused)) SSL *session, const unsigned char **chosen,
                         unsigned char *chosen_size, const unsigned char *offered,
                         unsigned offered_size, __attribute__((unused)) void *unused)
{
    static const unsigned char supported[] = "\x08http/1.1\x08http/1.0";
    int found = SSL_select_next_proto((unsigned char **)chosen, chosen_size, supported,
                                      sizeof supported - 1, offered, offered_size);
    return found == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

SSL *tls_stand_in_for(const char *host)
{
    X509 *certificate = authority_issue(&authority, host, host_key);
    SSL *session = certificate ? SSL_new(stand_in) : NULL;
    if (session && SSL_use_cert_and_key(session, certificate, host_key, NULL, 1) != 1)
        SSL_free(TAKE(session));
    X509_free(certificate);
    return session;
}

static CURLcode set_trust_store(__attribute__((unused)) CURL *easy, void *context, void *other)
{
    SSL_CTX_set1_cert_store(context, other ? other : trust_store);
    return CURLE_OK;
}

bool tls_lend_trust_store(CURL *easy)
{
    (void)curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
    (void)curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    return curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, set_trust_store) == CURLE_OK;
}

X509_STORE *tls_load_trust_store(const char *pem)
{
    BIO *text = BIO_new_mem_buf(pem, -1);
    STACK_OF(X509_INFO) *entries = PEM_X509_INFO_read_bio(text, NULL, NULL, NULL);
    BIO_free(text);
    X509_STORE *store = X509_STORE_new();
    /* As in curl, an intermediate certificate in the store is trusted without its root. */
    bool ok = entries && store && X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    for (int i = 0; ok && i < sk_X509_INFO_num(entries); i++) {
        X509 *certificate = sk_X509_INFO_value(entries, i)->x509;
        ok = !certificate || X509_STORE_add_cert(store, certificate);
    }
    sk_X509_INFO_pop_free(entries, X509_INFO_free);
    if (!ok)
        X509_STORE_free(TAKE(store));
    return store;
}

int tls_start(const struct gateway_settings *settings, struct error *err)
{
    hello_reader = SSL_CTX_new(TLS_server_method());
    stand_in = SSL_CTX_new(TLS_server_method());
    host_key = EVP_EC_gen("P-256");
    if (!hello_reader || !stand_in || !host_key ||
        !authority_load(settings->authority, settings->authority_key, &authority))
        return fail(err, EIO, "cannot set up TLS: %s", ERR_reason_error_string(ERR_get_error()));
    if (!(trust_store = tls_load_trust_store(settings->trust_store)))
        return fail(err, EINVAL, "the trust store (SSL_CERT_FILE, if set) is not valid PEM");
    SSL_CTX_set_client_hello_cb(hello_reader, on_hello, NULL);

    /* Nothing of one sandbox's session is kept for another to resume. */
    (void)SSL_CTX_set_session_cache_mode(stand_in, SSL_SESS_CACHE_OFF);
    (void)SSL_CTX_set_num_tickets(stand_in, 0);
    (void)SSL_CTX_set_options(stand_in, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
    (void)SSL_CTX_set_min_proto_version(stand_in, TLS1_2_VERSION);
    SSL_CTX_set_alpn_select_cb(stand_in, choose_http_1, NULL);
    return 0;
}
