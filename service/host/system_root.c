#include "host/system_root.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/io.h"
#include "host/toolchains.h"
#include "sandbox/layout.h"

extern const struct asset program_assets[];

/* Sandboxes see these paths of the host, where they exist. The rest of their /etc is generated. */
static const char *const host_paths[] = {
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc/alternatives",
    "/etc/ca-certificates/extracted",
    "/etc/debian_version",
    "/etc/fonts",
    "/etc/ld.so.cache",
    "/etc/locale.alias",
    "/etc/magic",
    "/etc/matplotlibrc",
    "/etc/mime.types",
    "/etc/os-release",
    "/etc/pki/ca-trust/extracted",
    "/etc/pki/tls/cert.pem",
    "/etc/pki/tls/certs",
    "/etc/protocols",
    "/etc/python3/debian_config",
    "/etc/services",
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/var/cache/fontconfig",
};

static const struct {
    enum entry_kind kind;
    const char *path, *source;
} generated[] = {
    {ENTRY_FILE, "/etc/passwd",
     "root:x:0:0:root:/root:/usr/sbin/nologin\n"
     "user:x:1000:1000:user:" SANDBOX_HOME ":/bin/bash\n"
     "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n"},
    {ENTRY_FILE, "/etc/group", "root:x:0:\nuser:x:1000:\nnogroup:x:65534:\n"},
    {ENTRY_FILE, "/etc/hostname", SANDBOX_HOSTNAME "\n"},
    {ENTRY_FILE, "/etc/hosts",
     "127.0.0.1 localhost\n::1 localhost ip6-localhost\n127.0.1.1 " SANDBOX_HOSTNAME "\n"},
    {ENTRY_FILE, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"},
    {ENTRY_FILE, "/etc/resolv.conf", "nameserver " SANDBOX_RESOLVER "\noptions attempts:1\n"},
    {ENTRY_FILE, "/etc/ld.so.preload", RUNTIME_DIRECTORY "/libcordon-shim.so\n"},
    {ENTRY_FILE, "/etc/timezone", "Etc/UTC\n"},
    {ENTRY_LINK, "/etc/localtime", "/usr/share/zoneinfo/Etc/UTC"},
    {ENTRY_LINK, "/etc/mtab", "/proc/self/mounts"},
    {ENTRY_DEVICE, "/dev/full", "/dev/full"},
    {ENTRY_DEVICE, "/dev/null", "/dev/null"},
    {ENTRY_DEVICE, "/dev/random", "/dev/random"},
    {ENTRY_DEVICE, "/dev/tty", "/dev/tty"},
    {ENTRY_DEVICE, "/dev/urandom", "/dev/urandom"},
    {ENTRY_DEVICE, "/dev/zero", "/dev/zero"},
    {ENTRY_LINK, "/dev/fd", "/proc/self/fd"},
    {ENTRY_LINK, "/dev/stdin", "/proc/self/fd/0"},
    {ENTRY_LINK, "/dev/stdout", "/proc/self/fd/1"},
    {ENTRY_LINK, "/dev/stderr", "/proc/self/fd/2"},
    {ENTRY_LINK, "/dev/ptmx", "pts/ptmx"},
    {ENTRY_DIRECTORY, "/dev/pts", ""},
    {ENTRY_DIRECTORY, "/dev/shm", ""},
    {ENTRY_DIRECTORY, "/tmp", ""},
    {ENTRY_LINK, "/var/tmp", "/tmp"},
    {ENTRY_DIRECTORY, SANDBOX_WORKSPACE, ""},
    {ENTRY_SCRATCH, SANDBOX_HOME, ""}, /* Matplotlib needs a cache, also in a template. */
};

/* Numerical libraries get one thread. They would otherwise start one for each of the host's cores,
 * which would not survive a template's fork and would use up the process limit. */
static const char *const variables[] = {
    ("HOME=" SANDBOX_HOME), "USER=user",         "LOGNAME=user",
    "SHELL=/bin/bash",      "LANG=C.UTF-8",      "OPENBLAS_NUM_THREADS=1",
    "OMP_NUM_THREADS=1",    "MKL_NUM_THREADS=1",
};

/* With these, an operator corrects what BLAS detects of this machine's processor. */
static const char *const inherited_variables[] = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"};

/* A link stays a link. A file is copied, since each mount adds to the cost of every sandbox. */
static void add_host_path(struct rootfs_spec *rootfs, const char *path)
{
    struct stat status;
    char target[PATH_MAX];
    auto_buffer struct buffer content = {0};
    ssize_t size = readlink(path, target, sizeof target);
    bool is_top_level = !strchr(path + 1, '/');
    if (size > 0 && is_top_level)
        rootfs_spec_add(rootfs, ENTRY_LINK, path, (struct bytes){target, (size_t)size});
    else if (stat(path, &status) < 0 || !(status.st_mode & S_IROTH))
        return;
    else if (S_ISDIR(status.st_mode))
        rootfs_spec_add(rootfs, ENTRY_BIND, path, bytes_of(path));
    else if (read_file_at(AT_FDCWD, path, 8 * MIB, &content) >= 0)
        rootfs_spec_add(rootfs, ENTRY_FILE, path, buffer_bytes(&content));
}

static char *inside_path_of(const char *host_path)
{
    for (size_t i = 0; i < COUNT_OF(host_paths); i++) {
        auto_free char *tree = realpath(host_paths[i], NULL);
        struct stat status;
        bool is_mounted = tree && lstat(host_paths[i], &status) == 0 &&
                          (!S_ISLNK(status.st_mode) || strchr(host_paths[i] + 1, '/'));
        if (is_mounted && path_is_within(host_path, tree))
            return xformat("%s%s", host_paths[i], host_path + strlen(tree));
    }
    return toolchains_inside_path(host_path);
}

/* The operator may keep these beneath a directory that sandboxes see. */
static void hide_secrets(struct rootfs_spec *rootfs)
{
    const char *secrets[] = {config.data_dir, config.tls_key};
    for (size_t i = 0; i < COUNT_OF(secrets); i++) {
        auto_free char *real = secrets[i] ? realpath(secrets[i], NULL) : NULL;
        auto_free char *inside = real ? inside_path_of(real) : NULL;
        if (inside)
            rootfs_spec_add(rootfs, ENTRY_HIDDEN, inside, bytes_of(""));
    }
}

void system_root_add_assets(struct rootfs_spec *rootfs, const struct asset *assets)
{
    for (const struct asset *asset = assets; asset->name; asset++) {
        auto_free char *path = xformat(RUNTIME_DIRECTORY "/%s", asset->name);
        rootfs_spec_add(rootfs, ENTRY_FILE, path, asset_bytes(asset));
    }
}

void system_root_describe(struct rootfs_spec *rootfs)
{
    for (size_t i = 0; i < COUNT_OF(host_paths); i++)
        add_host_path(rootfs, host_paths[i]);
    for (size_t i = 0; i < COUNT_OF(generated); i++)
        rootfs_spec_add(rootfs, generated[i].kind, generated[i].path,
                        bytes_of(generated[i].source));
    system_root_add_assets(rootfs, program_assets);
    /* Scripts often say `python`, which distributions leave out. */
    rootfs_spec_add(rootfs, ENTRY_LINK, RUNTIME_DIRECTORY "/bin/python",
                    bytes_of(toolchains_python()));
    toolchains_describe(rootfs);
    hide_secrets(rootfs);
    strings_add(&rootfs->argv, TEMPLATE_PROGRAM);
    system_root_add_variables(&rootfs->env);
}

void system_root_add_variables(struct strings *env)
{
    strings_add_owned(env, xformat("PATH=%s:" RUNTIME_DIRECTORY "/bin", toolchains_search_path()));
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        strings_add(env, variables[i]);
    for (size_t i = 0; i < COUNT_OF(inherited_variables); i++) {
        const char *value = getenv(inherited_variables[i]);
        if (value)
            variables_set(env, inherited_variables[i], value);
    }
}
