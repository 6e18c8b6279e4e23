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
#include "environments/pip_config.h"
#include "environments/secrets.h"
#include "sandbox/template.h"

/* Host folders keep their paths below this, so that relative links between them still hold. */
#define HOST_DIRECTORY "/opt/host"
#define CERTIFICATES_DIRECTORY "/opt/certificates"
/* See inside/build.py. */
#define CONTENT_PREFIX "CORDON_CONTENT_"

enum { PRIVATE_FILE_MOST_BYTES = 64 << 10, CERTIFICATES_MOST_BYTES = 8 << 20 };

struct carrier {
    struct blueprint *blueprint;
    struct strings *variables, *secrets;
    struct error *err;
};

/* NULL if there is no such file; else to free(). */
static char *resolve(const char *path)
{
    auto_free char *expanded = expand_home(path);
    return realpath(expanded, NULL);
}

/* Only root's sandboxes are another user than the service. */
static bool is_closed_to_sandbox(const char *path)
{
    struct stat status;
    if (geteuid() != 0 || stat(path, &status) < 0)
        return false;
    mode_t needed = S_ISDIR(status.st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
    return status.st_uid != sandbox_host_uid() && status.st_gid != sandbox_host_gid() &&
           (status.st_mode & needed) != needed;
}

/* Shows a path below HOST_DIRECTORY, if it exists. */
static int show(const struct carrier *carrier, const char *name, const char *path)
{
    if (is_closed_to_sandbox(path))
        return fail(carrier->err, EACCES,
                    "%s leads to %s, which the sandbox's user (uid %u) may not read", name, path,
                    sandbox_host_uid());
    auto_free char *inside = xformat(HOST_DIRECTORY "%s", path);
    if (access(path, F_OK) == 0)
        blueprint_add(carrier->blueprint, ENTRY_BIND, inside, bytes_of(path));
    return 0;
}

static int is_package_file(const struct dirent *entry)
{
    struct bytes name = bytes_of(entry->d_name);
    return bytes_end_with(name, ".whl") || bytes_end_with(name, ".tar.gz");
}

/* Of a private folder, as `mktemp -d` makes, it shows the packages and nothing else. */
static int show_location(const struct carrier *carrier, const char *name, const char *path)
{
    auto_free struct dirent **entries = NULL;
    int count = is_closed_to_sandbox(path) ? scandir(path, &entries, is_package_file, NULL) : 0;
    int r = count > 0 ? 0 : show(carrier, name, path);
    for (int i = 0; i < count; i++) {
        auto_free char *file = xformat("%s/%s", path, entries[i]->d_name);
        r = r < 0 ? r : show(carrier, name, file);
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

/* The path that a location names, to free(); NULL for one on the network. */
static char *local_path_of(const char *location)
{
    static const char *const prefixes[] = {"file://localhost", "file://", "file:"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (bytes_start_with(bytes_of(location), prefixes[i]))
            return percent_decoded(bytes_of(location + strlen(prefixes[i])));
    return strstr(location, "://") ? NULL : xstrdup(location);
}

/* Appends it as the sandbox is to name it. */
static int carry_location(const struct carrier *carrier, const char *name, const char *location,
                          struct buffer *out)
{
    auto_free char *given = local_path_of(location);
    auto_free char *path = given ? resolve(given) : NULL;
    if (!given)
        secrets_add_of_url(carrier->secrets, location);
    if (!path) {
        buffer_add_text(out, location); /* of a missing one, pip's own warning tells best */
        return 0;
    }
    add_file_url(out, path);
    int r = show_location(carrier, name, path);
    if (r < 0 || !bytes_end_with(bytes_of(path), "/simple"))
        return r;
    /* A mirror keeps its files beside its index. */
    auto_free char *files = xformat("%.*spackages", (int)(strlen(path) - strlen("simple")), path);
    return show(carrier, name, files);
}

static int carry_split(const struct carrier *carrier, const char *name, const char *value,
                       const char *separators)
{
    auto_free char *copy = xstrdup(value);
    auto_buffer struct buffer carried = {0};
    int r = 0;
    for (char *rest = copy, *location; r >= 0 && (location = strsep(&rest, separators));) {
        if (!*location)
            continue;
        buffer_add_text(&carried, carried.size ? " " : "");
        r = carry_location(carrier, name, location, &carried);
    }
    variables_set(carrier->variables, name, buffer_bytes(&carried).data);
    return r;
}

/* It may hold spaces, in a path or a password. */
static int carry_one_location(const struct carrier *carrier, const char *name, const char *value)
{
    return carry_split(carrier, name, value, "");
}

static int carry_locations(const struct carrier *carrier, const char *name, const char *value)
{
    return carry_split(carrier, name, value, " \t\n");
}

static int carry_plain(const struct carrier *carrier, const char *name, const char *value)
{
    variables_set(carrier->variables, name, value);
    return 0;
}

static int carry_proxy(const struct carrier *carrier, const char *name, const char *value)
{
    secrets_add_of_url(carrier->secrets, value);
    return carry_plain(carrier, name, value);
}

static int read_named_file(const struct carrier *carrier, const char *name, const char *value,
                           size_t most, struct buffer *out)
{
    auto_free char *path = resolve(value);
    int r = path ? read_file_at(AT_FDCWD, path, most, out) : -errno;
    return r < 0 ? fail(carrier->err, -r, "cannot read %s, which %s names: %m", value, name) : 0;
}

/* A file is copied, since the sandbox's user may have no right to it. */
static int carry_certificates(const struct carrier *carrier, const char *name, const char *value)
{
    auto_free char *path = resolve(value);
    struct stat status;
    if (!path || stat(path, &status) < 0)
        return carry_plain(carrier, name, value); /* it is an error only if pip needs it */
    if (S_ISDIR(status.st_mode)) {
        strings_add_owned(carrier->variables, xformat("%s=" HOST_DIRECTORY "%s", name, path));
        return show(carrier, name, path);
    }
    auto_buffer struct buffer content = {0};
    int r = read_named_file(carrier, name, path, CERTIFICATES_MOST_BYTES, &content);
    if (r < 0)
        return r;
    auto_free char *inside = xformat(CERTIFICATES_DIRECTORY "/%s", name);
    blueprint_add(carrier->blueprint, ENTRY_FILE, inside, buffer_bytes(&content));
    return carry_plain(carrier, name, inside);
}

static int carry_private_file(const struct carrier *carrier, const char *name, const char *value)
{
    auto_buffer struct buffer content = {0};
    int r = read_named_file(carrier, name, value, PRIVATE_FILE_MOST_BYTES, &content);
    if (r < 0)
        return r;
    if (!strcmp(name, "NETRC"))
        secrets_add_of_netrc(carrier->secrets, buffer_bytes(&content).data);
    struct buffer variable = {0};
    buffer_format(&variable, CONTENT_PREFIX "%s=", name);
    base64_add(&variable, buffer_bytes(&content));
    strings_add_owned(carrier->variables, buffer_take(&variable));
    return 0;
}

/* Those that say where packages come from. The rest of pip's, such as PIP_USER and PIP_NO_BINARY,
 * would change what an environment is. */
static const struct {
    const char *name;
    int (*carry)(const struct carrier *carrier, const char *name, const char *value);
} settings[] = {
    {"PIP_INDEX_URL", carry_one_location},
    {"PIP_EXTRA_INDEX_URL", carry_locations},
    {"PIP_FIND_LINKS", carry_locations},
    {"PIP_CONSTRAINT", carry_locations},
    {"PIP_NO_INDEX", carry_plain},
    {"PIP_PRE", carry_plain},
    {"PIP_TRUSTED_HOST", carry_plain},
    {"PIP_TIMEOUT", carry_plain},
    {"PIP_RETRIES", carry_plain},
    {"PIP_PROXY", carry_proxy},
    {"http_proxy", carry_proxy},
    {"HTTP_PROXY", carry_proxy},
    {"https_proxy", carry_proxy},
    {"HTTPS_PROXY", carry_proxy},
    {"all_proxy", carry_proxy},
    {"ALL_PROXY", carry_proxy},
    {"no_proxy", carry_plain},
    {"NO_PROXY", carry_plain},
    {"PIP_CERT", carry_certificates},
    {"REQUESTS_CA_BUNDLE", carry_certificates},
    {"CURL_CA_BUNDLE", carry_certificates},
    {"SSL_CERT_FILE", carry_certificates},
    {"SSL_CERT_DIR", carry_certificates},
    {"PIP_CLIENT_CERT", carry_private_file},
    {"NETRC", carry_private_file},
};

static int carry_default_netrc(const struct carrier *carrier)
{
    auto_free char *path = expand_home("~/.netrc");
    bool is_used = !getenv("NETRC") && access(path, R_OK) == 0;
    return is_used ? carry_private_file(carrier, "NETRC", path) : 0;
}

/* The operator may keep these beneath a folder of wheels. */
static void hide_own_secrets(struct blueprint *blueprint)
{
    const char *paths[] = {config.data_dir, config.tls_key};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        auto_free char *real = paths[i] ? realpath(paths[i], NULL) : NULL;
        auto_free char *inside = real ? xformat(HOST_DIRECTORY "%s", real) : NULL;
        if (inside)
            blueprint_add(blueprint, ENTRY_HIDDEN, inside, bytes_of(""));
    }
}

int pip_settings_carry(struct blueprint *blueprint, struct strings *variables,
                       struct strings *secrets, struct error *err)
{
    const struct carrier carrier = {blueprint, variables, secrets, err};
    auto_strings struct strings configured = {0};
    int r = pip_config_read(&configured, err);
    if (r >= 0)
        r = carry_default_netrc(&carrier);
    for (size_t i = 0; i < COUNT_OF(settings) && r >= 0; i++) {
        const char *name = settings[i].name;
        bool is_pips = bytes_start_with(bytes_of(name), "PIP_");
        const char *value = is_pips ? variables_get(&configured, name) : getenv(name);
        if (value && *value)
            r = settings[i].carry(&carrier, name, value);
    }
    hide_own_secrets(blueprint);
    /* The files that count have been read. */
    variables_set(variables, "PIP_CONFIG_FILE", "/dev/null");
    return r;
}
