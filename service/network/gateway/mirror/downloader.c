#include "network/gateway/mirror/downloader.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "network/gateway/tls.h"
#include "network/urls.h"
#include "sandbox/layout.h"

enum { MAX_REDIRECTS = 8, MAX_IGNORED_BYTES = 64 << 10, STALL_SECONDS = 100, OK = 200 };

static const struct indexes *indexes;
static X509_STORE **trust_stores; /* An index with no authorities of its own has NULL. */
static const char *http_proxy;

struct downloader {
    struct connection *connection;
    struct socket_source source;
    struct http_client *client;

    /* These are of the current request. */
    const struct download *download;
    const char *location;
    struct url url;
    bool is_own_origin, may_log_in;
    int status, dial_result;
    size_t ignored_bytes;
    char *redirect;
    struct error dial_error;
};

int downloaders_start(const struct gateway_settings *settings, struct error *err)
{
    indexes = &settings->indexes;
    http_proxy = settings->http_proxy;
    trust_stores = xcalloc(indexes->count, sizeof(X509_STORE *));
    for (size_t i = 0; i < indexes->count; i++) {
        const char *own = indexes->of[i].authorities;
        if (strstr(settings->trust_store, own + strspn(own, "\n")))
            continue;
        auto_free char *all = xformat("%s\n%s", settings->trust_store, own);
        if (!(trust_stores[i] = tls_load_trust_store(all)))
            return fail(err, EINVAL, "the certificate authorities of %s are not valid PEM",
                        indexes->of[i].kind == INDEX_NPM ? "npm" : "pip");
    }
    return 0;
}

/* Over the network */

static int connect_to_host(void *context)
{
    struct downloader *downloader = context;
    const char *proxy = indexes->of[downloader->download->index].proxy;
    struct dialer dialer = gateway_own_dialer;
    dialer.proxy = *proxy ? proxy : downloader->url.is_secure ? dialer.proxy : http_proxy;
    /* The operator has chosen this host, so it may have any address. */
    struct address_range everywhere[2];
    (void)address_range_parse("0.0.0.0/0", &everywhere[0]);
    (void)address_range_parse("::/0", &everywhere[1]);
    if (downloader->is_own_origin) {
        dialer.addresses.allowed = everywhere;
        dialer.addresses.allowed_count = COUNT_OF(everywhere);
    }
    return downloader->dial_result = dial(&dialer, downloader->url.host, downloader->url.port,
                                          downloader->connection->cancel, &downloader->dial_error);
}

static void adjust(void *context, CURL *easy)
{
    const struct downloader *downloader = context;
    const struct package_index *index = &indexes->of[downloader->download->index];
    (void)curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
    (void)curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    (void)curl_easy_setopt(easy, CURLOPT_SSL_CTX_DATA, trust_stores[downloader->download->index]);
    if (downloader->download->accept)
        (void)curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "gzip");
    if (downloader->is_own_origin && index->is_unverified) {
        (void)curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, 0L);
        (void)curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, 0L);
    }
    struct curl_blob certificate = {index->client_certificate, strlen(index->client_certificate),
                                    CURL_BLOB_COPY};
    if (downloader->is_own_origin && certificate.len) {
        (void)curl_easy_setopt(easy, CURLOPT_SSLCERT_BLOB, &certificate);
        (void)curl_easy_setopt(easy, CURLOPT_SSLKEY_BLOB, &certificate);
    }
}

static int on_head(void *context, const struct http_response *response)
{
    struct downloader *downloader = context;
    const struct download *download = downloader->download;
    const char *location = headers_get(&response->headers, "Location");
    const char *type = headers_get(&response->headers, "Content-Type");
    downloader->status = response->status;
    if (response->status / 100 == 3 && location)
        downloader->redirect = url_resolve(downloader->location, location);
    if (response->status == OK && download->on_start)
        download->on_start(download->context, downloader->location, type && strstr(type, "json"));
    return 0;
}

static int on_body(void *context, struct bytes piece)
{
    struct downloader *downloader = context;
    if (downloader->status == OK)
        return downloader->download->on_body(downloader->download->context, piece);
    /* Reading a short body to its end keeps the connection. */
    return (downloader->ignored_bytes += piece.size) > MAX_IGNORED_BYTES ? -EMSGSIZE : 0;
}

static int explain_status(const struct downloader *downloader, struct error *err)
{
    const char *host = downloader->url.host;
    int status = downloader->status;
    if (status == 404 || status == 410)
        return fail(err, ENOENT, "%s does not have it", host);
    if (status == 401 || status == 403)
        return fail(err, EPERM, "%s answered %d, %s", host, status,
                    downloader->may_log_in
                        ? "so the operator should check the service's login there"
                        : "and gets no login after a link or a redirect");
    return fail(err, EIO, "%s answered %d", host, status);
}

static int request(struct downloader *downloader, struct error *err)
{
    const struct download *download = downloader->download;
    const char *login = indexes->of[download->index].authorization;
    auto_strings struct strings headers = {0};
    strings_add(&headers, "User-Agent: cordon/" CORDON_VERSION);
    strings_add_owned(&headers, xformat("Accept: %s", download->accept ? download->accept : "*/*"));
    if (downloader->may_log_in && *login)
        strings_add_owned(&headers, xformat("Authorization: %s", login));
    const struct http_fetch fetch = {
        .origin = downloader->url.origin,
        .method = "GET",
        .target = downloader->url.target,
        .headers = &headers,
        .body_size = NO_BODY,
        .adjust = adjust,
        .on_head = on_head,
        .on_body = on_body,
        .context = downloader,
    };
    downloader->status = downloader->dial_result = 0;
    downloader->ignored_bytes = 0;
    struct error cause;
    int r = http_fetch(downloader->client, &fetch, &cause);
    if (downloader->status && downloader->status != OK)
        return downloader->redirect ? 0 : explain_status(downloader, err);
    if (r == -ENOTCONN && downloader->dial_result == -EACCES)
        return fail(err, EACCES, "the index links to %s, but %s, and that needs --allow-address",
                    downloader->url.host, downloader->dial_error.message);
    if (r == -ENOTCONN && downloader->dial_result == -ECANCELED)
        return -ECANCELED;
    if (r == -ENOTCONN || r == -EIO || r == -EKEYREJECTED)
        return fail(err, EIO, "%s could not be reached: %s", downloader->url.host,
                    r == -ENOTCONN ? downloader->dial_error.message : cause.message);
    return r;
}

/* From this host */

static int list_folder(const struct download *download, const char *path)
{
    auto_free char *inside = xformat(HOST_DIRECTORY "%s", path);
    auto_directory DIR *folder = directory_open_at(AT_FDCWD, inside);
    int r = 0;
    for (const char *name; r >= 0 && folder && (name = directory_next(folder));) {
        auto_free char *anchor = xformat("<a href=\"%s\">", name);
        if (!strpbrk(name, "\"&:"))
            r = download->on_body(download->context, bytes_of(anchor));
    }
    return r;
}

static int read_local(const struct download *download, char *path, struct error *err)
{
    path_normalize(path);
    auto_free char *inside = xformat(HOST_DIRECTORY "%s", path);
    auto_close int fd = open(inside, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail(err, errno == ENOENT ? ENOENT : EIO, "cannot read it on this host: %s",
                    strerror(errno));
    bool is_folder = S_ISDIR(status.st_mode) && download->accept;
    auto_free char *url = url_of_path(path);
    auto_free char *base = xformat(is_folder ? "%s/" : "%s", url);
    if (download->on_start)
        download->on_start(download->context, base, false);
    if (is_folder) {
        int page = openat(fd, "index.html", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        close_fd(&fd);
        fd = page;
        int r = list_folder(download, path);
        if (r < 0 || fd < 0)
            return r;
    }
    int r = read_in_pieces(fd, download->on_body, download->context);
    return r == -EIO ? fail(err, EIO, "cannot read it on this host") : r;
}

/* Either */

int read_in_pieces(int fd, int (*on_piece)(void *context, struct bytes piece), void *context)
{
    char data[64 << 10];
    for (ssize_t got; (got = read(fd, data, sizeof data));) {
        int r = got < 0 ? -EIO : on_piece(context, (struct bytes){data, (size_t)got});
        if (r < 0)
            return r;
    }
    return 0;
}

int downloader_get(struct downloader *downloader, const struct download *download,
                   struct error *err)
{
    auto_url struct url own = {0};
    auto_free char *location = xstrdup(download->url);
    (void)url_split(indexes->of[download->index].url, &own);
    downloader->download = download;
    for (int redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        url_free(&downloader->url);
        if (!url_split(location, &downloader->url) || (downloader->url.is_file && redirects))
            return fail(err, EIO, "the index links to an address that is not valid");
        if (downloader->url.is_file)
            return read_local(download, downloader->url.target, err);
        downloader->location = location;
        downloader->is_own_origin = own.origin && !strcmp(downloader->url.origin, own.origin);
        downloader->may_log_in = downloader->is_own_origin && !redirects;
        int r = request(downloader, err);
        if (!downloader->redirect)
            return r;
        free(location);
        location = TAKE(downloader->redirect);
    }
    return fail(err, EIO, "%s redirects too often", downloader->url.host);
}

struct downloader *downloader_new(struct connection *connection)
{
    struct downloader *downloader = NEW(struct downloader);
    downloader->connection = connection;
    downloader->source = (struct socket_source){connect_to_host, downloader};
    downloader->client = http_client_new(connection, &downloader->source);
    return downloader;
}

void downloader_free(struct downloader **downloader)
{
    http_client_free(&(*downloader)->client);
    url_free(&(*downloader)->url);
    free(TAKE(*downloader));
}
