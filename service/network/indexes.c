#include "network/indexes.h"

#include <ctype.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/codec.h"
#include "base/config.h"
#include "base/io.h"
#include "base/json.h"
#include "network/npm_config.h"
#include "network/pip_config.h"
#include "network/urls.h"
#include "sandbox/layout.h"
#include "sandbox/template.h"

#define SPACE " \t\r\n"
#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { MAX_FILE_BYTES = 8 << 20 };

bool is_python_archive(const char *name)
{
    static const char *const endings[] = {".whl", ".tar.gz",  ".zip",   ".tgz",
                                          ".tar", ".tar.bz2", ".tar.xz"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (bytes_end_with(bytes_of(name), endings[i]))
            return true;
    return false;
}

static void replace(char **text, const char *value)
{
    free(*text);
    *text = xstrdup(value ? value : "");
}

/* Logins */

/* Masking a short word or number would damage packages in which it happens to stand. */
static void add_secret(struct indexes *indexes, const char *text)
{
    enum { ALWAYS_ENOUGH = 12, ENOUGH_IF_ODD = 6 };
    size_t size = strlen(text);
    bool is_odd = strspn(text, LETTERS) < size && strspn(text, DIGITS "abcdef.") < size;
    if (size >= (is_odd ? ENOUGH_IF_ODD : ALWAYS_ENOUGH))
        strings_add(&indexes->secrets, text);
}

static void set_authorization(struct indexes *indexes, struct package_index *index,
                              const char *scheme, const char *token)
{
    free(index->authorization);
    index->authorization = xformat("%s %s", scheme, token);
    add_secret(indexes, token);
    add_secret(indexes, index->authorization);
}

static void set_login(struct indexes *indexes, struct package_index *index, const char *user,
                      const char *password)
{
    auto_free char *pair = xformat("%s:%s", user, password);
    auto_buffer struct buffer encoded = {0};
    base64_add(&encoded, bytes_of(pair));
    set_authorization(indexes, index, "Basic", encoded.data);
    add_secret(indexes, *password ? password : user);
    add_secret(indexes, *password ? pair : "");
}

/* Returns the URL without its login, which ends at the last "@", since a password may hold one. */
static char *take_login(struct indexes *indexes, struct package_index *index, const char *url)
{
    const char *start = strstr(url, "://");
    start = start ? start + strlen("://") : url;
    const char *at = memrchr(start, '@', strcspn(start, "/"));
    if (!at)
        return xstrdup(url);
    size_t user_size = strcspn(start, ":");
    const char *colon = start + user_size < at ? start + user_size : NULL;
    auto_free char *user = percent_decoded((struct bytes){start, (colon ? colon : at) - start});
    auto_free char *password =
        percent_decoded(colon ? (struct bytes){colon + 1, at - colon - 1} : bytes_of(""));
    set_login(indexes, index, user, password);
    return xformat("%.*s%s", (int)(start - url), url, at + 1);
}

/* Some indexes take a token as a part of the path. */
static void add_tokens_of(struct indexes *indexes, const char *target)
{
    enum { MIN_TOKEN_SIZE = 20 };
    auto_free char *copy = xstrdup(target);
    for (char *rest = copy, *word; (word = strsep(&rest, "/?&="));)
        if (strlen(word) >= MIN_TOKEN_SIZE && strpbrk(word, DIGITS))
            add_secret(indexes, word);
}

static void read_netrc(struct indexes *indexes, struct package_index *index, const char *host)
{
    auto_free char *path = expand_home(getenv("NETRC") ? getenv("NETRC") : "~/.netrc");
    auto_buffer struct buffer text = {0};
    (void)read_file_at(AT_FDCWD, path, MAX_FILE_BYTES, &text);
    for (char *line = text.data; line && *(line += strspn(line, SPACE)); line = strchr(line, '\n'))
        if (*line == '#')
            memset(line, ' ', strcspn(line, "\n"));
    const char *user = "", *password = "", *keyword = "";
    bool is_its_entry = false;
    char *rest = text.data;
    for (const char *word; (word = netrc_next_word(&rest));) {
        bool takes_value = !strcmp(word, "machine") || !strcmp(word, "login") ||
                           !strcmp(word, "password") || !strcmp(word, "account");
        if (!*keyword && is_its_entry && (!strcmp(word, "machine") || !strcmp(word, "default")))
            break;
        if (!*keyword ? !strcmp(word, "default") : !strcmp(keyword, "machine"))
            is_its_entry = !*keyword || !strcasecmp(word, host);
        else if (is_its_entry && !strcmp(keyword, "login"))
            user = word;
        else if (is_its_entry && !strcmp(keyword, "password"))
            password = word;
        keyword = !*keyword && takes_value ? word : "";
    }
    if (*user || *password)
        set_login(indexes, index, user, password);
}

/* Any index */

/* Appends a file, or the certificates of a directory. As with the tools, a missing one is noticed
 * only when a connection fails for want of it. */
static void append_pem(char **text, const char *given)
{
    auto_free char *path = expand_home(given ? given : "");
    auto_free char *pattern = xformat("%s/????????.[0-9]", path);
    auto_buffer struct buffer content = {0};
    glob_t found = {0};
    if (read_file_at(AT_FDCWD, path, MAX_FILE_BYTES, &content) == -EISDIR)
        (void)glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        (void)read_file_at(AT_FDCWD, found.gl_pathv[i], MAX_FILE_BYTES, &content);
    globfree(&found);
    auto_free char *joined = content.size ? xformat("%s\n%s", *text, content.data) : xstrdup(*text);
    replace(text, joined);
}

static struct package_index *append_index(struct indexes *indexes, enum index_kind kind)
{
    indexes->of = xrealloc(indexes->of, indexes->count + 1, sizeof *indexes->of);
    struct package_index *index = &indexes->of[indexes->count++];
    *index = (struct package_index){kind,        xstrdup(""), xstrdup(""), xstrdup(""),
                                    xstrdup(""), xstrdup(""), xstrdup("")};
    return index;
}

/* Returns NULL if `location` is no URL that the mirror can use. */
static struct package_index *add_index(struct indexes *indexes, enum index_kind kind,
                                       const char *location, struct url *ret_url)
{
    struct package_index *index = append_index(indexes, kind);
    auto_free char *bare = take_login(indexes, index, location);
    auto_free char *url = url_resolve(NULL, bare);
    if (!url || !url_split(url, ret_url) || strpbrk(index->authorization, "\r\n"))
        return NULL;
    free(index->url);
    index->url = xformat(kind == INDEX_FLAT || url[strlen(url) - 1] == '/' ? "%s" : "%s/", url);
    if (!ret_url->is_file)
        add_tokens_of(indexes, ret_url->target);
    return index;
}

/* pip */

static bool holds_own_secrets(const char *folder)
{
    const char *paths[] = {config.data_dir, config.tls_key};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        auto_free char *real = paths[i] ? realpath(paths[i], NULL) : NULL;
        if (real && (path_is_within(real, folder) || !folder[1]))
            return true;
    }
    return false;
}

/* The gateway gets a folder whole only if it can enter it, and may see all that is in it. */
static int add_host_path(struct indexes *indexes, enum index_kind kind, const char *path,
                         struct error *err)
{
    if (!holds_own_secrets(path) && !is_unreadable_in_sandbox(path)) {
        strings_add(&indexes->host_paths, path);
        return 0;
    }
    auto_directory DIR *folder = kind == INDEX_FLAT ? directory_open_at(AT_FDCWD, path) : NULL;
    if (!folder)
        return fail(err, EACCES,
                    "pip's index %s must be readable by uid %u, and must not hold the data "
                    "directory or the TLS key",
                    path, sandbox_host_uid());
    for (const char *name; (name = directory_next(folder));) {
        auto_free char *file = xformat("%s/%s", path, name);
        if (is_python_archive(name) && access(file, R_OK) == 0)
            strings_add(&indexes->host_paths, file);
    }
    return 0;
}

static int add_local_index(struct indexes *indexes, enum index_kind kind, const char *given,
                           struct error *err)
{
    auto_free char *expanded = expand_home(given);
    auto_free char *path = realpath(expanded, NULL);
    if (!path) /* pip goes on without it too. */
        return 0;
    auto_free char *location = url_of_path(path);
    auto_url struct url url = {0};
    (void)add_index(indexes, kind, location, &url);
    int r = add_host_path(indexes, kind, path, err);
    /* A mirror keeps its files beside its index. */
    auto_free char *files = xformat("%.*s/packages", (int)(strrchr(path, '/') - path), path);
    if (r >= 0 && bytes_end_with(bytes_of(path), "/simple") && access(files, F_OK) == 0)
        r = add_host_path(indexes, kind, files, err);
    return r;
}

static bool is_trusted_host(const char *list, const struct url *url)
{
    auto_free char *copy = xstrdup(list ? list : "");
    for (char *rest = copy, *entry; (entry = strsep(&rest, SPACE));) {
        char host[HOST_NAME_SIZE];
        int port = 0;
        if (host_and_port_parse(bytes_of(entry), host, &port) && !strcmp(host, url->host) &&
            (!port || port == url->port))
            return true;
    }
    return false;
}

static int add_python_index(struct indexes *indexes, const struct strings *settings,
                            enum index_kind kind, const char *location, struct error *err)
{
    auto_url struct url url = {0};
    if (!strncmp(location, "file:", strlen("file:")) && url_split(location, &url))
        return add_local_index(indexes, kind, url.target, err);
    if (!strstr(location, "://"))
        return add_local_index(indexes, kind, location, err);
    struct package_index *index = add_index(indexes, kind, location, &url);
    if (!index)
        return fail(err, EINVAL,
                    "one of pip's index-url, extra-index-url and find-links is neither a path nor "
                    "a valid http or https URL");
    if (!*index->authorization)
        read_netrc(indexes, index, url.host);
    replace(&index->proxy, variables_get(settings, "PIP_PROXY"));
    const char *bundle = variables_get(settings, "PIP_CERT");
    bundle = bundle ? bundle : getenv("REQUESTS_CA_BUNDLE");
    append_pem(&index->authorities, bundle ? bundle : getenv("CURL_CA_BUNDLE"));
    append_pem(&index->client_certificate, variables_get(settings, "PIP_CLIENT_CERT"));
    index->is_unverified = is_trusted_host(variables_get(settings, "PIP_TRUSTED_HOST"), &url);
    return 0;
}

static int add_python_indexes(struct indexes *indexes, const struct strings *settings,
                              enum index_kind kind, const char *list, struct error *err)
{
    auto_free char *copy = xstrdup(list ? list : "");
    int r = 0;
    for (char *rest = copy, *location; r >= 0 && (location = strsep(&rest, SPACE));)
        if (*location)
            r = add_python_index(indexes, settings, kind, location, err);
    return r;
}

static bool is_true_to_pip(const char *value)
{
    static const char *const words[] = {"1", "y", "yes", "t", "true", "on"};
    for (size_t i = 0; value && i < COUNT_OF(words); i++)
        if (!strcasecmp(value, words[i]))
            return true;
    return false;
}

static int read_python_indexes(struct indexes *indexes, struct error *err)
{
    auto_strings struct strings settings = {0};
    int r = pip_config_read(&settings, err);
    if (r >= 0 && !is_true_to_pip(variables_get(&settings, "PIP_NO_INDEX"))) {
        const char *first = variables_get(&settings, "PIP_INDEX_URL");
        r = add_python_index(indexes, &settings, INDEX_SIMPLE, first ? first : DEFAULT_PYTHON_INDEX,
                             err);
        if (r >= 0)
            r = add_python_indexes(indexes, &settings, INDEX_SIMPLE,
                                   variables_get(&settings, "PIP_EXTRA_INDEX_URL"), err);
    }
    return r < 0 ? r
                 : add_python_indexes(indexes, &settings, INDEX_FLAT,
                                      variables_get(&settings, "PIP_FIND_LINKS"), err);
}

/* npm */

static const char *setting_at(const json_t *settings, const char *address, const char *name)
{
    auto_free char *with_slash = xformat("%s/:%s", address, name);
    auto_free char *without = xformat("%s:%s", address, name);
    const char *value = json_text_member(settings, with_slash);
    return value ? value : json_text_member(settings, without);
}

/* `address` is such as "//example.com/npm". Returns whether it has a login. */
static bool read_npm_login(struct indexes *indexes, struct package_index *index,
                           const json_t *settings, const char *address)
{
    const char *token = setting_at(settings, address, "_authToken");
    const char *basic = setting_at(settings, address, "_auth");
    const char *user = setting_at(settings, address, "username");
    const char *password = setting_at(settings, address, "_password");
    auto_buffer struct buffer plain = {0};
    if (token)
        set_authorization(indexes, index, "Bearer", token);
    else if (basic && base64_parse(&plain, bytes_of(basic)) && plain.size) {
        char *rest = plain.data;
        user = strsep(&rest, ":");
        set_login(indexes, index, user, rest ? rest : "");
    } else if (basic)
        set_authorization(indexes, index, "Basic", basic);
    else if (user && password && base64_parse(&plain, bytes_of(password)))
        set_login(indexes, index, user, buffer_bytes(&plain).data);
    append_pem(&index->client_certificate, setting_at(settings, address, "certfile"));
    append_pem(&index->client_certificate, setting_at(settings, address, "keyfile"));
    return token || basic || user || *index->client_certificate;
}

/* "null" and "false" turn a setting off. */
static const char *npm_setting(const json_t *settings, const char *name)
{
    const char *value = json_text_member(settings, name);
    return value && *value && strcmp(value, "null") != 0 && strcmp(value, "false") != 0 ? value
                                                                                        : NULL;
}

static int add_registry(struct indexes *indexes, const json_t *settings, const char *name,
                        const char *location, struct error *err)
{
    auto_url struct url url = {0};
    struct package_index *index = add_index(indexes, INDEX_NPM, location, &url);
    if (!index || url.is_file)
        return fail(err, EINVAL, "npm's setting %s is not a valid http or https URL", name);
    free(index->scope);
    index->scope = xmemdup(name, *name == '@' ? strcspn(name, ":") : 0);

    /* The login of the longest part of the path applies. */
    auto_free char *address = xstrdup(strstr(index->url, "//"));
    for (char *end; (end = strrchr(address, '/')) > address + 1;) {
        *end = '\0';
        if (read_npm_login(indexes, index, settings, address))
            break;
    }
    if (strpbrk(index->authorization, "\r\n"))
        return fail(err, EINVAL, "the token of npm's %s holds a line break", name);
    const char *proxy = npm_setting(settings, "https-proxy");
    replace(&index->proxy, proxy ? proxy : npm_setting(settings, "proxy"));
    replace(&index->authorities, npm_setting(settings, "ca"));
    append_pem(&index->authorities, npm_setting(settings, "cafile"));
    append_pem(&index->authorities, getenv("NODE_EXTRA_CA_CERTS"));
    const char *is_strict = json_text_member(settings, "strict-ssl");
    index->is_unverified = is_strict && !strcmp(is_strict, "false");
    return 0;
}

static int read_registries(struct indexes *indexes, struct error *err)
{
    json_auto_t *settings = json_object();
    int r = npm_config_read(settings, err);
    const char *name = NULL, *usual = npm_setting(settings, "registry");
    const json_t *value = NULL;
    if (r >= 0)
        r = add_registry(indexes, settings, "registry", usual ? usual : DEFAULT_NPM_REGISTRY, err);
    json_object_foreach(settings, name, value)
    {
        if (r >= 0 && *name == '@' && bytes_end_with(bytes_of(name), ":registry"))
            r = add_registry(indexes, settings, name, json_string_value(value), err);
    }
    return r;
}

/* All of them */

int indexes_read(struct indexes *ret, struct error *err)
{
    auto_indexes struct indexes indexes = {0};
    int r = read_python_indexes(&indexes, err);
    if (r >= 0)
        r = read_registries(&indexes, err);
    if (r < 0) {
        error_add_context(err, "--allow-packages");
        return r;
    }
    *ret = indexes;
    indexes = (struct indexes){0};
    return 0;
}

#define TEXTS_OF(index)                                                           \
    {                                                                             \
        &(index)->url, &(index)->scope, &(index)->authorization, &(index)->proxy, \
            &(index)->authorities, &(index)->client_certificate                   \
    }

void indexes_free(struct indexes *indexes)
{
    for (size_t i = 0; i < indexes->count; i++) {
        char **texts[] = TEXTS_OF(&indexes->of[i]);
        for (size_t j = 0; j < COUNT_OF(texts); j++)
            free(*texts[j]);
    }
    free(indexes->of);
    strings_free(&indexes->secrets);
    strings_free(&indexes->host_paths);
    *indexes = (struct indexes){0};
}

void indexes_encode(const struct indexes *indexes, struct buffer *out)
{
    wire_add_strings(out, &indexes->secrets);
    wire_add_strings(out, &indexes->host_paths);
    wire_add_integer(out, (int64_t)indexes->count);
    for (size_t i = 0; i < indexes->count; i++) {
        wire_add_integer(out, indexes->of[i].kind);
        wire_add_integer(out, indexes->of[i].is_unverified);
        char **texts[] = TEXTS_OF(&indexes->of[i]);
        for (size_t j = 0; j < COUNT_OF(texts); j++)
            wire_add_text(out, *texts[j]);
    }
}

void indexes_decode(struct wire_reader *reader, struct indexes *ret)
{
    *ret = (struct indexes){0};
    wire_read_strings(reader, &ret->secrets);
    wire_read_strings(reader, &ret->host_paths);
    for (int64_t left = wire_read_integer(reader); left > 0 && !reader->broken; left--) {
        struct package_index *index = append_index(ret, (enum index_kind)wire_read_integer(reader));
        index->is_unverified = wire_read_integer(reader);
        char **texts[] = TEXTS_OF(index);
        for (size_t j = 0; j < COUNT_OF(texts); j++)
            replace(texts[j], wire_read_text(reader));
    }
}

void indexes_describe(const struct indexes *indexes, struct buffer *out)
{
    for (size_t i = 0; i < indexes->count; i++) {
        const struct package_index *index = &indexes->of[i];
        bool is_npm = index->kind == INDEX_NPM;
        auto_url struct url url = {0};
        if (!i || is_npm != (index[-1].kind == INDEX_NPM))
            buffer_format(out, "%s%s from ", i ? "; " : "", is_npm ? "npm" : "pip");
        else
            buffer_add_text(out, ", ");
        if (url_split(index->url, &url))
            buffer_format(out, "%s%s%s%s", url.is_file ? url.target : url.host,
                          *index->scope ? " for " : "", index->scope,
                          *index->authorization ? " (with a login)" : "");
    }
}
