/* The certificate authorities that programs must trust beyond the system's own: the gateway's,
 * which signs for the hosts of secrets, and any others that the operator names with SSL_CERT_FILE.
 */
#pragma once

#include "base/error.h"
#include "sandbox/rootfs_spec.h"

/* Call it after gateway_start(), and before any root is described. */
int trust_load(struct error *err);
void trust_free(void);

/* Adds the files that the variables below name, if the service allows any host. */
void trust_describe(struct rootfs_spec *rootfs);
/* Whether SSL_CERT_FILE has an authority that the system's bundle lacks. */
bool trust_has_operators_authorities(void);
/* Adds the variables that point TLS libraries to those files, except any that is set already. They
 * slow the start of Node, so a program gets them only if it needs them. */
void trust_add_variables(struct strings *env);
