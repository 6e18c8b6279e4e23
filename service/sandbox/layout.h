/* This is what every sandbox looks like from inside. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { SANDBOX_UID = 1000 }; /* Its group has the same number. */

/* All sandboxes draw on the host's one pool of pseudoterminals, which by default has 3,072 for
 * them. With this many each, the sessions that one key may have cannot empty it. */
enum { SANDBOX_MAX_TERMINALS = 16 };

#define SANDBOX_HOSTNAME "sandbox"
#define SANDBOX_WORKSPACE "/workspace"
#define SANDBOX_HOME "/home/user"
#define SANDBOX_LAYER SANDBOX_HOME "/.local" /* What a program installs goes here. */
#define SANDBOX_SHM "/dev/shm"
#define SANDBOX_RESOLVER "127.0.0.53"

/* Each allowed name gets an address from this range, which is reserved for benchmarks (RFC 2544)
 * and leads only to the gateway's listeners. */
#define SANDBOX_HOSTS_RANGE "198.18.0.0"
enum { SANDBOX_HOSTS_RANGE_BITS = 22 };

/* The gateway's package mirror answers for these names. */
#define PYTHON_MIRROR "pypi.cordon.internal"
#define NPM_MIRROR "npm.cordon.internal"

static inline bool is_mirror_name(const char *host)
{
    return !strcmp(host, PYTHON_MIRROR) || !strcmp(host, NPM_MIRROR);
}

/* Without a cgroup, a tmpfs is mounted here. Its unnamed files stand in for shared anonymous
 * mappings, whose pages could not be counted. */
#define SHARED_MAPPINGS "/run/shared-mappings"
/* Without a cgroup, each direction of a TCP socket buffers this much at most. */
enum { SAMPLED_TCP_BUFFER_BYTES = 256 << 10 };

/* These are abstract sockets, which exist only in a sandbox's own network namespace. */
#define DENIAL_SOCKET "cordon-denials"
#define REPORT_SOCKET "cordon-reports"
#define TOOLS_SOCKET "cordon-tools"

/* Whether Node can name an abstract socket, and how it pads the name, depends on its version and on
 * that of libuv. So it connects to this path, and the shim puts TOOLS_SOCKET in its place. */
#define TOOLS_PATH "/run/cordon/tools"

/* For a job with tools, this variable holds the names of the tools, with commas between them. */
#define TOOLS_VARIABLE "CORDON_TOOLS"

/* This variable holds the inode number of the run's standard output when that is
 * line-buffered. */
#define LINE_BUFFERED_VARIABLE "CORDON_LINE_BUFFERED"

/* AddressSanitizer would refuse to start behind the shim, and its leak check needs ptrace. */
#define ASAN_DEFAULTS "verify_asan_link_order=0:detect_leaks=0"

/* Every program can write in these places, which share one size-limited tmpfs. A session can also
 * write at the top of its root. */
static const char *const writable_places[] = {
    SANDBOX_WORKSPACE, SANDBOX_HOME, "/tmp", SANDBOX_SHM, "/mnt", "/app", "/data"};
enum { WRITABLE_PLACE_COUNT = sizeof writable_places / sizeof writable_places[0] };

/* The size of that tmpfs alone would not bound the number of empty files. */
static inline int64_t disk_max_files(int64_t disk_bytes)
{
    return 1024 + disk_bytes / 4096;
}

/* The server finds a sandbox's root here, in the outer root: see inside/root.c. */
#define OUTER_DISK SANDBOX_WORKSPACE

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

/* Says whether a path is one of the directories that not even a session can remove or rename. */
static inline bool is_permanent_directory(const char *path)
{
    return !strcmp(path, SANDBOX_WORKSPACE) || !strcmp(path, SANDBOX_HOME) ||
           !strcmp(path, "/home") || !strcmp(path, "/tmp") || !strcmp(path, SANDBOX_SHM);
}

/* Says whether each sandbox has a directory of its own at this path, even if its template has one.
 * It sees the template's other directories, read-only. */
static inline bool is_in_private_tree(const char *path)
{
    return writable_place_of(path) || is_permanent_directory(path);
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
