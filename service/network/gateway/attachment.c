#include "network/gateway/attachment.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "sandbox/dns.h"
#include "sandbox/layout.h"
#include "sandbox/protocol.h"

struct attachment *attachment_new(int link, struct ledger *ledger, struct bytes policy)
{
    struct attachment *attachment = NEW(struct attachment);
    attachment->references = 1;
    attachment->link = link;
    attachment->ledger = ledger;
    attachment->settling = -1;
    (void)pthread_mutex_init(&attachment->lock, NULL);
    struct wire_reader reader = {policy};
    wire_read_strings(&reader, &attachment->allow);
    attachment->packages = wire_read_integer(&reader);
    attachment->secrets = secret_list_decode(&reader);
    return attachment;
}

void attachment_release(struct attachment *attachment)
{
    if (--attachment->references)
        return;
    close_fd(&attachment->link);
    close_fd(&(int){attachment->settling});
    ledger_unmap(attachment->ledger);
    strings_free(&attachment->allow);
    secret_list_free(attachment->secrets);
    (void)pthread_mutex_destroy(&attachment->lock);
    free(attachment);
}

bool attachment_allows(const struct attachment *attachment, const char *host, int port)
{
    if (is_mirror_name(host))
        return attachment->packages && (port == ANY_PORT || port == HTTP_PORT);
    return host_patterns_allow(&attachment->allow, host, port);
}

void attachment_refuse(const struct attachment *attachment, enum refusal_reason reason,
                       const char *host, int port, const char *detail)
{
    struct refusal refusal;
    memset(&refusal, 0, sizeof refusal);
    refusal.reason = reason;
    refusal.port = port;
    (void)snprintf(refusal.host, sizeof refusal.host, "%s", host);
    (void)snprintf(refusal.detail, sizeof refusal.detail, "%s", detail);
    (void)packet_send(attachment->link, &refusal, sizeof refusal, NULL, MSG_DONTWAIT);
}

/* Returns the name's number in the ledger, or -1 if there is no room for another. */
static int find_or_add_name(struct ledger *ledger, const char *name)
{
    uint32_t count = ledger->name_count;
    for (uint32_t i = 0; i < count; i++)
        if (!strcmp(ledger->names[i], name))
            return (int)i;
    if (count == GATEWAY_MAX_NAMES)
        return -1;
    (void)snprintf(ledger->names[count], HOST_NAME_SIZE, "%s", name);
    ledger->name_count = count + 1;
    return (int)count;
}

static void refuse_name(struct attachment *attachment, const char *name, unsigned type)
{
    /* One look-up asks for both kinds of address, and a reverse one is no attempt to connect. */
    bool repeats = type == DNS_TYPE_AAAA && !strcmp(name, attachment->last_refused_name);
    if (!repeats && type != DNS_TYPE_PTR)
        attachment_refuse(attachment, REFUSAL_NAME, name, 0, "");
    if (type == DNS_TYPE_A)
        (void)snprintf(attachment->last_refused_name, HOST_NAME_SIZE, "%s", name);
}

/* No query leaves the host. The real addresses are looked up only when the program connects. */
size_t attachment_answer_query(struct attachment *attachment, unsigned char *packet, size_t size)
{
    struct dns_question question;
    size = dns_refuse(packet, size, &question);
    if (!size)
        return 0;
    char name[HOST_NAME_SIZE];
    bool is_name = host_name_parse(bytes_of(question.name), name);
    if (!is_name || !attachment_allows(attachment, name, ANY_PORT)) {
        refuse_name(attachment, is_name ? name : question.name, question.type);
        return size;
    }
    if (question.type != DNS_TYPE_A)
        return dns_accept(packet, size, NULL);
    int number = find_or_add_name(attachment->ledger, name);
    if (number < 0) {
        auto_free char *detail = xformat("a sandbox may use %d names", GATEWAY_MAX_NAMES);
        attachment_refuse(attachment, REFUSAL_CONNECTIONS, name, 0, detail);
        return size;
    }
    struct in_addr address = ledger_address_of((uint32_t)number);
    return dns_accept(packet, size, &address);
}

struct ledger_destination *attachment_destination(struct attachment *attachment, int name, int port)
{
    LOCK(&attachment->lock);
    struct ledger *ledger = attachment->ledger;
    uint32_t count = ledger->destination_count;
    for (uint32_t i = 0; i < count; i++)
        if (ledger->destinations[i].name == name && ledger->destinations[i].port == port)
            return &ledger->destinations[i];
    if (count == MAX_DESTINATIONS)
        return NULL;
    ledger->destinations[count].name = (uint16_t)name;
    ledger->destinations[count].port = (uint16_t)port;
    ledger->destination_count = count + 1;
    return &ledger->destinations[count];
}
