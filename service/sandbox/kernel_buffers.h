/* Measures the memory that the kernel holds for a sandbox's pipes, sockets and other descriptors.
 * It appears in no process's own figures, so without a cgroup it must be counted separately. */
#pragma once

#include "sandbox/procfs.h"

/* Counts pipes, descriptors that are in flight on a Unix socket, and epoll's watch lists. */
int64_t descriptor_bytes(int root_fd, const struct process_table *table);

/* Counts every socket of the sandbox's network namespace, whoever holds it. */
int socket_count(int root_fd);
/* `diag_fd` is a sock_diag socket in that namespace, which only one thread may use at a time. This
 * returns 0 without asking if all but init's `own_sockets` cannot hold `negligible` bytes. */
int64_t socket_bytes(int root_fd, int diag_fd, int own_sockets, int64_t negligible);
