/* The service's handle on the gateway, which is the confined process that carries sandboxes'
 * connections. A sandbox is attached through a link. Only gateway_settle() waits for the gateway
 * to answer. If the gateway dies it is restarted, and every link is attached again with its
 * addresses and counts; only the connections that were open are lost. */
#pragma once

#include <netinet/in.h>
#include <stdint.h>

#include "base/error.h"
#include "keys/caller.h"
#include "network/hosts.h"

/* Checks --allow-address and --resolve, and starts the gateway if a flag lets sandboxes out. Call
 * it after the service has its port, and before any sandbox's root is described. */
int gateway_start(int own_port, struct error *err);
void gateway_stop(void);
bool gateway_is_enabled(void);
/* Returns the flags' rules for the service's own calls out, whether or not there is a gateway. */
const struct dialer *gateway_dialer(void);

/* The PEM certificate of the authority that signs for secrets' hosts. Sandboxes must trust it, and
 * nothing else should. It is new at each start of the service, and empty without a gateway. */
struct bytes gateway_authority(void);

/* Each name that a sandbox looks up gets an address of its own from SANDBOX_HOSTS_RANGE. */
enum { GATEWAY_MAX_NAMES = 1000, GATEWAY_MAX_PORTS = 64 };

/* What one sandbox may reach. It has been checked against the ceilings. */
struct gateway_policy {
    const struct caller *caller;   /* The link carries nothing once this key is revoked. */
    const struct strings *allow;   /* Canonical patterns, including the hosts of the secrets. */
    const struct strings *secrets; /* The names of its owner's secrets that it may use. */
    bool packages;                 /* It may use the package mirror. */
    int64_t max_bytes;             /* This bounds both directions together. */
};

struct gateway_link;

int gateway_attach(const struct gateway_policy *policy, struct gateway_link **ret,
                   struct error *err);

/* Gives the gateway a socket that was made inside the sandbox's network namespace. These take
 * ownership of `fd`, even when they fail. The program may start as soon as they return.
 *
 * The resolver is a bound UDP socket, which nothing else may read from then on. A listener is a
 * listening IPv4 TCP socket. A connection to it goes to `port`, whatever port it is itself bound
 * to, of the name that has the connection's local address. */
int gateway_add_resolver(struct gateway_link *link, int fd, struct error *err);
int gateway_add_listener(struct gateway_link *link, int fd, int port, struct error *err);

/* Returns false if no name has this address. */
bool gateway_name_of(struct gateway_link *link, struct in_addr address, char ret[HOST_NAME_SIZE]);

/* Starts another call of a session. The sandbox may move this many more bytes, in place of what it
 * had left, for as long as this caller's key is in force. */
void gateway_renew(struct gateway_link *link, const struct caller *caller, int64_t max_bytes);

/* Waits, for a second at most, until what the sandbox has sent so far is delivered or refused. A
 * program may well send its last bytes and exit without waiting for an answer. */
void gateway_settle(struct gateway_link *link);

/* Brings a change to this owner's stored secrets to every link that uses them. */
void gateway_reload_secrets(const char *owner);

/* Ends the sandbox's connections and frees the link. It accepts NULL. */
void gateway_detach(struct gateway_link *link);

enum refusal_reason {
    REFUSAL_NAME,        /* The name is not allowed. `port` is 0, since this was a look-up. */
    REFUSAL_PORT,        /* The name is allowed, but not on this port. */
    REFUSAL_UDP,         /* The name is allowed, but only TCP is carried. */
    REFUSAL_BARE,        /* No name has the address, which is in `host`. */
    REFUSAL_ADDRESS,     /* The name leads to an address that needs --allow-address. */
    REFUSAL_OWN_PORT,    /* The name leads to the service itself. */
    REFUSAL_OTHER_HOST,  /* The TLS server name or the Host header, in `detail`, is another. */
    REFUSAL_PROTOCOL,    /* What was sent could not be checked; `detail` says why. */
    REFUSAL_UNREACHABLE, /* The host is allowed, but could not be reached; `detail` says why. */
    REFUSAL_CERTIFICATE, /* A secret's host did not prove who it is; `detail` says why. */
    REFUSAL_SECRET,      /* The secret in `detail` was deleted or replaced. */
    REFUSAL_REVOKED,     /* The key was revoked. */
    REFUSAL_BYTES,       /* The allowance is spent. */
    REFUSAL_CONNECTIONS, /* Too many connections are open, or too many names were used. */
    REFUSAL_MIRROR,      /* The package mirror did not serve a request; `detail` says why. */
    REFUSAL_REASON_COUNT
};

/* The texts are terminated. They come from the program or from a host, and are not checked. */
struct refusal {
    int32_t reason, port;
    char host[HOST_NAME_SIZE], detail[256];
};

/* This is readable while there is a refusal to read. It stays the same for the life of the link,
 * and never hangs up. A refusal is there before the program can see its effect. */
int gateway_refusal_fd(const struct gateway_link *link);
/* Returns false if there is none. */
bool gateway_next_refusal(struct gateway_link *link, struct refusal *ret);

/* What went to one host and port. A connection counts once the host has accepted it. */
struct destination {
    char host[HOST_NAME_SIZE];
    int port;
    int64_t count, bytes_sent, bytes_received;
};

/* Returns the destinations that were used since the last call, in order of first use, as an array
 * to free(). It is NULL if there are none. */
struct destination *gateway_take_destinations(struct gateway_link *link, size_t *ret_count);
