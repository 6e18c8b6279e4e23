/* What the service and the gateway share. They talk over SOCK_SEQPACKET pairs:
 *
 *   socket    to the gateway                          to the service
 *   control   ATTACH, FILE                            READY or FAILED, as a struct message
 *   link      RESOLVER, LISTENER, SECRETS, RECHECK,   struct refusal
 *             SETTLE
 *
 * The gateway exits when the control socket closes, and drops a sandbox when its link does. It
 * reads hostile bytes, so the service trusts nothing that comes from it. */
#pragma once

#include <stdatomic.h>

#include "base/wire.h"
#include "network/gateway.h"
#include "network/indexes.h"

enum { GATEWAY_CONTROL_FD = 3, GATEWAY_SETTINGS_FD = 4, GATEWAY_COUNTS_FD = 5 };

/* The gateway has copies of these files of /etc, since a mount would go on showing the old file
 * after one was replaced. */
static const char *const resolver_files[] = {"/etc/resolv.conf", "/etc/hosts", "/etc/gai.conf"};

enum order_type {
    ORDER_ATTACH,   /* It comes with the descriptors of enum attach_fd. */
    ORDER_FILE,     /* It comes with the file whose index in resolver_files is `number`. */
    ORDER_RESOLVER, /* It comes with the socket. */
    ORDER_LISTENER, /* It comes with the socket for port `number`. */
    ORDER_SECRETS,  /* It comes with a file that holds the new list. */
    ORDER_RECHECK,  /* The ledger says that the key was revoked. */
    ORDER_SETTLE,   /* It comes with a socket, to be closed once nothing waits to be delivered. */
};

enum attach_fd { ATTACH_LINK, ATTACH_LEDGER, ATTACH_POLICY, ATTACH_FD_COUNT };

struct order {
    int32_t type, number;
};

/* What the gateway is started with. */
struct gateway_settings {
    int64_t uid, gid, own_port;
    struct strings allowed_addresses, resolves;
    const char *proxy, *no_proxy; /* They may be empty. */
    /* These are PEM. */
    const char *trust_store, *authority, *authority_key;

    /* These are the mirror's. The texts may be empty. */
    struct indexes indexes;
    const char *http_proxy, *cache_directory;
    int64_t cache_bytes;
};

enum mirror_result {
    MIRROR_PAGE,
    MIRROR_CACHED,
    MIRROR_DOWNLOADED,
    MIRROR_MISSING,
    MIRROR_REFUSED,
    MIRROR_FAILED,
    MIRROR_RESULT_COUNT
};

/* The gateway writes this, in the file GATEWAY_COUNTS_FD, and the service shows it as metrics. */
struct mirror_counts {
    _Atomic int64_t requests[MIRROR_RESULT_COUNT], cache_bytes;
};

void gateway_settings_encode(const struct gateway_settings *settings, struct buffer *out);
/* The texts are borrowed from `encoded`. */
bool gateway_settings_decode(struct bytes encoded, struct gateway_settings *ret);

enum { MAX_DESTINATIONS = 1000, MAX_SECRETS_IN_USE = 32, FIRST_NAME_OFFSET = 2 };

struct ledger_destination {
    uint16_t name, port;
    _Atomic int64_t count, bytes_sent, bytes_received;
};

/* A link's state, in memory that both processes map. So the service reads it without asking, and it
 * outlives a gateway that dies. The two tables only grow, and a row is filled before it is counted.
 */
struct ledger {
    _Atomic int64_t bytes_left;
    /* The service writes these two, which take effect before the gateway has read any order. */
    _Atomic bool is_revoked;
    _Atomic int64_t secret_versions[MAX_SECRETS_IN_USE];

    _Atomic uint32_t name_count, destination_count;
    struct ledger_destination destinations[MAX_DESTINATIONS];
    char names[GATEWAY_MAX_NAMES][HOST_NAME_SIZE];
};

/* Returns NULL and sets errno on failure. */
struct ledger *ledger_map(int fd);
void ledger_unmap(struct ledger *ledger);
struct in_addr ledger_address_of(uint32_t name);
/* Returns the number of the name that has this address, or -1. */
int ledger_name_at(const struct ledger *ledger, struct in_addr address);
void ledger_copy_name(const struct ledger *ledger, uint32_t name, char ret[HOST_NAME_SIZE]);

struct secret {
    char *name, *placeholder;
    char *value; /* It is empty once the secret has been deleted. */
    struct strings hosts, headers;
    int64_t version; /* This counts its changes since the link was made. */
};

struct secret secret_copy(const struct secret *secret);
void secret_clear(struct secret *secret);

struct secret_list {
    char owner[OWNER_SIZE];
    size_t count;
    struct secret of[MAX_SECRETS_IN_USE];
};

void secret_list_encode(const struct secret_list *secrets, struct buffer *out);
struct secret_list *secret_list_decode(struct wire_reader *reader);
void secret_list_free(struct secret_list *secrets);
