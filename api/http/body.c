#include "api/http/body.h"

#include <inttypes.h>

#include "api/http/json_text.h"
#include "base/budget.h"
#include "base/json.h"
#include "base/text.h"

int body_refuse_busy(struct error *err)
{
    return refuse(err, ERROR_BUSY,
                  "The service holds as many large requests as it has room for; try again shortly");
}

static int refuse_oversized(struct error *err)
{
    return refuse(err, ERROR_TOO_LARGE,
                  "The body is over %d MiB; larger files can be uploaded to a session",
                  BODY_MOST_BYTES >> 20);
}

static int refuse_over_budget(struct error *err)
{
    return refuse(err, ERROR_TOO_LARGE,
                  "The body needs more than the %" PRId64
                  " MiB that the service has for all requests (--body-budget-mb)",
                  body_budget.capacity / MIB);
}

int body_hold(struct request *request, int64_t bytes, struct error *err)
{
    int64_t total = request->held_bytes + bytes;
    if (total <= ALWAYS_GRANTED_BYTES)
        budget_take(&body_budget, bytes);
    else if (total > body_budget.capacity)
        return refuse_over_budget(err);
    else if (!budget_try_take(&body_budget, bytes))
        return body_refuse_busy(err);
    request->held_bytes = total;
    return 0;
}

/* Nothing is taken yet: declaring a size costs a client nothing, and must cost others nothing. */
int body_expect(struct request *request, struct error *err)
{
    int64_t size = request->declared_size;
    if (size > BODY_MOST_BYTES)
        return refuse_oversized(err);
    if (size > body_budget.capacity)
        return refuse_over_budget(err);
    if (size > ALWAYS_GRANTED_BYTES && size > body_budget.capacity - body_budget.used)
        return body_refuse_busy(err);
    return 0;
}

int body_collect(struct request *request, struct bytes piece, struct error *err)
{
    if (request->body.size + piece.size > BODY_MOST_BYTES)
        return refuse_oversized(err);
    int r = body_hold(request, (int64_t)piece.size, err);
    if (r >= 0)
        buffer_add(&request->body, piece.data, piece.size);
    return r;
}

void body_release(struct request *request)
{
    buffer_free(&request->body);
    if (request->held_bytes)
        budget_give(&body_budget, request->held_bytes);
    request->held_bytes = 0;
}

int body_json(struct request *request, json_t **ret, struct error *err)
{
    struct bytes text = buffer_bytes(&request->body);
    int64_t tree_bytes = 0;
    int r = json_text_measure(text, &tree_bytes, err);
    if (r >= 0)
        r = body_hold(request, tree_bytes, err);
    if (r >= 0)
        r = json_text_parse(text, ret, err);
    /* Its share of the budget stays, for what will be decoded from the tree. */
    buffer_free(&request->body);
    return r;
}

int body_object(struct request *request, json_t **ret, struct error *err)
{
    json_auto_t *body = NULL;
    int r = body_json(request, &body, err);
    if (r < 0)
        return r;
    bool is_encoded_twice = json_is_string(body) && bytes_start_with(json_bytes(body), "{");
    if (!json_is_object(body))
        return refuse(err, ERROR_INVALID_REQUEST, "The body must be a JSON object%s",
                      is_encoded_twice ? ", and is a string that holds one: it was encoded twice"
                                       : "");
    *ret = json_incref(body);
    return 0;
}
