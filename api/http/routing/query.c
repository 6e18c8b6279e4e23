#include "api/http/routing/query.h"

#include <ctype.h>
#include <microhttpd.h>
#include <sys/param.h>

#include "api/http/server/request.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"

enum { MAX_WAIT_MS = 60000 };

struct query_parse {
    json_t *query;
    struct error *err;
    int result;
};

static enum MHD_Result add_parameter(void *context, enum MHD_ValueKind kind, const char *raw_name,
                                     const char *raw_value)
{
    (void)kind;
    struct query_parse *parse = context;
    if (!*raw_name && !raw_value) /* "&&" has an empty parameter in it. */
        return MHD_YES;
    json_auto_t *name = percent_decode(bytes_of(raw_name));
    json_auto_t *value = percent_decode(bytes_of(raw_value ? raw_value : ""));
    if (!name || !value) {
        parse->result =
            refuse_field(parse->err, raw_name, "expected percent-encoded UTF-8 without %%00");
        return MHD_NO;
    }
    if (!parse->query)
        parse->query = json_object();
    const char *earlier = json_text_member(parse->query, json_string_value(name));
    (void)json_object_set_new(parse->query, json_string_value(name),
                              earlier ? json_sprintf("%s,%s", earlier, json_string_value(value))
                                      : json_incref(value));
    return MHD_YES;
}

int query_parse(struct request *request, struct error *err)
{
    struct query_parse parse = {.err = err};
    (void)MHD_get_connection_values(request->transport, MHD_GET_ARGUMENT_KIND, add_parameter,
                                    &parse);
    request->query = parse.query;
    return parse.result;
}

static bool is_known(const char *const *known, const char *name)
{
    for (; known && *known; known++) {
        size_t fixed = strcspn(*known, "*");
        if ((*known)[fixed] ? !strncmp(*known, name, fixed) : !strcmp(*known, name))
            return true;
    }
    return false;
}

int query_check_names(json_t *query, const char *const *known, struct error *err)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(query, name, value)
    {
        if (is_known(known, name))
            continue;
        if (!known)
            return refuse_field(err, name, "unknown query parameter; this route takes none");
        return refuse_field(err, name, "unknown query parameter; the nearest is %s",
                            nearest_name(known, name));
    }
    return 0;
}

int query_page(const struct request *request, struct page *ret, struct error *err)
{
    const char *text = request_parameter(request, "limit");
    int64_t limit = PAGE_DEFAULT;
    if (text && (!parse_integer(text, &limit) || limit < 1 || limit > PAGE_MAX))
        return refuse_field(err, "limit", "expected an integer from 1 to %d, got \"%s\"", PAGE_MAX,
                            text);
    const char *cursor = request_parameter(request, "cursor");
    *ret = (struct page){(int)limit, cursor && *cursor ? cursor : NULL};
    return 0;
}

int query_deadline(const struct request *request, int64_t *ret, struct error *err)
{
    const char *text = request_parameter(request, "wait_ms");
    int64_t wait_ms = 0;
    if (text && (!parse_integer(text, &wait_ms) || wait_ms < 0))
        return refuse_field(err, "wait_ms", "expected an integer from 0 up, got \"%s\"", text);
    /* The wait may have begun in an earlier attempt, or on another replica. */
    *ret = request->started_at - request->mark.waited_us + MIN(wait_ms, MAX_WAIT_MS) * 1000;
    return 0;
}

int query_time(const struct request *request, const char *name, int64_t *time, struct error *err)
{
    const char *text = request_parameter(request, name);
    if (!text)
        return 0;
    /* The "+" of an offset arrives as a space unless it was encoded. */
    auto_free char *mended = xstrdup(text);
    char *space = strrchr(mended, ' ');
    if (space && strlen(space) == strlen("+00:00"))
        *space = '+';
    if (!parse_timestamp(mended, time))
        return refuse_field(
            err, name, "expected an RFC 3339 time such as 2026-01-31T12:00:00Z, got \"%s\"", text);
    return 0;
}

int query_viewer(const struct request *request, struct caller *ret, struct error *err)
{
    /* No key can have this name. So another's name finds what an unknown one finds: nothing. */
    static const char nobody[] = "-";
    const char *owner = request_parameter(request, "owner");
    *ret = request->caller;
    if (!owner)
        return 0;
    if (!*owner || strlen(owner) >= OWNER_SIZE || strchr(owner, ','))
        return refuse_field(err, "owner", "expected the name of one key, got \"%.100s\"", owner);
    ret->role = ROLE_USER;
    (void)snprintf(ret->owner, sizeof ret->owner, "%s",
                   caller_may_see(&request->caller, owner) ? owner : nobody);
    return 0;
}

static bool parse_hex(const char *text, size_t least, size_t most, char *ret)
{
    size_t digits = strspn(text, "0123456789abcdefABCDEF");
    if (digits < least || digits > most || text[digits])
        return false;
    for (size_t i = 0; i <= digits; i++)
        ret[i] = (char)tolower((unsigned char)text[i]);
    return true;
}

int query_hex(const struct request *request, const char *name, size_t least, size_t most, char *ret,
              struct error *err)
{
    const char *text = request_parameter(request, name);
    *ret = '\0';
    if (!text || parse_hex(text, least, most, ret))
        return 0;
    return least == most
               ? refuse_field(err, name, "expected %zu hex digits, got \"%s\"", most, text)
               : refuse_field(err, name, "expected %zu to %zu hex digits, got \"%s\"", least, most,
                              text);
}

bool parse_sha256(const char *text, char ret[SHA256_HEX_SIZE])
{
    return parse_hex(text, SHA256_HEX_SIZE - 1, SHA256_HEX_SIZE - 1, ret);
}

int respond_with_page_of(struct request *request, json_t *items, struct error *err)
{
    json_auto_t *all = items;
    struct page page;
    int r = query_page(request, &page, err);
    if (r < 0)
        return r;
    int64_t start = 0;
    if (page.cursor && (!parse_integer(page.cursor, &start) || start < 0))
        return refuse_field(err, "cursor", "expected the \"next\" of an earlier page");

    json_t *shown = json_array();
    size_t end = MIN((size_t)start + (size_t)page.limit, json_array_size(all));
    for (size_t i = (size_t)start; i < end; i++)
        (void)json_array_append(shown, json_array_get(all, i));
    json_t *next = end < json_array_size(all) ? json_sprintf("%zu", end) : json_null();
    return respond_json(request, 200, json_pack("{s:o, s:o}", "items", shown, "next", next));
}
