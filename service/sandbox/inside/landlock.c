/* A second line behind the read-only mounts: only the writable places can be changed. */
#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "sandbox/inside/inside.h"
#include "sandbox/layout.h"

/* Later than some distributions' headers. */
#define ACCESS_UP_TO_REFER ((1ULL << 14) - 1) /* version 2 */
#define ACCESS_TRUNCATE (1ULL << 14)          /* version 3 */
#define SCOPE_SOCKETS_AND_SIGNALS 3ULL        /* version 6 */

#define ACCESS_READ \
    (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)

struct ruleset_attributes {
    uint64_t handled_files, handled_network, scoped;
};

static int allow(int ruleset, const char *path, uint64_t access)
{
    auto_close int place = open(path, O_PATH | O_CLOEXEC);
    struct landlock_path_beneath_attr rule = {.allowed_access = access, .parent_fd = place};
    if (place < 0)
        return -1;
    return (int)syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

int landlock_confine(struct init *init)
{
    int abi = init->order.landlock_abi;
    if (!abi)
        return 0;
    uint64_t truncate = abi >= 3 ? ACCESS_TRUNCATE : 0;
    struct ruleset_attributes attributes = {
        .handled_files = ACCESS_UP_TO_REFER | truncate,
        .scoped = abi >= 6 ? SCOPE_SOCKETS_AND_SIGNALS : 0,
    };
    auto_close int ruleset =
        (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0);
    if (ruleset < 0 || allow(ruleset, "/", ACCESS_READ) < 0 ||
        allow(ruleset, "/dev", LANDLOCK_ACCESS_FS_WRITE_FILE | truncate) < 0)
        return -1;

    /* Files can be made there only with O_TMPFILE, so none outlasts its last user. */
    if (!init->cgroups.count &&
        allow(ruleset, SHARED_MAPPINGS, LANDLOCK_ACCESS_FS_WRITE_FILE | truncate) < 0)
        return -1;

    uint64_t write = attributes.handled_files &
                     ~(uint64_t)(LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK);
    for (int i = 0; i < WRITABLE_PLACE_COUNT; i++)
        if (allow(ruleset, writable_places[i], write) < 0)
            return -1;
    if (*init->order.writable_mount && allow(ruleset, init->order.writable_mount, write) < 0)
        return -1;
    return (int)syscall(SYS_landlock_restrict_self, ruleset, 0);
}
