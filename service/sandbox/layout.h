/* This is what every sandbox looks like from inside. */
#pragma once

#include <stdbool.h>
#include <string.h>

enum { SANDBOX_UID = 1000 }; /* Its group has the same number. */

#define SANDBOX_HOSTNAME "sandbox"
#define SANDBOX_WORKSPACE "/workspace"
#define SANDBOX_HOME "/home/user"
#define SANDBOX_RESOLVER "127.0.0.53"

/* Without a cgroup, a tmpfs is mounted here. Its unnamed files stand in for shared anonymous
 * mappings, whose pages could not be counted. */
#define SHARED_MAPPINGS "/run/shared-mappings"
/* Without a cgroup, each direction of a TCP socket buffers this much at most. */
enum { SAMPLED_TCP_BUFFER_BYTES = 256 << 10 };

/* These are abstract sockets, which exist only in a sandbox's own network namespace. */
#define DENIAL_SOCKET "cordon-denials"
#define REPORT_SOCKET "cordon-reports"

/* This variable holds the inode number of the run's standard output when that is
 * line-buffered. */
#define LINE_BUFFERED_VARIABLE "CORDON_LINE_BUFFERED"

/* The writable places share one size-limited tmpfs. /tmp is last because it covers the
 * directories that the others are bound from. */
static const char *const writable_places[] = {SANDBOX_WORKSPACE, SANDBOX_HOME, "/dev/shm", "/tmp"};
enum { WRITABLE_PLACE_COUNT = sizeof writable_places / sizeof writable_places[0] };

/* Says whether `path` is `directory` or below it, going by their text alone. */
static inline bool path_is_within(const char *path, const char *directory)
{
    size_t size = strlen(directory);
    return !strncmp(path, directory, size) && (!path[size] || path[size] == '/');
}

/* Returns the writable place that holds an absolute path, or NULL. */
static inline const char *writable_place_of(const char *path)
{
    for (int i = 0; i < WRITABLE_PLACE_COUNT; i++)
        if (path_is_within(path, writable_places[i]))
            return writable_places[i];
    return NULL;
}

/* Takes the "", "." and ".." parts out of an absolute path, by its text. */
static inline void path_normalize(char *path)
{
    char *end = path;
    for (const char *part = path + strspn(path, "/"); *part; part += strspn(part, "/")) {
        size_t size = strcspn(part, "/");
        if (size == 2 && !strncmp(part, "..", 2)) {
            while (end > path && *--end != '/') {
            }
        } else if (size != 1 || *part != '.') {
            *end++ = '/';
            memmove(end, part, size);
            end += size;
        }
        part += size;
    }
    end[end == path] = '\0';
}
