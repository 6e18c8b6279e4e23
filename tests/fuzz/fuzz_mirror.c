/* What the package mirror reads: a sandbox's target, an index's pages, and npm's settings. */
#include <sys/param.h>

#include "fuzz.h"
#include "network/gateway/mirror/listing.h"
#include "network/npm_config.h"
#include "network/urls.h"

static void try_target(bool is_npm, const char *target)
{
    struct route route;
    if (!route_parse(is_npm, target, &route))
        return;
    /* The project is put after an index's URL, and must stay one step below it. */
    const char *name = *route.project == '@' ? strchr(route.project, '/') + 1 : route.project;
    must(*name && !strchr(".-", *name) && !strpbrk(name, "/%?#\\ \r\n"));
    must(!*route.file || is_plain_file_name(route.file));
}

static bool read_page(struct listing *listing, bool is_json, struct bytes page, size_t piece_size)
{
    listing_begin(listing, 0, listing->indexes->of->url, is_json);
    for (size_t size; (size = MIN(piece_size, page.size)); page = bytes_after(page, size))
        if (!listing_read(listing, (struct bytes){page.data, size}))
            return false;
    return listing_end(listing);
}

static void check_links(struct bytes links)
{
    for (struct wire_reader reader = {links}; reader.rest.size;) {
        const char *name = wire_read_text(&reader);
        struct link link;
        must(is_plain_file_name(name) && links_find(links, name, &link));
        auto_url struct url url = {0};
        must(!url_split(link.url, &url) || (!url.is_file && !strpbrk(url.target, " \r\n")));
        for (int others = 3; others--;)
            (void)wire_read(&reader);
    }
}

static void try_page(enum index_kind kind, bool is_json, struct bytes page)
{
    const struct indexes indexes = {&(struct package_index){kind, "https://index.test/p/"}, 1};
    const struct route route = {kind == INDEX_NPM, "a"};
    auto_listing struct listing whole = {&route, &indexes}, cut = {&route, &indexes};
    bool is_valid = read_page(&whole, is_json, page, page.size);
    must(is_valid == read_page(&cut, is_json, page, piece_size_for(page.size)));
    must(!is_valid || bytes_equal(buffer_bytes(&whole.page), buffer_bytes(&cut.page)));
    check_links(buffer_bytes(&whole.links));
}

FUZZ(input)
{
    try_target(false, input.data);
    try_target(true, input.data);
    try_page(INDEX_FLAT, false, input);
    try_page(INDEX_SIMPLE, true, input);
    try_page(INDEX_NPM, true, input);
    struct link link;
    (void)links_find(input, "a", &link);
    json_auto_t *settings = json_object();
    npm_config_parse(input, settings);
}
