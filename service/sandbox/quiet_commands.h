/* The shim starts these programs of the system's without asking, since the rules could not block
 * them. Such quick commands are the ones that a script starts by the thousand. A unit test holds
 * each list against the rules. */
#pragma once

#include <stddef.h>

/* These change nothing that the rules guard, and pass on neither a file nor their input. */
static const char *const quiet_commands[] = {
    "true",  "false",    "test",      "[",   "sleep",    "date",     "seq",
    "expr",  "basename", "dirname",   "pwd", "id",       "whoami",   "uname",
    "nproc", "which",    "stat",      "du",  "readlink", "realpath", "mkdir",
    "ls",    "md5sum",   "sha256sum", "wc",  "cksum",    "mktemp",   NULL};

/* These are quiet while all their paths are within /workspace or /tmp, and none is hidden. */
static const char *const quiet_on_own_files[] = {"rm", "rmdir", "unlink", "touch", NULL};
