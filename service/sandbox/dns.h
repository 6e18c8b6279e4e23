/* This is as much of DNS as a resolver needs that answers with "no such name" or one address. */
#pragma once

#include <netinet/in.h>
#include <stddef.h>

enum { DNS_PACKET_SIZE = 512, DNS_NAME_SIZE = 256 };
enum { DNS_TYPE_A = 1, DNS_TYPE_PTR = 12, DNS_TYPE_AAAA = 28 };

struct dns_question {
    char name[DNS_NAME_SIZE];
    unsigned type;
};

/* Turns a query into "no such name", in place. Returns the answer's size, or 0 if it is no
 * query. */
size_t dns_refuse(unsigned char *packet, size_t size, struct dns_question *ret);
/* Turns what dns_refuse() made into an answer with this address, or with no record if that is NULL.
 * The packet must have room for DNS_PACKET_SIZE bytes. Returns the new size. */
size_t dns_accept(unsigned char *packet, size_t size, const struct in_addr *address);
