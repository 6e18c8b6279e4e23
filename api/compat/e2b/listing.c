/* Lists a key's sandboxes, a page at a time. */
#include "api/compat/e2b/errors.h"
#include "api/compat/e2b/sandboxes.h"
#include "api/http/routing/query.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"

enum { DEFAULT_LIMIT = 100 };

struct search {
    json_t *metadata;
    const char *template;
    /* Ids sort by time, so the last id of a page is a cursor that stays good while its reader
     * kills what it has seen. */
    const char *after_id;
    int64_t started_after;
    bool wants_running, wants_paused, is_ascending;
    size_t limit;
};

static json_t *decode_twice(const char *text)
{
    json_auto_t *once = percent_decode(bytes_of(text));
    return once ? percent_decode(json_bytes(once)) : NULL;
}

/* The parameter is a query string itself, whose names and values were escaped once more. */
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
    search->limit = request_parameter(request, "limit") ? (size_t)page.limit : DEFAULT_LIMIT;
    search->template = request_parameter(request, "template");
    search->after_id = request_parameter(request, "nextToken");
    search->wants_running = !state || strstr(state, "running");
    search->wants_paused = !state || strstr(state, "paused");
    search->is_ascending = order && !strcmp(order, "asc");
    if (started && !parse_timestamp(started, &search->started_after))
        return refuse_field(err, "startedAfter", "expected an RFC 3339 time");
    return metadata ? read_metadata(metadata, search->metadata, err) : 0;
}

static int compare_ids(const struct search *search, const char *left, const char *right)
{
    return search->is_ascending ? strcmp(left, right) : strcmp(right, left);
}

static int compare_sessions(const void *left, const void *right, void *search)
{
    return compare_ids(search, session_id(*(struct session *const *)left),
                       session_id(*(struct session *const *)right));
}

static bool matches(const struct search *search, struct session *session)
{
    struct session_info info = session_info(session);
    const char *name;
    json_t *value;
    json_object_foreach(search->metadata, name, value)
    {
        if (!json_equal(value, json_object_get(info.metadata, name)))
            return false;
    }
    const char *template = session_template(session);
    return template && (info.is_suspended ? search->wants_paused : search->wants_running) &&
           info.created_at >= search->started_after &&
           (!search->template || !strcmp(search->template, template)) &&
           (!search->after_id || !*search->after_id ||
            compare_ids(search, search->after_id, session_id(session)) < 0);
}

static int list_sandboxes(struct request *request, struct error *err)
{
    json_auto_t *metadata = json_object();
    struct search search = {.metadata = metadata};
    int r = read_search(request, &search, err);
    auto_sessions struct session_list live = {0};
    if (r >= 0)
        r = sessions_list_expiring(&request->caller, &live, err);
    if (r < 0)
        return r;

    if (live.count)
        qsort_r(live.items, live.count, sizeof(struct session *), compare_sessions, &search);
    json_t *page = json_array();
    const char *last_id = NULL;
    for (size_t i = 0; i < live.count; i++) {
        struct session *session = live.items[i];
        json_auto_t *sandbox = matches(&search, session) ? e2b_describe_sandbox(session) : NULL;
        if (!sandbox)
            continue;
        if (json_array_size(page) == search.limit) {
            respond_header(request, "X-Next-Token", last_id);
            break;
        }
        (void)json_array_append(page, sandbox);
        last_id = session_id(session);
    }
    return respond_json(request, 200, page);
}

static const struct route routes[] = {
    {"GET", "/e2b/sandboxes", ACCESS_KEY, list_sandboxes},
    {"GET", "/e2b/v2/sandboxes", ACCESS_KEY, list_sandboxes},
};
ROUTES(routes, e2b_api_protocol);
