/* The launcher: a fresh, single-threaded copy of the binary that holds no secret. It makes one
 * template's namespaces and root, and then only waits, to kill the template when the server lets go
 * of it or dies. */
#pragma once

#define LAUNCHER_COMMAND "launcher"

int launcher_main(void);
