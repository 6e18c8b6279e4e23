/* This is the server's handle on a template: a process in a finished root that forks sandboxes
 * and never runs a user's code. Its sandboxes live inside its PID namespace, so each holds a
 * reference. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/limits.h"
#include "sandbox/protocol.h"
#include "sandbox/rootfs_spec.h"

struct template;

/* Waits until it is ready, or until `abort_fd` (-1 for none) is readable. */
int template_start(const struct rootfs_spec *rootfs, int abort_fd, struct template **ret,
                   struct error *err);
struct template *template_retain(struct template *template);
/* Releasing the last reference kills it, and waits. It accepts NULL. */
void template_release(struct template *template);

bool template_is_alive(const struct template *template);
/* This descriptor polls as POLLRDHUP once it has died. */
int template_death_fd(const struct template *template);
/* Returns the text that it sent when it became ready. */
const char *template_greeting(const struct template *template);
bool template_shares_network(const struct template *template);

/* Asks `*keeper` for a sandbox, which answers on the control socket among `fds`. If `*keeper` is
 * -1, a new one is made, and `*keeper` becomes its socket unless it is for this sandbox alone. */
int template_spawn(struct template *template, int *keeper, enum sandbox_use use,
                   const struct limits *limits, const struct fds *fds, struct error *err);
/* Asks for an uplink for the sandbox of this resolver socket. The rest is said on `socket`. */
int template_spawn_uplink(struct template *template, int socket, int resolver, struct error *err);

/* These return who a sandbox's user is on the host, which is never root. */
uid_t sandbox_host_uid(void);
gid_t sandbox_host_gid(void);
/* Whether that user lacks the right to read a file, or to list a directory, that the service has.
 */
bool is_unreadable_in_sandbox(const char *path);
