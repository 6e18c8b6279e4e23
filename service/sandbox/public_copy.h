/* A host's settings are copied into a template's root. A mount would add to the cost of every
 * sandbox, and would show what only the service's user or groups may read. */
#pragma once

/* Copies an open file or directory to `name`, leaving out all that not every user of the host may
 * read. Links stay links, and what is there already stays as it is. Returns -1 and sets errno. */
int copy_public(int source, int dir_fd, const char *name);
