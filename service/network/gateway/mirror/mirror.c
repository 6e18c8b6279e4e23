/* A request names a project, and perhaps one of its files: see routes.h. A page is always fetched
 * anew, so a release is there as soon as it is published. A file is served only if the project's
 * page links to it, from the cache if it is there.
 *
 * No sandbox can poison the cache, since none of its bytes go in. A file whose page gives a digest
 * is kept only if it matches. One with no digest could change, so it is kept only briefly. */
#include "network/gateway/mirror/mirror.h"

#include <microhttpd.h>
#include <nettle/base16.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "network/gateway/mask.h"
#include "network/gateway/mirror/cache.h"
#include "network/gateway/mirror/downloader.h"
#include "network/gateway/mirror/listing.h"
#include "sandbox/layout.h"

#define PYTHON_TYPES "application/vnd.pypi.simple.v1+json, text/html;q=0.1"
#define NPM_BRIEF_TYPE "application/vnd.npm.install-v1+json"

/* A link may be signed for a short time. */
enum { LINKS_SECONDS = 120, UNVERIFIED_FILE_SECONDS = 600 };
enum { MAX_PAGES_PER_SANDBOX = 8, MAX_PAGE_BYTES = 512 << 20, MAX_LINKS_BYTES = 64 << 20 };

static const struct gateway_settings *settings;
static struct mirror_counts *counts;

struct exchange {
    struct connection *connection;
    struct http_server *server;
    struct downloader *downloader;
    struct mask mask;

    /* These are of the current request. */
    const struct http_request *request;
    struct route route;
    struct listing listing;
    size_t page_bytes;
    bool has_answered;
    struct cache_draft draft;
    EVP_MD_CTX *digest;
    struct error err;
};

/* Answering. No header and no error of an index is passed on, and what is passed on is masked. */

static int respond(struct exchange *exchange, int status, const char *type, int64_t size)
{
    auto_strings struct strings headers = {0};
    strings_add_owned(&headers, xformat("Content-Type: %s", type));
    /* A copy in the sandbox would count toward its disk_mb. */
    strings_add(&headers, "Cache-Control: no-store");
    exchange->has_answered = true;
    return http_respond(exchange->server, status, MHD_get_reason_phrase_for((unsigned)status),
                        &headers, size);
}

static const char *content_type(const struct route *route)
{
    return *route->file    ? "application/octet-stream"
           : route->is_npm ? "application/json"
                           : "text/html; charset=utf-8";
}

static int send_unmasked(void *context, struct bytes piece)
{
    struct exchange *exchange = context;
    int r = exchange->has_answered
                ? 0
                : respond(exchange, MHD_HTTP_OK, content_type(&exchange->route), UNKNOWN_SIZE);
    cache_append(&exchange->draft, piece);
    if (exchange->digest)
        (void)EVP_DigestUpdate(exchange->digest, piece.data, piece.size);
    return r < 0 || http_write_body(exchange->server, piece) < 0 ? -ECANCELED : 0;
}

static int send_piece(void *context, struct bytes piece)
{
    struct exchange *exchange = context;
    auto_buffer struct buffer masked = {0};
    mask_write(&exchange->mask, piece, &masked);
    return send_unmasked(exchange, buffer_bytes(&masked));
}

static int send_held_bytes(struct exchange *exchange)
{
    auto_buffer struct buffer masked = {0};
    mask_end(&exchange->mask, &masked);
    return send_unmasked(exchange, buffer_bytes(&masked));
}

/* A failure may name a host that the index chose, so it is masked. The mirror's other messages must
 * not be: they quote the request, with which a program could then test guesses at a login. */
static int fetch(struct exchange *exchange, const struct download *download)
{
    int r = downloader_get(exchange->downloader, download, &exchange->err);
    if (r >= 0 || r == -ECANCELED)
        return r;
    buffer_free(&exchange->mask.held);
    auto_free char *text = mask_text(&exchange->mask, bytes_of(exchange->err.message));
    return fail(&exchange->err, -r, "%s", text);
}

/* All but a missing project or file is a denial too, since pip shows nothing of this answer. */
static int send_failure(struct exchange *exchange, int failure)
{
    buffer_free(&exchange->mask.held);
    const char *text = exchange->err.message;
    if (failure != -ENOENT)
        connection_refuse(exchange->connection, REFUSAL_MIRROR, text);
    if (exchange->has_answered)
        return failure;
    int status = failure == -ENOENT ? MHD_HTTP_NOT_FOUND
                 : failure == -EIO  ? MHD_HTTP_BAD_GATEWAY
                                    : MHD_HTTP_FORBIDDEN;
    json_auto_t *problem = json_pack("{s:o}", "error", json_of_text(text));
    auto_buffer struct buffer body = {0};
    json_add_to(&body, problem, 0);
    int r = respond(exchange, status, "application/json", (int64_t)body.size);
    return r < 0 ? r : http_write_body(exchange->server, buffer_bytes(&body));
}

/* Pages */

/* A registry for the project's scope is the only one that is asked. */
static bool has_project(size_t number, const struct route *route)
{
    const struct indexes *indexes = &settings->indexes;
    if (!route->is_npm)
        return indexes->of[number].kind != INDEX_NPM;
    struct bytes scope = {route->project, strcspn(route->project, "/")};
    size_t chosen = SIZE_MAX;
    for (size_t i = 0; i < indexes->count; i++)
        if (indexes->of[i].kind == INDEX_NPM &&
            (!*indexes->of[i].scope || bytes_equal(scope, bytes_of(indexes->of[i].scope))))
            chosen = i;
    return number == chosen;
}

static char *page_url(const struct package_index *index, const char *project)
{
    const char *slash = strchr(project, '/');
    if (index->kind == INDEX_FLAT)
        return xstrdup(index->url);
    if (slash)
        return xformat("%s%.*s%%2f%s", index->url, (int)(slash - project), project, slash + 1);
    return xformat(index->kind == INDEX_NPM ? "%s%s" : "%s%s/", index->url, project);
}

static void begin_page(void *context, const char *url, bool is_json)
{
    struct exchange *exchange = context;
    listing_begin(&exchange->listing, exchange->listing.index, url, is_json);
}

static int refuse_page(struct exchange *exchange)
{
    return fail(&exchange->err, EBADMSG, "the index's page for %s is malformed or too large",
                exchange->route.project);
}

/* npm's page is sent as it comes, but only once it has listed a file. Until then it could be any
 * route of the registry that is named like a project. */
static int read_page(void *context, struct bytes piece)
{
    struct exchange *exchange = context;
    struct listing *listing = &exchange->listing;
    if ((exchange->page_bytes += piece.size) > MAX_PAGE_BYTES || !listing_read(listing, piece))
        return refuse_page(exchange);
    if (!exchange->route.is_npm || !listing->links.size)
        return 0;
    int r = *exchange->route.file ? 0 : send_piece(exchange, buffer_bytes(&listing->page));
    buffer_free(&listing->page);
    return r;
}

static int list_at(struct exchange *exchange, size_t number)
{
    const struct package_index *index = &settings->indexes.of[number];
    auto_free char *url = page_url(index, exchange->route.project);
    struct download download = {number, url, PYTHON_TYPES, begin_page, read_page, exchange};
    if (exchange->route.is_npm) {
        const char *wanted = headers_get(&exchange->request->headers, "Accept");
        bool is_brief = *exchange->route.file || (wanted && strstr(wanted, NPM_BRIEF_TYPE));
        download.accept = is_brief ? NPM_BRIEF_TYPE ", application/json;q=0.8" : "application/json";
    }
    listing_begin(&exchange->listing, number, url, false);
    if (index->kind == INDEX_FLAT && is_python_archive(url)) {
        listing_add_file(&exchange->listing, url);
        return 0;
    }
    int r = fetch(exchange, &download);
    return r >= 0 && !listing_end(&exchange->listing) ? refuse_page(exchange) : r;
}

/* An index that fails makes the whole fail. Otherwise its outage would let another index supply a
 * package of the same name. Some indexes answer 403 for any project that they lack. */
static int list_at_all(struct exchange *exchange)
{
    struct error refusal = {0};
    for (size_t i = 0; i < settings->indexes.count; i++) {
        int r = has_project(i, &exchange->route) ? list_at(exchange, i) : 0;
        if (r == -EPERM)
            refusal = exchange->err;
        else if (r < 0 && r != -ENOENT)
            return r == -EBADMSG ? -EIO : r;
    }
    if (exchange->listing.links.size)
        return 0;
    if (*refusal.message)
        return fail(&exchange->err, EPERM, "%s", refusal.message);
    return fail(&exchange->err, ENOENT, "no index has %s", exchange->route.project);
}

/* A sandbox reads only a few pages at once, since each may take megabytes of memory. */
static int take_turn(struct connection *connection)
{
    enum { PAUSE_MS = 5 };
    while (++connection->attachment->pages_in_progress > MAX_PAGES_PER_SANDBOX) {
        connection->attachment->pages_in_progress--;
        if (await_fd(connection->cancel, POLLIN, deadline_in_ms(PAUSE_MS)) >= 0)
            return -ECANCELED;
    }
    return 0;
}

static void make_links_key(const struct route *route, char key[SHA256_HEX_SIZE])
{
    struct fingerprint fingerprint;
    fingerprint_begin(&fingerprint);
    fingerprint_add(&fingerprint, bytes_of(route->is_npm ? "npm links" : "python links"));
    fingerprint_add(&fingerprint, bytes_of(route->project));
    for (size_t i = 0; i < settings->indexes.count; i++)
        fingerprint_add(&fingerprint, bytes_of(settings->indexes.of[i].url));
    fingerprint_end(&fingerprint, key);
}

static int list_project(struct exchange *exchange)
{
    int r = list_at_all(exchange);
    if (r < 0)
        return r;
    char key[SHA256_HEX_SIZE];
    make_links_key(&exchange->route, key);
    auto_cache_draft struct cache_draft draft = cache_begin();
    cache_append(&draft, buffer_bytes(&exchange->listing.links));
    cache_commit(&draft, key, false);
    return 0;
}

static int serve_page(struct exchange *exchange)
{
    int r = take_turn(exchange->connection);
    if (r < 0)
        return r;
    r = list_project(exchange);
    if (r >= 0 && !exchange->route.is_npm)
        r = send_piece(exchange, bytes_of("<!DOCTYPE html>\n"));
    if (r >= 0)
        r = send_piece(exchange, buffer_bytes(&exchange->listing.page));
    listing_free(&exchange->listing);
    exchange->connection->attachment->pages_in_progress--;
    return r < 0 ? r : send_held_bytes(exchange) < 0 ? -ECANCELED : MIRROR_PAGE;
}

/* Files */

/* `storage` gets the texts of the link. */
static int find_link(struct exchange *exchange, struct link *ret, struct strings *storage)
{
    int r = take_turn(exchange->connection);
    if (r < 0)
        return r;
    const struct route *route = &exchange->route;
    struct buffer *links = &exchange->listing.links;
    char key[SHA256_HEX_SIZE];
    make_links_key(route, key);
    auto_close int known = cache_find(key, LINKS_SECONDS);
    if (known < 0 || read_all(known, MAX_LINKS_BYTES, links) < 0 ||
        !links_find(buffer_bytes(links), route->file, ret)) {
        buffer_free(links);
        r = list_project(exchange);
        if (r >= 0 && !links_find(buffer_bytes(links), route->file, ret))
            r = fail(&exchange->err, ENOENT, "the page of %s links to no such file",
                     route->project);
    }
    if (r >= 0) {
        strings_add(storage, ret->url);
        strings_add(storage, ret->digest);
        *ret = (struct link){ret->index, storage->items[0], storage->items[1]};
    }
    listing_free(&exchange->listing);
    exchange->connection->attachment->pages_in_progress--;
    return r;
}

static EVP_MD_CTX *begin_digest(const char *expected)
{
    auto_free char *algorithm = xmemdup(expected, strcspn(expected, "="));
    EVP_MD_CTX *digest = EVP_MD_CTX_new();
    if (!*expected || !EVP_DigestInit(digest, EVP_get_digestbyname(algorithm)))
        EVP_MD_CTX_free(TAKE(digest));
    return digest;
}

static bool has_digest(EVP_MD_CTX *digest, const char *expected)
{
    unsigned char raw[EVP_MAX_MD_SIZE];
    char hex[2 * EVP_MAX_MD_SIZE + 1] = "";
    unsigned size = 0;
    if (EVP_DigestFinal(digest, raw, &size))
        base16_encode_update(hex, size, raw);
    return !strcasecmp(hex, strchr(expected, '=') + 1);
}

static int download_file(struct exchange *exchange, const struct link *link, const char *key)
{
    if (*link->url != 'f') /* One of this host's own files needs no copy. */
        exchange->draft = cache_begin();
    const struct download download = {link->index, link->url, .on_body = send_piece,
                                      .context = exchange};
    int r = fetch(exchange, &download);
    if (r >= 0)
        r = send_held_bytes(exchange);
    if (r < 0)
        return r;
    if (exchange->digest && !has_digest(exchange->digest, link->digest))
        return fail(&exchange->err, EIO, "%.100s does not have the digest that the index gives",
                    exchange->route.file);
    cache_commit(&exchange->draft, key, true);
    return MIRROR_DOWNLOADED;
}

static int serve_file(struct exchange *exchange)
{
    auto_strings struct strings storage = {0};
    struct link link;
    int r = find_link(exchange, &link, &storage);
    if (r < 0)
        return r;
    if (!strcmp(exchange->request->method, "HEAD"))
        return send_held_bytes(exchange) < 0 ? -ECANCELED : MIRROR_PAGE;

    exchange->digest = begin_digest(link.digest);
    char key[SHA256_HEX_SIZE];
    struct fingerprint fingerprint;
    fingerprint_begin(&fingerprint);
    fingerprint_add(&fingerprint, bytes_of(exchange->route.project));
    fingerprint_add(&fingerprint, bytes_of(exchange->route.file));
    fingerprint_add(&fingerprint, bytes_of(exchange->digest ? link.digest : link.url));
    fingerprint_end(&fingerprint, key);
    auto_close int fd = cache_find(key, exchange->digest ? ANY_AGE : UNVERIFIED_FILE_SECONDS);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return download_file(exchange, &link, key);

    EVP_MD_CTX_free(TAKE(exchange->digest));
    r = respond(exchange, MHD_HTTP_OK, content_type(&exchange->route), status.st_size);
    return r < 0 || read_in_pieces(fd, send_unmasked, exchange) < 0 ? -ECANCELED : MIRROR_CACHED;
}

/* Connections */

/* Returns an enum mirror_result, or a negative errno. */
static int serve_route(struct exchange *exchange)
{
    const struct http_request *request = exchange->request;
    bool is_npm = !strcmp(exchange->connection->host, NPM_MIRROR);
    if ((strcmp(request->method, "GET") != 0 && strcmp(request->method, "HEAD") != 0) ||
        !route_parse(is_npm, request->target, &exchange->route))
        return fail(&exchange->err, EINVAL,
                    "it serves only projects' pages and their files, and not %.20s %.100s",
                    request->method, request->target);
    exchange->listing = (struct listing){&exchange->route, &settings->indexes};
    return *exchange->route.file ? serve_file(exchange) : serve_page(exchange);
}

static int serve_request(struct exchange *exchange)
{
    exchange->page_bytes = 0;
    exchange->has_answered = false;
    int r = serve_route(exchange);
    cache_abandon(&exchange->draft);
    EVP_MD_CTX_free(TAKE(exchange->digest));
    if (r == -ECANCELED)
        return r;
    counts->requests[r >= 0         ? r
                     : r == -ENOENT ? MIRROR_MISSING
                     : r == -EINVAL ? MIRROR_REFUSED
                                    : MIRROR_FAILED]++;
    if (r < 0)
        r = send_failure(exchange, r);
    return r < 0 ? r : http_end_body(exchange->server);
}

void mirror_serve(struct connection *connection)
{
    connection_skip_settling(connection);
    connection->destination->count++;
    auto_downloader struct downloader *downloader = downloader_new(connection);
    auto_http_server struct http_server *server = http_server_new(connection);
    struct exchange exchange = {connection, server, downloader, .draft.fd = -1};
    for (size_t i = 0; i < settings->indexes.secrets.count; i++)
        mask_add_secret(&exchange.mask, settings->indexes.secrets.items[i], "********");
    while ((exchange.request = http_next_request(server)) && serve_request(&exchange) >= 0) {
    }
    mask_free(&exchange.mask);
    http_finish(server);
}

int mirror_prepare(const struct gateway_settings *given, struct error *err)
{
    settings = given;
    counts = mmap(NULL, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, GATEWAY_COUNTS_FD, 0);
    if (counts == MAP_FAILED)
        return fail(err, errno, "cannot map the mirror's counts: %m");
    return downloaders_start(settings, err);
}

void mirror_start(void)
{
    cache_open(CACHE_DIRECTORY, settings->cache_bytes, &counts->cache_bytes);
}
