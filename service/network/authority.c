#include "network/authority.h"

#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include "base/alloc.h"
#include "base/cleanup.h"

/* An authority lasts as long as the service does, and a host's certificate for one connection. */
enum { AUTHORITY_DAYS = 3650, HOST_DAYS = 30 };

struct extension {
    int id;
    const char *value;
};

struct subject {
    const char *organization;
    EVP_PKEY *key;
    int days;
    const struct extension *extensions; /* The list ends with a row that has no value. */
};

static bool describe(X509 *certificate, const struct subject *subject, X509 *issuer)
{
    uint64_t serial = 0;
    /* It is valid from yesterday, in case the clock is set back. */
    return RAND_bytes((unsigned char *)&serial, sizeof serial) == 1 &&
           X509_set_version(certificate, X509_VERSION_3) &&
           ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
           X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, NULL) &&
           X509_time_adj_ex(X509_getm_notAfter(certificate), subject->days, 0, NULL) &&
           X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "O", MBSTRING_ASC,
                                      (const unsigned char *)subject->organization, -1, -1, 0) &&
           X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) &&
           X509_set_pubkey(certificate, subject->key);
}

/* Without an authority, the certificate signs itself. */
static X509 *certify(const struct subject *subject, const struct authority_keys *authority)
{
    X509 *certificate = X509_new(), *issuer = authority ? authority->certificate : certificate;
    bool ok = certificate && describe(certificate, subject, issuer);
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    for (const struct extension *each = subject->extensions; ok && each->value; each++) {
        X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, each->id, each->value);
        ok = extension && X509_add_ext(certificate, extension, -1);
        X509_EXTENSION_free(extension);
    }
    if (ok && X509_sign(certificate, authority ? authority->key : subject->key, EVP_sha256()))
        return certificate;
    X509_free(certificate);
    return NULL;
}

static void move_text(BIO *from, struct buffer *to)
{
    char *text = NULL;
    long size = BIO_get_mem_data(from, &text);
    buffer_add(to, text, (size_t)size);
    (void)BIO_reset(from);
}

int authority_create(struct buffer *certificate, struct buffer *key, struct error *err)
{
    /* Strict clients, such as Python from 3.13 on, require each of these and of a host's. */
    static const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign,cRLSign"},
        {NID_subject_key_identifier, "hash"},
        {0},
    };
    struct subject subject = {"Cordon sandbox authority", EVP_EC_gen("P-256"), AUTHORITY_DAYS,
                              extensions};
    X509 *made = subject.key ? certify(&subject, NULL) : NULL;
    BIO *pem = BIO_new(BIO_s_mem());
    bool ok = made && pem && PEM_write_bio_X509(pem, made);
    if (ok)
        move_text(pem, certificate);
    ok = ok && PEM_write_bio_PrivateKey(pem, subject.key, NULL, NULL, 0, NULL, NULL);
    if (ok)
        move_text(pem, key);
    BIO_free(pem);
    X509_free(made);
    EVP_PKEY_free(subject.key);
    return ok ? 0 : fail(err, EIO, "cannot make the sandboxes' certificate authority");
}

bool authority_load(const char *certificate, const char *key, struct authority_keys *ret)
{
    BIO *certificate_pem = BIO_new_mem_buf(certificate, -1), *key_pem = BIO_new_mem_buf(key, -1);
    ret->certificate = PEM_read_bio_X509(certificate_pem, NULL, NULL, NULL);
    ret->key = PEM_read_bio_PrivateKey(key_pem, NULL, NULL, NULL);
    BIO_free(certificate_pem);
    BIO_free(key_pem);
    return ret->certificate && ret->key;
}

X509 *authority_issue(const struct authority_keys *authority, const char *host, EVP_PKEY *host_key)
{
    auto_free char *name = xformat("DNS:%s", host);
    const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_subject_key_identifier, "hash"},
        {NID_authority_key_identifier, "keyid:always"},
        {NID_subject_alt_name, name},
        {0},
    };
    return certify(&(struct subject){"Cordon gateway", host_key, HOST_DAYS, extensions}, authority);
}
