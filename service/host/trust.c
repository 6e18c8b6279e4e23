#include "host/trust.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/config.h"
#include "base/io.h"
#include "host/system_root.h"
#include "network/gateway.h"

#define ALL_AUTHORITIES RUNTIME_DIRECTORY "/ca-certificates.crt"
#define EXTRA_AUTHORITIES RUNTIME_DIRECTORY "/extra-ca-certificates.crt"
#define WGET_SETTINGS RUNTIME_DIRECTORY "/wgetrc"

enum { MAX_BUNDLE_BYTES = 8 * MIB };

/* Debian and Arch keep the system's bundle in the first place, and Fedora in the second. */
static const char *const system_bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                             "/etc/pki/tls/certs/ca-bundle.crt"};

static const char *const variables[][2] = {
    {"SSL_CERT_FILE", ALL_AUTHORITIES}, /* OpenSSL, and so Python and Ruby; Go; rustls */
    {"AWS_CA_BUNDLE", ALL_AUTHORITIES},         {"CARGO_HTTP_CAINFO", ALL_AUTHORITIES},
    {"CURL_CA_BUNDLE", ALL_AUTHORITIES},        {"GIT_SSL_CAINFO", ALL_AUTHORITIES},
    {"HTTPLIB2_CA_CERTS", ALL_AUTHORITIES},     {"REQUESTS_CA_BUNDLE", ALL_AUTHORITIES},
    {"NODE_EXTRA_CA_CERTS", EXTRA_AUTHORITIES}, {"SYSTEM_WGETRC", WGET_SETTINGS},
};

static struct buffer all, extra;
static bool has_operators;

/* Only certificates are copied, since such a file may hold a private key too. */
static void add_new_certificates(const char *pem)
{
    static const char end_line[] = "-----END CERTIFICATE-----";
    for (const char *end = NULL;
         (pem = strstr(pem, "-----BEGIN CERTIFICATE-----")) && (end = strstr(pem, end_line));
         pem = end) {
        size_t size = (size_t)(end - pem) + strlen(end_line);
        if (!memmem(buffer_bytes(&all).data, all.size, pem, size))
            buffer_format(&extra, "%.*s\n", (int)size, pem);
    }
}

int trust_load(struct error *err)
{
    if (!config.allow_hosts.count)
        return 0;
    for (size_t i = 0; !all.size && i < COUNT_OF(system_bundles); i++)
        (void)read_file_at(AT_FDCWD, system_bundles[i], MAX_BUNDLE_BYTES, &all);

    const char *path = getenv("SSL_CERT_FILE");
    auto_buffer struct buffer operators = {0};
    int r = path && *path ? read_file_at(AT_FDCWD, path, MAX_BUNDLE_BYTES, &operators) : 0;
    if (r < 0)
        return fail(err, -r, "cannot read SSL_CERT_FILE, %s: %m", path);
    add_new_certificates(buffer_bytes(&operators).data);
    has_operators = extra.size > 0;

    struct bytes gateways = gateway_authority();
    buffer_add(&extra, gateways.data, gateways.size);
    buffer_format(&all, "\n%s", buffer_bytes(&extra).data);
    return 0;
}

void trust_free(void)
{
    buffer_free(&all);
    buffer_free(&extra);
}

void trust_describe(struct rootfs_spec *rootfs)
{
    if (!all.size)
        return;
    rootfs_spec_add(rootfs, ENTRY_FILE, ALL_AUTHORITIES, buffer_bytes(&all));
    rootfs_spec_add(rootfs, ENTRY_FILE, EXTRA_AUTHORITIES, buffer_bytes(&extra));
    rootfs_spec_add(rootfs, ENTRY_FILE, WGET_SETTINGS,
                    bytes_of("ca_certificate = " ALL_AUTHORITIES "\n"));
}

bool trust_has_operators_authorities(void)
{
    return has_operators;
}

void trust_add_variables(struct strings *env)
{
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if (!variables_get(env, variables[i][0]))
            variables_set(env, variables[i][0], variables[i][1]);
}
