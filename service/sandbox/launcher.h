/* The launcher is a fresh, single-threaded copy of the binary, which holds no secret. It makes
 * one template's namespaces and root. Then it only waits, to kill the template when the server lets
 * go of it or dies. */
#pragma once

#define LAUNCHER_COMMAND "launcher"

int launcher_main(void);
