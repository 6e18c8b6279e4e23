#pragma once

#include <sys/types.h>

/* Starts `cordon COMMAND`. posix_spawn() copies no memory, and the new image starts with no
 * variable, so the server's secrets stay behind. `fds` become descriptors 0 and up. */
int spawn_self(const char *command, const int *fds, int count, pid_t *ret);
