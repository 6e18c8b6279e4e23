/* HOST:PORT, as --listen and the Host header have it, and the socket that listens there. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

#include "base/error.h"

enum { HOST_SIZE = 256, PORT_SIZE = 8 };

struct authority {
    char host[HOST_SIZE]; /* without an IPv6 address's brackets */
    char port[PORT_SIZE]; /* or empty */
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
/* As numbers. */
struct authority address_describe(const struct sockaddr *address);
/* "HOST:PORT", with brackets around an IPv6 address: a string to free(). */
char *address_text(const struct address *address);
