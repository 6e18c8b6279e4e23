#include "base/host.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/limits.h"
#include "base/text.h"

static bool comma_list_has(const char *list, const char *word)
{
    auto_free char *padded = xformat(",%s,", list);
    auto_free char *wanted = xformat(",%s,", word);
    return strstr(padded, wanted) != NULL;
}

/* Lines of /proc/self/cgroup are ID:CONTROLLERS:PATH, with no controllers for v2. */
static char *path_in_hierarchy(const char *controller)
{
    auto_buffer struct buffer text = {0};
    if (read_file_at(AT_FDCWD, "/proc/self/cgroup", MIB, &text) < 0)
        return NULL;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        (void)strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && (controller ? comma_list_has(controllers, controller) : !*controllers))
            return xstrdup(line);
    }
    return NULL;
}

static bool mounts_hierarchy(const char *line, const char *controller)
{
    char type[32], options[256];
    const char *tail = strstr(line, " - ");
    if (!tail || sscanf(tail, " - %31s %*s %255s", type, options) != 2)
        return false;
    if (!controller)
        return !strcmp(type, "cgroup2");
    return !strcmp(type, "cgroup") && comma_list_has(options, controller);
}

char *own_cgroup_path(const char *controller)
{
    auto_free char *own = path_in_hierarchy(controller);
    auto_buffer struct buffer mounts = {0};
    if (!own || read_file_at(AT_FDCWD, "/proc/self/mountinfo", 64 * MIB, &mounts) < 0)
        return NULL;
    for (char *rest = mounts.data, *line; (line = strsep(&rest, "\n"));) {
        char root[1024], point[1024];
        if (!mounts_hierarchy(line, controller) ||
            sscanf(line, "%*s %*s %*s %1023s %1023s", root, point) != 2)
            continue;
        /* A container sees only its own part of the hierarchy mounted. */
        size_t shared = strcmp(root, "/") ? strlen(root) : 0;
        if (!strncmp(own, root, shared) && (own[shared] == '/' || !own[shared]))
            return xformat("%s%s", point, strcmp(own + shared, "/") ? own + shared : "");
    }
    return NULL;
}

static int64_t tightest_limit(const char *controller, const char *file, int64_t bytes)
{
    auto_free char *directory = own_cgroup_path(controller);
    for (char *slash; directory && (slash = strrchr(directory, '/')); *slash = '\0') {
        auto_free char *path = xformat("%s/%s", directory, file);
        auto_buffer struct buffer text = {0};
        if (read_file_at(AT_FDCWD, path, 64, &text) < 0)
            continue;
        int64_t limit = 0;
        text.data[strcspn(text.data, "\n")] = '\0';
        if (parse_integer(text.data, &limit) && limit < bytes)
            bytes = limit;
    }
    return bytes;
}

int64_t host_memory_bytes(void)
{
    int64_t bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    bytes = tightest_limit("memory", "memory.limit_in_bytes", bytes);
    return tightest_limit(NULL, "memory.max", bytes);
}
