#include "network/protocol.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "sandbox/layout.h"

void gateway_settings_encode(const struct gateway_settings *settings, struct buffer *out)
{
    wire_add_integer(out, settings->uid);
    wire_add_integer(out, settings->gid);
    wire_add_integer(out, settings->own_port);
    wire_add_strings(out, &settings->allowed_addresses);
    wire_add_strings(out, &settings->resolves);
    wire_add_text(out, settings->proxy);
    wire_add_text(out, settings->no_proxy);
    wire_add_text(out, settings->trust_store);
    wire_add_text(out, settings->authority);
    wire_add_text(out, settings->authority_key);
    indexes_encode(&settings->indexes, out);
    wire_add_text(out, settings->http_proxy);
    wire_add_text(out, settings->cache_directory);
    wire_add_integer(out, settings->cache_bytes);
}

bool gateway_settings_decode(struct bytes encoded, struct gateway_settings *ret)
{
    struct wire_reader reader = {encoded};
    *ret = (struct gateway_settings){0};
    ret->uid = wire_read_integer(&reader);
    ret->gid = wire_read_integer(&reader);
    ret->own_port = wire_read_integer(&reader);
    wire_read_strings(&reader, &ret->allowed_addresses);
    wire_read_strings(&reader, &ret->resolves);
    ret->proxy = wire_read_text(&reader);
    ret->no_proxy = wire_read_text(&reader);
    ret->trust_store = wire_read_text(&reader);
    ret->authority = wire_read_text(&reader);
    ret->authority_key = wire_read_text(&reader);
    indexes_decode(&reader, &ret->indexes);
    ret->http_proxy = wire_read_text(&reader);
    ret->cache_directory = wire_read_text(&reader);
    ret->cache_bytes = wire_read_integer(&reader);
    return !reader.broken;
}

struct ledger *ledger_map(int fd)
{
    void *mapped = mmap(NULL, sizeof(struct ledger), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return mapped == MAP_FAILED ? NULL : mapped;
}

void ledger_unmap(struct ledger *ledger)
{
    if (ledger)
        (void)munmap(ledger, sizeof *ledger);
}

struct in_addr ledger_address_of(uint32_t name)
{
    return (struct in_addr){
        htonl(ntohl(inet_addr(SANDBOX_HOSTS_RANGE)) + FIRST_NAME_OFFSET + name)};
}

int ledger_name_at(const struct ledger *ledger, struct in_addr address)
{
    uint32_t name = ntohl(address.s_addr) - ntohl(ledger_address_of(0).s_addr);
    return name < GATEWAY_MAX_NAMES && name < ledger->name_count ? (int)name : -1;
}

void ledger_copy_name(const struct ledger *ledger, uint32_t name, char ret[HOST_NAME_SIZE])
{
    (void)snprintf(ret, HOST_NAME_SIZE, "%.*s", HOST_NAME_SIZE - 1,
                   name < GATEWAY_MAX_NAMES ? ledger->names[name] : "");
}

struct secret secret_copy(const struct secret *secret)
{
    struct secret copy = {xstrdup(secret->name), xstrdup(secret->placeholder),
                          xstrdup(secret->value), .version = secret->version};
    strings_add_all(&copy.hosts, &secret->hosts);
    strings_add_all(&copy.headers, &secret->headers);
    return copy;
}

void secret_clear(struct secret *secret)
{
    if (secret->value)
        explicit_bzero(secret->value, strlen(secret->value));
    free(secret->name);
    free(secret->placeholder);
    free(secret->value);
    strings_free(&secret->hosts);
    strings_free(&secret->headers);
    *secret = (struct secret){0};
}

void secret_list_free(struct secret_list *secrets)
{
    for (size_t i = 0; i < secrets->count; i++)
        secret_clear(&secrets->of[i]);
    free(secrets);
}

void secret_list_encode(const struct secret_list *secrets, struct buffer *out)
{
    wire_add_text(out, secrets->owner);
    wire_add_integer(out, (int64_t)secrets->count);
    for (size_t i = 0; i < secrets->count; i++) {
        const struct secret *secret = &secrets->of[i];
        wire_add_text(out, secret->name);
        wire_add_text(out, secret->placeholder);
        wire_add_text(out, secret->value);
        wire_add_strings(out, &secret->hosts);
        wire_add_strings(out, &secret->headers);
        wire_add_integer(out, secret->version);
    }
}

struct secret_list *secret_list_decode(struct wire_reader *reader)
{
    struct secret_list *secrets = NEW(struct secret_list);
    (void)snprintf(secrets->owner, sizeof secrets->owner, "%s", wire_read_text(reader));
    size_t count = (size_t)wire_read_integer(reader);
    secrets->count = MIN(count, MAX_SECRETS_IN_USE);
    for (size_t i = 0; i < secrets->count; i++) {
        struct secret *secret = &secrets->of[i];
        secret->name = xstrdup(wire_read_text(reader));
        secret->placeholder = xstrdup(wire_read_text(reader));
        secret->value = xstrdup(wire_read_text(reader));
        wire_read_strings(reader, &secret->hosts);
        wire_read_strings(reader, &secret->headers);
        secret->version = wire_read_integer(reader);
    }
    return secrets;
}
