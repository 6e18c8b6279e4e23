/* Reads HOST:PORT, as --listen and the Host header have it, and opens the listening socket. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

#include "base/error.h"

enum { HOST_SIZE = 256, PORT_SIZE = 8 };

struct authority {
    char host[HOST_SIZE]; /* An IPv6 address has no brackets here. */
    char port[PORT_SIZE]; /* It may be empty. */
};

bool authority_parse(const char *text, struct authority *ret);
/* Whether it names loopback, or the host of `listen`, without asking a resolver. */
bool authority_is_local(const char *text, const char *listen);

struct address {
    struct sockaddr_storage socket;
    socklen_t size;
};

int address_resolve(const char *listen, struct address *ret, struct error *err);
bool address_is_loopback(const struct address *address);
/* Returns a listening socket, and puts the port that it got into `address`. */
int address_listen(struct address *address, struct error *err);
/* Gives the host and the port as numbers, without asking a resolver. */
struct authority address_describe(const struct sockaddr *address);
/* Returns "HOST:PORT", with brackets around an IPv6 address, as a string to free(). */
char *address_text(const struct address *address);
