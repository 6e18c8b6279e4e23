#include "sandbox/root.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "sandbox/layout.h"
#include "sandbox/mounts.h"
#include "sandbox/protocol.h"

/* Any host directory would do: the mount on it is private, and all sources are open by then. */
#define BUILDING_SITE "/tmp"

static void require(int result, const char *action, const char *path)
{
    int errnum = errno;
    if (result < 0)
        report_and_exit(TEMPLATE_FD, xformat("%s %s", action, path), errnum);
}

static uint64_t bind_attributes(enum entry_kind kind)
{
    switch (kind) {
    case ENTRY_BIND:
        return MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_RDONLY;
    case ENTRY_BIND_WRITABLE:
        return MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
    case ENTRY_DEVICE: /* read-only guards the node, and still lets the device be written */
        return MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY;
    default:
        return 0;
    }
}

int *root_open_sources(const struct blueprint *blueprint)
{
    require(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "make private the mounts of", "/");
    int *trees = xcalloc(blueprint->entry_count, sizeof *trees);
    for (size_t i = 0; i < blueprint->entry_count; i++) {
        const char *source = blueprint->entries[i].source.data;
        uint64_t attributes = bind_attributes(blueprint->entries[i].kind);
        trees[i] = -1;
        if (!attributes)
            continue;
        trees[i] = tree_clone(source);
        require(trees[i], "bind", source);
        require(tree_restrict(trees[i], "", AT_EMPTY_PATH | AT_RECURSIVE, attributes), "restrict",
                source);
    }
    return trees;
}

static int make_parents(const char *path)
{
    const char *slash = strrchr(path, '/');
    auto_free char *parent = slash ? xmemdup(path, (size_t)(slash - path)) : NULL;
    return parent ? make_directories(parent, 0755) : 0;
}

static int make_file(const char *path, struct bytes content, mode_t mode)
{
    auto_close int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
    return fd < 0 ? -1 : write_all(fd, content);
}

static int attach(int tree, const char *path)
{
    struct stat source;
    if (fstat(tree, &source) < 0)
        return -1;
    if (access(path, F_OK) < 0) {
        int r = S_ISDIR(source.st_mode) ? mkdir(path, 0755) : make_file(path, bytes_of(""), 0644);
        if (r < 0)
            return r;
    }
    return tree_attach(tree, path);
}

static int hide(const char *path)
{
    struct stat found;
    if (stat(path, &found) < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == EACCES ? 0 : -1;
    if (S_ISDIR(found.st_mode))
        return mount("hidden", path, "tmpfs", MS_RDONLY | MS_NOSUID | MS_NODEV, "size=4k,mode=0");
    return mount("dev/null", path, NULL, MS_BIND, NULL);
}

/* The working directory is the new root. */
static int carry_out(const struct root_entry *entry, int tree)
{
    const char *path = entry->path + 1;
    if (entry->kind == ENTRY_HIDDEN)
        return hide(path);
    if (make_parents(path) < 0)
        return -1;
    switch (entry->kind) {
    case ENTRY_DIRECTORY:
        return make_directories(path, 0755);
    case ENTRY_FILE:
        return make_file(path, buffer_bytes(&entry->source),
                         bytes_start_with(buffer_bytes(&entry->source), "\177ELF") ? 0755 : 0644);
    case ENTRY_LINK:
        return symlink(entry->source.data, path);
    case ENTRY_SCRATCH:
        if (make_directories(path, 0755) < 0)
            return -1;
        return mount("scratch", path, "tmpfs", MS_NOSUID | MS_NODEV, "size=32m,mode=755");
    default:
        return attach(tree, path);
    }
}

void root_enter(const struct blueprint *blueprint, const int *trees)
{
    require(mount("root", BUILDING_SITE, "tmpfs", MS_NOSUID | MS_NODEV, "size=64m,mode=755"),
            "mount a new root on", BUILDING_SITE);
    require(chdir(BUILDING_SITE), "enter", BUILDING_SITE);
    for (size_t i = 0; i < blueprint->entry_count; i++)
        require(carry_out(&blueprint->entries[i], trees[i]), "set up", blueprint->entries[i].path);

    require(make_directories(&SHARED_MAPPINGS[1], 0755), "create", SHARED_MAPPINGS);

    /* The kernel mounts a /proc only where a whole one is in sight: so now, before the host's goes,
     * and writable and uncovered, since each sandbox needs this one in turn. */
    require(mkdir("proc", 0755), "create", "/proc");
    require(mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL), "mount",
            "/proc");

    require((int)syscall(SYS_pivot_root, ".", "."), "pivot to", "the new root");
    require(umount2(".", MNT_DETACH), "detach", "the host's root");
    require(chdir("/"), "enter", "the new root");
    require(tree_restrict(AT_FDCWD, "/", 0, MOUNT_ATTR_RDONLY), "make read-only", "the new root");
}
