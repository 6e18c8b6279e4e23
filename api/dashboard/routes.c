/* The dashboard's static files. They hold no data, so anyone may read them. */
#include "api/http/routing/route.h"
#include "base/assets.h"
#include "base/codec.h"
#include "base/media.h"

extern const struct asset dashboard_assets[];

/* The page shows what hostile programs print. Nothing inline runs, nothing loads from elsewhere,
 * and only result-frame.js may turn a string into markup. */
static const char content_security_policy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types result-frame";

static int respond_asset(struct request *request, const char *name, struct error *err)
{
    const struct asset *asset = asset_find(dashboard_assets, name);
    if (!asset)
        return refuse(err, ERROR_NOT_FOUND, "The dashboard has no such file");

    char digest[SHA256_HEX_SIZE];
    sha256_hex(asset_bytes(asset), digest);
    auto_buffer struct buffer etag = {0};
    buffer_format(&etag, "\"%s\"", digest);
    respond_header(request, "ETag", etag.data);
    /* Browsers revalidate at every load, so that an upgrade never mixes old modules with new
     * ones. */
    respond_header(request, "Cache-Control", "no-cache");
    respond_header(request, "Content-Security-Policy", content_security_policy);
    respond_header(request, "Referrer-Policy", "no-referrer");

    const char *cached_etags = request_header(request, "If-None-Match");
    if (cached_etags && strstr(cached_etags, etag.data))
        return respond_empty(request, 304);
    return respond_bytes(request, 200, media_type_of(name, true), asset_bytes(asset));
}

static int get_page(struct request *request, struct error *err)
{
    return respond_asset(request, "index.html", err);
}

static int get_file(struct request *request, struct error *err)
{
    return respond_asset(request, request_capture(request, "path"), err);
}

static void render_problem(struct request *request, const struct error *err)
{
    native_protocol.render_error(request, err);
}

/* Unknown query parameters are allowed, because mail and chat programs add their own to links. */
static const struct protocol dashboard_protocol = {"/dashboard", render_problem, false};

static const struct route routes[] = {
    {"GET", "/", ACCESS_PUBLIC, get_page},
    /* The frame of an HTML result asks for its stylesheet with "Origin: null". */
    {"GET", "/dashboard/{path...}", ACCESS_PUBLIC, get_file, .is_static = true},
};
ROUTES(routes, dashboard_protocol);
