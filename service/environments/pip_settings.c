#include "environments/pip_settings.h"

#include <curl/curl.h>
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/codec.h"
#include "base/config.h"
#include "base/io.h"
#include "environments/build_log.h"
#include "network/pip_config.h"
#include "network/urls.h"
#include "sandbox/template.h"

/* Host folders are mounted under this prefix with their full paths, so that relative links between
 * them still work. */
#define HOST_DIRECTORY "/opt/host"
#define CERTIFICATES_DIRECTORY "/opt/certificates"
/* inside/build.py turns each variable with this prefix into a private file. */
#define CONTENT_PREFIX "CORDON_CONTENT_"

enum { PRIVATE_FILE_MAX_BYTES = 64 << 10, CERTIFICATES_MAX_BYTES = 8 << 20 };

struct setting_target {
    struct rootfs_spec *rootfs;
    struct strings *variables, *secrets;
    struct error *err;
};

/* Returns the real path, which the caller frees, or NULL if there is no such file. */
static char *resolve(const char *path)
{
    auto_free char *expanded = expand_home(path);
    return realpath(expanded, NULL);
}

/* Mounts a host path under HOST_DIRECTORY, if it exists. */
static int expose(const struct setting_target *to, const char *name, const char *path)
{
    if (is_unreadable_in_sandbox(path))
        return fail(to->err, EACCES,
                    "%s leads to %s, which the sandbox's user (uid %u) may not read", name, path,
                    sandbox_host_uid());
    auto_free char *inside = xformat(HOST_DIRECTORY "%s", path);
    if (access(path, F_OK) == 0)
        rootfs_spec_add(to->rootfs, ENTRY_BIND, inside, bytes_of(path));
    return 0;
}

static int is_package_file(const struct dirent *entry)
{
    struct bytes name = bytes_of(entry->d_name);
    return bytes_end_with(name, ".whl") || bytes_end_with(name, ".tar.gz");
}

/* The sandbox cannot enter a private folder, such as `mktemp -d` makes, so the packages in one are
 * mounted singly. */
static int expose_location(const struct setting_target *to, const char *name, const char *path)
{
    auto_free struct dirent **entries = NULL;
    int count = is_unreadable_in_sandbox(path) ? scandir(path, &entries, is_package_file, NULL) : 0;
    int r = count > 0 ? 0 : expose(to, name, path);
    for (int i = 0; i < count; i++) {
        auto_free char *file = xformat("%s/%s", path, entries[i]->d_name);
        r = r < 0 ? r : expose(to, name, file);
        free(entries[i]);
    }
    return r;
}

static void add_file_url(struct buffer *out, const char *path)
{
    auto_free char *copy = xstrdup(path + 1);
    buffer_add_text(out, "file://" HOST_DIRECTORY);
    for (char *rest = copy, *part; (part = strsep(&rest, "/"));) {
        char *encoded = curl_easy_escape(NULL, part, 0);
        buffer_format(out, "/%s", encoded ? encoded : part);
        curl_free(encoded);
    }
}

/* Returns the path that a location names, which the caller frees, or NULL for a network URL. */
static char *local_path_of(const char *location)
{
    static const char *const prefixes[] = {"file://localhost", "file://", "file:"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (bytes_start_with(bytes_of(location), prefixes[i]))
            return percent_decoded(bytes_of(location + strlen(prefixes[i])));
    return strstr(location, "://") ? NULL : xstrdup(location);
}

/* Appends the location as the sandbox sees it, and mounts it there if it is local. */
static int forward_location(const struct setting_target *to, const char *name, const char *location,
                            struct buffer *out)
{
    auto_free char *given = local_path_of(location);
    auto_free char *path = given ? resolve(given) : NULL;
    if (!given)
        secrets_add_of_url(to->secrets, location);
    if (!path) {
        buffer_add_text(out, location); /* pip itself warns about a missing path. */
        return 0;
    }
    add_file_url(out, path);
    int r = expose_location(to, name, path);
    if (r < 0 || !bytes_end_with(bytes_of(path), "/simple"))
        return r;
    /* A mirror keeps its files beside its index. */
    auto_free char *files = xformat("%.*spackages", (int)(strlen(path) - strlen("simple")), path);
    return expose(to, name, files);
}

static int forward_split(const struct setting_target *to, const char *name, const char *value,
                         const char *separators)
{
    auto_free char *copy = xstrdup(value);
    auto_buffer struct buffer forwarded = {0};
    int r = 0;
    for (char *rest = copy, *location; r >= 0 && (location = strsep(&rest, separators));) {
        if (!*location)
            continue;
        buffer_add_text(&forwarded, forwarded.size ? " " : "");
        r = forward_location(to, name, location, &forwarded);
    }
    variables_set(to->variables, name, buffer_bytes(&forwarded).data);
    return r;
}

/* The value is not split, because a path or a password may hold spaces. */
static int forward_one_location(const struct setting_target *to, const char *name,
                                const char *value)
{
    return forward_split(to, name, value, "");
}

static int forward_locations(const struct setting_target *to, const char *name, const char *value)
{
    return forward_split(to, name, value, " \t\n");
}

static int forward_plain(const struct setting_target *to, const char *name, const char *value)
{
    variables_set(to->variables, name, value);
    return 0;
}

static int forward_proxy(const struct setting_target *to, const char *name, const char *value)
{
    secrets_add_of_url(to->secrets, value);
    return forward_plain(to, name, value);
}

static int read_named_file(const struct setting_target *to, const char *name, const char *value,
                           size_t max, struct buffer *out)
{
    auto_free char *path = resolve(value);
    int r = path ? read_file_at(AT_FDCWD, path, max, out) : -errno;
    return r < 0 ? fail(to->err, -r, "cannot read %s, which %s names: %m", value, name) : 0;
}

/* A file is copied, since the sandbox's user may have no right to it. */
static int forward_certificates(const struct setting_target *to, const char *name,
                                const char *value)
{
    auto_free char *path = resolve(value);
    struct stat status;
    if (!path || stat(path, &status) < 0)
        /* A missing file is an error only if pip needs it. */
        return forward_plain(to, name, value);
    if (S_ISDIR(status.st_mode)) {
        strings_add_owned(to->variables, xformat("%s=" HOST_DIRECTORY "%s", name, path));
        return expose(to, name, path);
    }
    auto_buffer struct buffer content = {0};
    int r = read_named_file(to, name, path, CERTIFICATES_MAX_BYTES, &content);
    if (r < 0)
        return r;
    auto_free char *inside = xformat(CERTIFICATES_DIRECTORY "/%s", name);
    rootfs_spec_add(to->rootfs, ENTRY_FILE, inside, buffer_bytes(&content));
    return forward_plain(to, name, inside);
}

static int forward_private_file(const struct setting_target *to, const char *name,
                                const char *value)
{
    auto_buffer struct buffer content = {0};
    int r = read_named_file(to, name, value, PRIVATE_FILE_MAX_BYTES, &content);
    if (r < 0)
        return r;
    if (!strcmp(name, "NETRC"))
        secrets_add_of_netrc(to->secrets, buffer_bytes(&content).data);
    struct buffer variable = {0};
    buffer_format(&variable, CONTENT_PREFIX "%s=", name);
    base64_add(&variable, buffer_bytes(&content));
    strings_add_owned(to->variables, buffer_take(&variable));
    return 0;
}

/* Only the settings that say where packages come from are forwarded. pip's others, such as PIP_USER
 * and PIP_NO_BINARY, would change what an environment is. */
static const struct {
    const char *name;
    int (*forward)(const struct setting_target *to, const char *name, const char *value);
} settings[] = {
    {"PIP_INDEX_URL", forward_one_location},
    {"PIP_EXTRA_INDEX_URL", forward_locations},
    {"PIP_FIND_LINKS", forward_locations},
    {"PIP_CONSTRAINT", forward_locations},
    {"PIP_NO_INDEX", forward_plain},
    {"PIP_PRE", forward_plain},
    {"PIP_TRUSTED_HOST", forward_plain},
    {"PIP_TIMEOUT", forward_plain},
    {"PIP_RETRIES", forward_plain},
    {"PIP_PROXY", forward_proxy},
    {"http_proxy", forward_proxy},
    {"HTTP_PROXY", forward_proxy},
    {"https_proxy", forward_proxy},
    {"HTTPS_PROXY", forward_proxy},
    {"all_proxy", forward_proxy},
    {"ALL_PROXY", forward_proxy},
    {"no_proxy", forward_plain},
    {"NO_PROXY", forward_plain},
    {"PIP_CERT", forward_certificates},
    {"REQUESTS_CA_BUNDLE", forward_certificates},
    {"CURL_CA_BUNDLE", forward_certificates},
    {"SSL_CERT_FILE", forward_certificates},
    {"SSL_CERT_DIR", forward_certificates},
    {"PIP_CLIENT_CERT", forward_private_file},
    {"NETRC", forward_private_file},
};

static int forward_default_netrc(const struct setting_target *to)
{
    auto_free char *path = expand_home("~/.netrc");
    bool is_used = !getenv("NETRC") && access(path, R_OK) == 0;
    return is_used ? forward_private_file(to, "NETRC", path) : 0;
}

/* The data directory or the TLS key may lie inside a mounted folder of wheels. */
static void hide_own_secrets(struct rootfs_spec *rootfs)
{
    const char *paths[] = {config.data_dir, config.tls_key};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        auto_free char *real = paths[i] ? realpath(paths[i], NULL) : NULL;
        auto_free char *inside = real ? xformat(HOST_DIRECTORY "%s", real) : NULL;
        if (inside)
            rootfs_spec_add(rootfs, ENTRY_HIDDEN, inside, bytes_of(""));
    }
}

int pip_settings_forward(struct rootfs_spec *rootfs, struct strings *variables,
                         struct strings *secrets, struct error *err)
{
    const struct setting_target to = {rootfs, variables, secrets, err};
    auto_strings struct strings configured = {0};
    int r = pip_config_read(&configured, err);
    if (r >= 0)
        r = forward_default_netrc(&to);
    for (size_t i = 0; i < COUNT_OF(settings) && r >= 0; i++) {
        const char *name = settings[i].name;
        bool is_pips = bytes_start_with(bytes_of(name), "PIP_");
        const char *value = is_pips ? variables_get(&configured, name) : getenv(name);
        if (value && *value)
            r = settings[i].forward(&to, name, value);
    }
    hide_own_secrets(rootfs);
    /* The host's files were read above, so pip must not apply any of them again. */
    variables_set(variables, "PIP_CONFIG_FILE", "/dev/null");
    return r;
}
