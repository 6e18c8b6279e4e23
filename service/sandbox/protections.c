#include "sandbox/protections.h"

#include <linux/landlock.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

int landlock_abi(void)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    /* Version 1 refuses every rename between directories, which ordinary programs need. */
    return abi >= 2 ? (int)abi : 0;
}
