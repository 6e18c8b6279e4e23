/* This is as much of DNS as a resolver needs that answers "no such name" to everything. */
#pragma once

#include <stddef.h>

enum { DNS_NAME_SIZE = 256, DNS_TYPE_A = 1, DNS_TYPE_PTR = 12, DNS_TYPE_AAAA = 28 };

struct dns_question {
    char name[DNS_NAME_SIZE];
    unsigned type;
};

/* Turns a query into that answer, in place. Returns the answer's size, or 0 if it is no
 * query. */
size_t dns_refuse(unsigned char *packet, size_t size, struct dns_question *ret);
