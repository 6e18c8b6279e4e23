/* /snapshots: finding and deleting them. The routes that make and use one are in sessions.c. */
#include "sessions/snapshots.h"

#include "api/http/routing/query.h"
#include "api/http/routing/route.h"

static int list_snapshots(struct request *request, struct error *err)
{
    struct caller viewer;
    struct page page;
    json_t *list = NULL;
    int r = query_page(request, &page, err);
    if (r >= 0)
        r = query_viewer(request, &viewer, err);
    if (r >= 0)
        r = snapshots_list(&viewer, request_parameter(request, "session_id"), page, &list, err);
    return r < 0 ? r : respond_json(request, 200, list);
}

static int get_snapshot(struct request *request, struct error *err)
{
    json_t *snapshot = NULL;
    int r = snapshots_find(&request->caller, request_capture(request, "id"), &snapshot, err);
    return r < 0 ? r : respond_json(request, 200, snapshot);
}

static int delete_snapshot(struct request *request, struct error *err)
{
    int r = snapshots_remove(&request->caller, request_capture(request, "id"), err);
    return r < 0 ? r : respond_empty(request, 204);
}

static const struct route routes[] = {
    {"GET", "/snapshots", ACCESS_KEY, list_snapshots,
     PARAMETERS("limit", "cursor", "session_id", "owner")},
    {"GET", "/snapshots/{id}", ACCESS_KEY, get_snapshot},
    {"DELETE", "/snapshots/{id}", ACCESS_KEY, delete_snapshot},
};
ROUTES(routes, native_protocol);
