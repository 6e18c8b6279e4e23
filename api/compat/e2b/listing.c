/* Listing sandboxes. Ids sort by time, so the last id of a page is a cursor that stays good while
 * its reader kills what it has seen. */
#include "api/compat/e2b/errors.h"
#include "api/compat/e2b/sandbox.h"
#include "api/http/query.h"
#include "api/http/request.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"

enum { STANDARD_LIMIT = 100 };

struct search {
    json_t *metadata;
    const char *template, *after_id; /* or NULL */
    int64_t started_after;
    bool wants_running, is_ascending;
    size_t limit;
};

static json_t *decode_twice(const char *text)
{
    json_auto_t *once = percent_decode(bytes_of(text));
    return once ? percent_decode(json_bytes(once)) : NULL;
}

/* A query string inside a parameter, whose names and values were escaped once more. */
static int read_metadata(const char *text, json_t *metadata, struct error *err)
{
    auto_free char *pairs = xstrdup(text);
    for (char *rest = pairs, *pair; *text && (pair = strsep(&rest, "&"));) {
        json_auto_t *name = decode_twice(strsep(&pair, "="));
        json_auto_t *value = pair ? decode_twice(pair) : NULL;
        if (!name || !value)
            return refuse_field(err, "metadata", "expected percent-encoded NAME=VALUE pairs");
        (void)json_object_set(metadata, json_string_value(name), value);
    }
    return 0;
}

static int read_search(const struct request *request, struct search *search, struct error *err)
{
    const char *state = request_parameter(request, "state");
    const char *order = request_parameter(request, "order");
    const char *started = request_parameter(request, "startedAfter");
    const char *metadata = request_parameter(request, "metadata");
    struct page page;
    int r = query_page(request, &page, err);
    if (r < 0)
        return r;
    search->limit = request_parameter(request, "limit") ? (size_t)page.limit : STANDARD_LIMIT;
    search->template = request_parameter(request, "template");
    search->after_id = request_parameter(request, "nextToken");
    search->wants_running = !state || strstr(state, "running");
    search->is_ascending = order && !strcmp(order, "asc");
    if (started && !parse_timestamp(started, &search->started_after))
        return refuse_field(err, "startedAfter", "expected an RFC 3339 time");
    return metadata ? read_metadata(metadata, search->metadata, err) : 0;
}

static int compare_ids(const struct search *search, const char *left, const char *right)
{
    return search->is_ascending ? strcmp(left, right) : strcmp(right, left);
}

static const char *id_of(const json_t *sandbox)
{
    return json_text_member(sandbox, "sandboxID");
}

static int compare_sandboxes(const void *left, const void *right, void *search)
{
    return compare_ids(search, id_of(*(json_t *const *)left), id_of(*(json_t *const *)right));
}

static bool matches(const struct search *search, const json_t *sandbox)
{
    const char *name;
    json_t *value;
    json_object_foreach(search->metadata, name, value)
    {
        if (!json_equal(value, json_object_get(json_object_get(sandbox, "metadata"), name)))
            return false;
    }
    int64_t started = 0;
    (void)parse_timestamp(json_text_member(sandbox, "startedAt"), &started);
    const char *template = json_text_member(sandbox, "templateID");
    return search->wants_running && started >= search->started_after &&
           (!search->template || !strcmp(search->template, template)) &&
           (!search->after_id || !*search->after_id ||
            compare_ids(search, search->after_id, id_of(sandbox)) < 0);
}

static int list_sandboxes(struct request *request, struct error *err)
{
    json_auto_t *metadata = json_object();
    struct search search = {.metadata = metadata};
    int r = read_search(request, &search, err);
    if (r < 0)
        return r;

    json_auto_t *views = sessions_list_live(&request->caller);
    auto_free json_t **found = xcalloc(json_array_size(views) + 1, sizeof(json_t *));
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(views); i++) {
        json_auto_t *sandbox = e2b_describe_sandbox(json_array_get(views, i));
        if (sandbox && matches(&search, sandbox))
            found[count++] = json_incref(sandbox);
    }
    qsort_r(found, count, sizeof(json_t *), compare_sandboxes, &search);
    if (count > search.limit)
        respond_header(request, "X-Next-Token", id_of(found[search.limit - 1]));

    json_t *page = json_array();
    for (size_t i = 0; i < count; i++) {
        if (i < search.limit)
            (void)json_array_append(page, found[i]);
        json_decref(found[i]);
    }
    return respond_json(request, 200, page);
}

static const struct route routes[] = {
    {"GET", "/e2b/sandboxes", ACCESS_KEY, list_sandboxes},
    {"GET", "/e2b/v2/sandboxes", ACCESS_KEY, list_sandboxes},
};
ROUTES(routes, e2b_api_protocol);
