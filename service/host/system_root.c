#include "host/system_root.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/io.h"
#include "base/limits.h"
#include "host/toolchains.h"
#include "host/trust.h"
#include "sandbox/layout.h"

extern const struct asset program_assets[];

/* Sandboxes see the host's paths that match these, and no others. A file that often holds a
 * password or a token does not belong here, even if a program reads it: Maven's settings.xml,
 * npmrc, pip.conf, gitconfig, odbc.ini and R's Renviron.site are left out for that reason. */
static const char *const host_paths[] = {
    /* Programs and libraries. */
    "/{usr,bin,sbin,lib,lib32,lib64}",
    "/etc/{alternatives,ld.so.cache,ld.so.conf,ld.so.conf.d}",
    /* What the system is, and its tables. */
    "/etc/{debian_version,lsb-release,os-release,redhat-release}",
    "/etc/{ethertypes,gai.conf,netconfig,protocols,rpc,services}",
    "/etc/{inputrc,locale.alias,manpath.config,papersize,shells,terminfo}",
    "/etc/{magic,magic.mime,mailcap,mime.types}",
    /* Certificate authorities, and the settings of TLS libraries. */
    "/etc/ca-certificates/extracted",
    "/etc/crypto-policies/back-ends",
    "/etc/gnutls/config",
    "/etc/pki/{ca-trust/extracted,java/cacerts,tls/cert.pem,tls/certs,tls/openssl.cnf}",
    "/etc/ssl/{cert.pem,certs,openssl.cnf}",
    /* Fonts, pictures and documents. */
    "/etc/{fonts,ghostscript,groff,ImageMagick*,matplotlibrc,sgml,texmf,xml}",
    "/etc/libreoffice/{psprint.conf,registry,sofficerc}",
    "/var/cache/fontconfig",
    "/var/lib/{ghostscript,sgml-base,texmf}",
    /* Languages. */
    "/etc/{java,java-*}",
    "/etc/maven/{logging,m2.conf}",
    "/etc/mono/{[0-9]*,config}",
    "/etc/{octave.conf,python3/debian_config}",
    "/etc/php/*/{cli,mods-available}",
    "/etc/R/{ldpaths,Makeconf,Renviron,repositories}",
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
    {ENTRY_LINK, "/var/tmp", "/tmp"},
    {ENTRY_SCRATCH, SANDBOX_HOME, ""}, /* Matplotlib needs a cache, also in a template. */
};

static const char *const variables[] = {
    ("HOME=" SANDBOX_HOME), "USER=user",    "LOGNAME=user",
    "SHELL=/bin/bash",      "LANG=C.UTF-8", ("ASAN_OPTIONS=" ASAN_DEFAULTS),
};

/* With these, an operator corrects what BLAS detects of this machine's processor. */
static const char *const inherited_variables[] = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"};

/* Says whether a path is shown already, or would cover something that is. */
static bool is_taken(const struct rootfs_spec *rootfs, const char *path, enum entry_kind kind)
{
    for (size_t i = 0; i < rootfs->entry_count; i++)
        if (path_is_within(path, rootfs->entries[i].path) ||
            (kind != ENTRY_COPY && path_is_within(rootfs->entries[i].path, path)))
            return true;
    return !path[1] || writable_place_of(path) || path_is_within(path, "/proc") ||
           path_is_within(path, "/sys");
}

static void add_host_path(struct rootfs_spec *rootfs, const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0 || !(status.st_mode & S_IROTH))
        return;
    char target[PATH_MAX];
    ssize_t size = strchr(path + 1, '/') ? 0 : readlink(path, target, sizeof target);
    bool is_small =
        path_is_within(path, "/etc") || (S_ISREG(status.st_mode) && status.st_size < MIB);
    enum entry_kind kind = size > 0 ? ENTRY_LINK : is_small ? ENTRY_COPY : ENTRY_BIND;
    if (!is_taken(rootfs, path, kind))
        rootfs_spec_add(rootfs, kind, path,
                        size > 0 ? (struct bytes){target, (size_t)size} : bytes_of(path));
}

/* The operator may keep these beneath a directory that the entries from `first` on show. */
static void hide_secrets(struct rootfs_spec *rootfs, size_t first)
{
    const char *secrets[] = {config.data_dir, config.tls_key};
    for (size_t i = 0; i < COUNT_OF(secrets); i++) {
        auto_free char *secret = secrets[i] ? realpath(secrets[i], NULL) : NULL;
        for (size_t at = first; secret && at < rootfs->entry_count; at++) {
            const struct root_entry *entry = &rootfs->entries[at];
            bool is_hosts = entry->kind == ENTRY_BIND || entry->kind == ENTRY_COPY;
            auto_free char *tree = is_hosts ? realpath(entry->source.data, NULL) : NULL;
            if (!tree || !path_is_within(secret, tree))
                continue;
            auto_free char *inside = xformat("%s%s", entry->path, secret + strlen(tree));
            rootfs_spec_add(rootfs, ENTRY_HIDDEN, inside, bytes_of(""));
        }
    }
}

static void add_matches(struct rootfs_spec *rootfs, const char *pattern)
{
    glob_t found = {0};
    (void)glob(pattern, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; *pattern == '/' && i < found.gl_pathc; i++) {
        path_normalize(found.gl_pathv[i]);
        add_host_path(rootfs, found.gl_pathv[i]);
    }
    globfree(&found);
}

void system_root_show(struct rootfs_spec *rootfs, const char *pattern)
{
    size_t first = rootfs->entry_count;
    add_matches(rootfs, pattern);
    hide_secrets(rootfs, first);
}

void system_root_add_assets(struct rootfs_spec *rootfs, const struct asset *assets)
{
    for (const struct asset *asset = assets; asset->name; asset++) {
        auto_free char *path = xformat(RUNTIME_DIRECTORY "/%s", asset->name);
        rootfs_spec_add_asset(rootfs, path, asset_bytes(asset));
    }
}

/* Allocators and runtimes read these. sandbox/cpus.c writes the rest of /sys. */
static void add_kernel_settings(struct rootfs_spec *rootfs)
{
    static const char *const paths[] = {"/sys/kernel/mm/transparent_hugepage/enabled",
                                        "/sys/kernel/mm/transparent_hugepage/hpage_pmd_size"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        auto_buffer struct buffer content = {0};
        if (read_file_at(AT_FDCWD, paths[i], 4096, &content) >= 0)
            rootfs_spec_add(rootfs, ENTRY_FILE, paths[i], buffer_bytes(&content));
    }
}

void system_root_describe(struct rootfs_spec *rootfs)
{
    for (size_t i = 0; i < COUNT_OF(host_paths); i++)
        add_matches(rootfs, host_paths[i]);
    for (size_t i = 0; i < COUNT_OF(generated); i++)
        rootfs_spec_add(rootfs, generated[i].kind, generated[i].path,
                        bytes_of(generated[i].source));
    for (int i = 0; i < WRITABLE_PLACE_COUNT; i++)
        rootfs_spec_add(rootfs, ENTRY_DIRECTORY, writable_places[i], bytes_of(""));
    add_kernel_settings(rootfs);
    system_root_add_assets(rootfs, program_assets);
    /* Scripts often say `python`, which distributions leave out. */
    rootfs_spec_add(rootfs, ENTRY_LINK, RUNTIME_DIRECTORY "/bin/python",
                    bytes_of(toolchains_python()));
    trust_describe(rootfs);
    toolchains_describe(rootfs);
    hide_secrets(rootfs, 0);
    strings_add(&rootfs->argv, TEMPLATE_PROGRAM);
    system_root_add_variables(&rootfs->env);
}

void system_root_add_variables(struct strings *env)
{
    strings_add_owned(env, xformat("PATH=%s:" RUNTIME_DIRECTORY "/bin", toolchains_search_path()));
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        strings_add(env, variables[i]);
    toolchains_add_variables(env);
    for (size_t i = 0; i < COUNT_OF(inherited_variables); i++) {
        const char *value = getenv(inherited_variables[i]);
        if (value)
            variables_set(env, inherited_variables[i], value);
    }
}
