/* A sandbox's root is one private tmpfs, because a rename fails between two mounts even of one file
 * system. The template's system folders are bound into it, and stay read-only.
 *
 * The template's own root remains in the mount namespace as the outer root. No process inside can
 * reach it after chroot(). The server holds it, since a program can change the permissions of its
 * own root, and must not be able to hide /proc from the server in that way.
 *
 * Until root_enter(), an absolute path is in the outer root, and a relative one in the new. */
#include <limits.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "sandbox/cpus.h"
#include "sandbox/inside/inside.h"
#include "sandbox/layout.h"
#include "sandbox/mounts.h"

/* The template lists these once, parents first, so that no sandbox has to read a directory. */
static struct entry {
    char *path;
    char *link_target; /* It is NULL for a directory. */
    bool is_bound;
} * entries;
static size_t entry_count;

static int survey_directory(const char *directory);

static int survey_entry(const char *path)
{
    char target[PATH_MAX] = "";
    struct stat status;
    if (lstat(path, &status) < 0 ||
        (S_ISLNK(status.st_mode) && readlink(path, target, sizeof target - 1) < 0))
        return -1;
    if (!S_ISDIR(status.st_mode) && !*target)
        return 0;
    bool is_bound = !*target && !is_in_private_tree(path);
    entries = xrealloc(entries, entry_count + 1, sizeof *entries);
    entries[entry_count++] =
        (struct entry){xstrdup(path), *target ? xstrdup(target) : NULL, is_bound};
    /* What the template has written in its home is its own, but for the place for installs. */
    if (!strcmp(path, SANDBOX_HOME))
        return access(SANDBOX_LAYER "/lib", F_OK) < 0 ? 0 : survey_entry(SANDBOX_LAYER);
    return is_bound || *target ? 0 : survey_directory(path);
}

static int survey_directory(const char *directory)
{
    auto_directory DIR *members = directory_open_at(AT_FDCWD, *directory ? directory : "/");
    if (!members)
        return -1;
    for (const char *name; (name = directory_next(members));) {
        auto_free char *path = xformat("%s/%s", directory, name);
        if (survey_entry(path) < 0)
            return -1;
    }
    return 0;
}

int root_survey(void)
{
    return survey_directory("");
}

/* The server keeps the tmpfs's context, through which it can change the size later. */
static int mount_disk(struct init *init)
{
    int context = init->handles.of[READY_DISK] =
        MOUNTING_CALL(fsopen, "tmpfs", FSOPEN_CLOEXEC, 0, 0, 0);
    if (context < 0 || tmpfs_configure(context, init->request->disk_bytes, FSCONFIG_CMD_CREATE) < 0)
        return -1;
    /* A snapshot learns from a file's time of access that it may have been written in memory. */
    unsigned times = init->request->use == USE_SESSION ? MOUNT_ATTR_STRICTATIME : 0;
    auto_close int disk = MOUNTING_CALL(fsmount, context, FSMOUNT_CLOEXEC,
                                        MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | times, 0, 0);
    return disk < 0 || tree_attach(disk, OUTER_DISK) < 0 ? -1 : fchdir(disk);
}

static int create_entries(void)
{
    for (const struct entry *entry = entries; entry < entries + entry_count; entry++)
        if ((entry->link_target ? symlink(entry->link_target, entry->path + 1)
                                : mkdir(entry->path + 1, 0755)) < 0)
            return -1;
    return chmod("tmp", 01777);
}

/* The directory is on the disk, where the mount of /dev then covers it. */
static int mount_shared_memory(void)
{
    const char *source = &SANDBOX_SHM[1];
    if (mkdir(source, 0) < 0 || chmod(source, 01777) < 0)
        return -1;
    return mount_marked(source, SANDBOX_SHM, NULL, MS_BIND, NULL);
}

static int bind_entries(void)
{
    for (const struct entry *entry = entries; entry < entries + entry_count; entry++)
        if (entry->is_bound &&
            mount_marked(entry->path, entry->path + 1, NULL, MS_BIND | MS_REC, NULL) < 0)
            return -1;
    return 0;
}

static int pin(int disk, const char *path)
{
    auto_close int copy = MOUNTING_CALL(
        open_tree, disk, path + 1, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW, 0, 0);
    if (copy < 0)
        return -1;
    return MOUNTING_CALL(move_mount, copy, "", disk, path + 1, MOVE_MOUNT_F_EMPTY_PATH);
}

/* A session may write at the top of its root, but would not survive the loss of /workspace or of
 * the link /lib. The kernel refuses to remove or rename a mount point, whichever mount of the file
 * system has it as one. So these become mount points in a second mount of the disk, in the outer
 * root, and renames in the first still cross no mount. */
static int pin_entries(void)
{
    if (mount_marked(".", "/tmp", NULL, MS_BIND, NULL) < 0)
        return -1;
    auto_close int second = open("/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (const struct entry *entry = entries; entry < entries + entry_count; entry++) {
        bool is_system_link = entry->link_target && !writable_place_of(entry->path);
        if ((is_system_link || is_permanent_directory(entry->path)) && pin(second, entry->path) < 0)
            return -1;
    }
    return 0;
}

int root_mount(struct init *init)
{
    if (mount_disk(init) < 0 || create_entries() < 0 || mount_shared_memory() < 0 ||
        bind_entries() < 0)
        return -1;
    if (init->request->use == USE_SESSION)
        return chmod(".", 0755) < 0 ? -1 : pin_entries();
    /* Landlock forbids writing there. The modes let access() say so too. */
    return chmod(".", 0555) < 0 ? -1 : chmod("home", 0555);
}

int root_show_cpus(struct init *init)
{
    if (init->request->cpus == TEMPLATE_CPUS)
        return 0;
    const char *directory = &CPU_DIRECTORY[1];
    if (mount_marked("cpus", directory, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=755") <
            0 ||
        cpus_describe(directory, init->request->cpus) < 0)
        return -1;
    return tree_restrict(AT_FDCWD, directory, 0, MOUNT_ATTR_RDONLY);
}

/* pivot_root() would visit every thread of the host, and detaching the old root waits for RCU. */
int root_enter(struct init *init)
{
    init->handles.of[READY_ROOT] = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return init->handles.of[READY_ROOT] < 0 ? -1 : MOUNTING_CALL(chroot, ".", 0, 0, 0, 0);
}
