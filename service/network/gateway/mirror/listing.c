#include "network/gateway/mirror/listing.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/codec.h"
#include "base/json.h"
#include "network/urls.h"
#include "sandbox/layout.h"

enum { MAX_HELD_BYTES = 32 << 20 };

/* Links */

static bool is_digest(const char *text)
{
    static const char *const algorithms[] = {
        "sha256=", "sha512=", "sha384=", "sha224=", "sha1=", "md5="};
    for (size_t i = 0; i < COUNT_OF(algorithms); i++)
        if (bytes_start_with(bytes_of(text), algorithms[i])) {
            const char *hex = text + strlen(algorithms[i]);
            return *hex && !hex[strspn(hex, "0123456789abcdefABCDEF")];
        }
    return false;
}

/* Of two files with one name, the first counts. Only a folder of this host may link to a file. */
static bool add_link(struct listing *listing, const char *name, const char *url, const char *digest)
{
    const char *own = listing->indexes->of[listing->index].url;
    if (!url || !is_plain_file_name(name) || json_object_get(listing->names, name) ||
        (*url == 'f' && *own != 'f'))
        return false;
    (void)json_object_set_new(listing->names, name, json_true());
    wire_add_text(&listing->links, name);
    wire_add_integer(&listing->links, (int64_t)listing->index);
    wire_add_text(&listing->links, url);
    wire_add_text(&listing->links, is_digest(digest) ? digest : "");
    return true;
}

bool links_find(struct bytes links, const char *file, struct link *ret)
{
    for (struct wire_reader reader = {links}; reader.rest.size && !reader.broken;) {
        bool is_wanted = !strcmp(wire_read_text(&reader), file);
        struct link link = {(size_t)wire_read_integer(&reader)};
        link.url = wire_read_text(&reader);
        link.digest = wire_read_text(&reader);
        if (is_wanted && !reader.broken) {
            *ret = link;
            return true;
        }
    }
    return false;
}

/* Python: PEP 503 and PEP 691 */

/* All but the first may be NULL. */
struct python_file {
    const char *reference, *name, *digest;
    const char *metadata; /* It is a digest or "true" if the metadata is a file of its own. */
    const char *requires_python, *yanked, *upload_time;
};

static void add_attribute(struct buffer *page, const char *name, const char *value)
{
    if (!value)
        return;
    buffer_format(page, " %s=\"", name);
    for (; *value; value++)
        if (strchr("<>&\"", *value))
            buffer_format(page, "&#%d;", *value);
        else
            buffer_add(page, value, 1);
    buffer_add_text(page, "\"");
}

static bool belongs_to_project(const struct listing *listing, const char *file)
{
    auto_free char *name = xstrdup(file);
    normalize_python_name(name);
    size_t size = strlen(listing->route->project);
    return !strncmp(name, listing->route->project, size) && name[size] == '-' &&
           isdigit((unsigned char)name[size + 1]);
}

static char *last_part_of(const char *url)
{
    size_t end = strcspn(url, "?");
    const char *slash = memrchr(url, '/', end);
    return percent_decoded((struct bytes){slash + 1, (size_t)(url + end - slash - 1)});
}

static void add_python_file(struct listing *listing, struct python_file file)
{
    auto_free char *url = file.reference ? url_resolve(listing->base, file.reference) : NULL;
    if (!url)
        return;
    auto_free char *name = file.name ? xstrdup(file.name) : last_part_of(url);
    const char *fragment = strchr(file.reference, '#');
    const char *digest = file.digest ? file.digest : fragment ? fragment + 1 : "";
    bool is_flat = listing->indexes->of[listing->index].kind == INDEX_FLAT;
    if (!is_python_archive(name) || (is_flat && !belongs_to_project(listing, name)) ||
        !add_link(listing, name, url, digest))
        return;

    struct buffer *page = &listing->page;
    buffer_format(page, "<a href=\"/simple/%s/%s%s%s\"", listing->route->project, name,
                  is_digest(digest) ? "#" : "", is_digest(digest) ? digest : "");
    if (file.metadata && (is_digest(file.metadata) || !strcmp(file.metadata, "true"))) {
        int path_size = (int)strcspn(url, "?");
        auto_free char *its_name = xformat("%s.metadata", name);
        auto_free char *its_url = xformat("%.*s.metadata%s", path_size, url, url + path_size);
        (void)add_link(listing, its_name, its_url, file.metadata);
        /* A pip that knows only the older name of this attribute mistakes some projects for others
         * when it uses it. */
        add_attribute(page, "data-core-metadata", file.metadata);
    }
    add_attribute(page, "data-requires-python", file.requires_python);
    add_attribute(page, "data-yanked", file.yanked);
    add_attribute(page, "data-upload-time", file.upload_time);
    buffer_format(page, ">%s</a>\n", name);
}

void listing_add_file(struct listing *listing, const char *reference)
{
    add_python_file(listing, (struct python_file){reference});
}

static void on_tag(void *context, const char *name, const json_t *attributes)
{
    struct listing *listing = context;
    const char *reference = json_text_member(attributes, "href");
    auto_free char *base =
        reference && !strcmp(name, "base") ? url_resolve(listing->base, reference) : NULL;
    if (base) {
        free(listing->base);
        listing->base = TAKE(base);
    }
    if (strcmp(name, "a") != 0)
        return;
    const char *metadata = json_text_member(attributes, "data-core-metadata");
    struct python_file file = {
        .reference = reference,
        .metadata = metadata ? metadata : json_text_member(attributes, "data-dist-info-metadata"),
        .requires_python = json_text_member(attributes, "data-requires-python"),
        .yanked = json_text_member(attributes, "data-yanked"),
        .upload_time = json_text_member(attributes, "data-upload-time"),
    };
    add_python_file(listing, file);
}

/* Returns the best of an object of hashes, or NULL. */
static char *digest_among(json_t *hashes)
{
    const char *algorithm = "sha256";
    if (!json_text_member(hashes, algorithm))
        algorithm = json_object_iter_key(json_object_iter(hashes));
    const char *hex = algorithm ? json_text_member(hashes, algorithm) : NULL;
    return hex ? xformat("%s=%s", algorithm, hex) : NULL;
}

static void on_python_file(void *context, __attribute__((unused)) const char *key,
                           struct bytes text)
{
    json_auto_t *object = json_loadb(text.data, text.size, 0, NULL);
    json_t *metadata = json_member(object, "core-metadata");
    const json_t *yanked = json_member(object, "yanked");
    auto_free char *digest = digest_among(json_member(object, "hashes"));
    auto_free char *metadata_digest = digest_among(metadata);
    struct python_file file = {
        .reference = json_text_member(object, "url"),
        .name = json_text_member(object, "filename"),
        .digest = digest,
        .metadata = json_is_true(metadata) ? "true" : metadata_digest,
        .requires_python = json_text_member(object, "requires-python"),
        .yanked = json_is_true(yanked) ? "" : json_string_value(yanked),
        .upload_time = json_text_member(object, "upload-time"),
    };
    add_python_file(context, file);
}

/* npm */

static char *npm_digest(const json_t *distribution)
{
    const char *integrity = json_text_member(distribution, "integrity");
    const char *dash = integrity ? strchr(integrity, '-') : NULL;
    auto_buffer struct buffer raw = {0};
    if (!dash || !base64_parse(&raw, (struct bytes){dash + 1, strcspn(dash + 1, " ?")})) {
        const char *shasum = json_text_member(distribution, "shasum");
        return xformat("sha1=%s", shasum ? shasum : "");
    }
    struct buffer digest = {0};
    buffer_format(&digest, "%.*s=", (int)(dash - integrity), integrity);
    for (size_t i = 0; i < raw.size; i++)
        buffer_format(&digest, "%02x", (unsigned char)raw.data[i]);
    return buffer_take(&digest);
}

static char *tarball_url(const struct listing *listing, const char *reference)
{
    const char *registry = listing->indexes->of[listing->index].url;
    /* As npm does, this takes an address at the default registry to mean the one that is set. */
    auto_free char *moved =
        bytes_start_with(bytes_of(reference), DEFAULT_NPM_REGISTRY)
            ? xformat("%s%s", registry, reference + strlen(DEFAULT_NPM_REGISTRY))
            : xstrdup(reference);
    auto_free char *url = url_resolve(listing->base, moved);
    if (!url)
        return NULL;
    /* Some registries let an author choose the address, which must not be a route such as
     * /-/whoami. Below a project, "/-/" is followed by an archive. */
    auto_free char *path = percent_decoded((struct bytes){url, strcspn(url, "?")});
    bool is_api = strstr(path, "/-/") && !bytes_end_with(bytes_of(path), ".tgz");
    return is_api ? NULL : TAKE(url);
}

/* The file gets the name that it would have at the default registry, so that the addresses in a
 * lock file work too. */
static void on_distribution(void *context, const char *version, struct bytes text)
{
    struct listing *listing = context;
    const char *project = listing->route->project, *slash = strchr(project, '/');
    json_auto_t *distribution = json_loadb(text.data, text.size, 0, NULL);
    const char *reference = json_text_member(distribution, "tarball");
    auto_free char *name = xformat("%s-%s.tgz", slash ? slash + 1 : project, version);
    auto_free char *url = reference ? tarball_url(listing, reference) : NULL;
    auto_free char *digest = npm_digest(distribution);
    if (!add_link(listing, name, url, digest)) {
        buffer_add_text(&listing->page, "{}");
        return;
    }
    (void)json_object_set_new(distribution, "tarball",
                              json_sprintf("http://" NPM_MIRROR "/%s/-/%s", project, name));
    json_add_to(&listing->page, distribution, 0);
}

/* Any page */

static void forget_page(struct listing *listing)
{
    free(TAKE(listing->base));
    json_scanner_free(&listing->json);
    html_scanner_free(&listing->html);
}

void listing_begin(struct listing *listing, size_t index, const char *url, bool is_json)
{
    static const char *const python_path[] = {"files", "*", NULL};
    static const char *const npm_path[] = {"versions", "*", "dist", NULL};
    forget_page(listing);
    listing->index = index;
    listing->base = xstrdup(url);
    listing->is_json = is_json || listing->route->is_npm;
    listing->names = listing->names ? listing->names : json_object();
    listing->html = (struct html_scanner){on_tag, listing};
    listing->json = listing->route->is_npm
                        ? (struct json_scanner){npm_path, on_distribution, listing, &listing->page}
                        : (struct json_scanner){python_path, on_python_file, listing};
}

bool listing_read(struct listing *listing, struct bytes piece)
{
    if (!listing->is_json)
        html_scan(&listing->html, piece);
    return (!listing->is_json || json_scan(&listing->json, piece)) &&
           listing->page.size + listing->links.size <= MAX_HELD_BYTES;
}

bool listing_end(struct listing *listing)
{
    return !listing->is_json || listing->json.has_ended;
}

void listing_free(struct listing *listing)
{
    forget_page(listing);
    buffer_free(&listing->page);
    buffer_free(&listing->links);
    json_decref(TAKE(listing->names));
}
