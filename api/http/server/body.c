#include "api/http/server/body.h"

#include <errno.h>
#include <inttypes.h>
#include <microhttpd.h>

#include "api/http/routing/route.h"
#include "api/http/server/connections.h"
#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/json_text.h"
#include "base/text.h"

/* Every request gets this much even when the budget is spent, so that large bodies cannot shut out
 * ordinary ones. The limits on connections and on the queue bound the sum. */
enum { ALWAYS_GRANTED_BYTES = 32 << 10 };

/* Headers that describe a body */

/* Whether the value is `word` in any letter case, with nothing but white space after it. */
static bool is_word(const char *value, const char *word)
{
    size_t size = strlen(word);
    return !strncasecmp(value, word, size) && !value[size + strspn(value + size, " \t")];
}

/* `curl -C -` sends the whole file, and names it as a range. */
static bool is_whole_range(const char *value, int64_t size)
{
    auto_free char *whole = xformat("bytes 0-%" PRId64 "/%" PRId64, size - 1, size);
    return size != SIZE_UNKNOWN && is_word(value, whole);
}

/* Told to send another type, `curl -F` still sends a form, and adds the boundary to that type. A
 * form's type without a boundary matters only for a raw body, since JSON cannot be mistaken. */
static bool is_form(const char *type, bool is_raw)
{
    return strcasestr(type, "boundary=") || (is_raw && strcasestr(type, "multipart/form-data"));
}

bool body_is_gzip(const struct request *request)
{
    const char *coding = request_header(request, "Content-Encoding");
    return coding && is_word(coding, "gzip");
}

static int check_header(const struct request *request, enum body_kind expected, const char *name,
                        const char *value, struct error *err)
{
    /* Only the first such header is acted on, and a second would mean two layers. */
    if (value == request_header(request, "Content-Encoding") && body_is_gzip(request) &&
        request->route->takes_gzip)
        return 0;
    static const char *const codings[][2] = {{"Content-Encoding", "identity"},
                                             {"Transfer-Encoding", "chunked"}};
    for (size_t i = 0; i < COUNT_OF(codings); i++)
        if (!strcasecmp(name, codings[i][0]) && *value && !is_word(value, codings[i][1]))
            return refuse_field(err, codings[i][0], "%s is not supported; send the body as it is",
                                value);
    if (!strcasecmp(name, "Content-Range") && !is_whole_range(value, request->declared_size))
        return refuse_field(err, "Content-Range",
                            "a part of a body cannot be taken, so an upload cannot be resumed; "
                            "send all of it, without curl's -C");
    if (!strcasecmp(name, "Content-Type") && expected != BODY_FORM &&
        is_form(value, expected == BODY_RAW))
        return refuse_field(err, "Content-Type",
                            "this route takes the content itself, not a multipart form; with "
                            "curl, use --data-binary @FILE or -T FILE in place of -F");
    return 0;
}

struct header_check {
    const struct request *request;
    enum body_kind expected;
    struct error *err;
    int result;
};

static enum MHD_Result visit_header(void *context, __attribute__((unused)) enum MHD_ValueKind kind,
                                    const char *name, const char *value)
{
    struct header_check *check = context;
    check->result =
        check_header(check->request, check->expected, name, value ? value : "", check->err);
    return check->result < 0 ? MHD_NO : MHD_YES;
}

/* Every header is visited, because one may be repeated and a look-up finds only the first. */
int body_check_headers(const struct request *request, enum body_kind expected, struct error *err)
{
    if (!request->declared_size && expected == BODY_JSON)
        return 0;
    struct header_check check = {request, expected, err, 0};
    (void)MHD_get_connection_values(request->transport, MHD_HEADER_KIND, visit_header, &check);
    return check.result;
}

/* Requests */

static int refuse_busy(struct error *err)
{
    return refuse(err, ERROR_BUSY,
                  "The service holds as many large requests as it has room for; try again shortly");
}

static int refuse_oversized(struct error *err)
{
    return refuse(err, ERROR_TOO_LARGE,
                  "The body is over %d MiB; larger files can be uploaded to a session",
                  BODY_MAX_BYTES >> 20);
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
        return refuse_busy(err);
    request->held_bytes = total;
    return 0;
}

/* Nothing is taken yet: declaring a size costs a client nothing, and must cost others nothing. */
int body_expect(struct request *request, struct error *err)
{
    int64_t size = request->declared_size;
    if (size > BODY_MAX_BYTES)
        return refuse_oversized(err);
    if (size > body_budget.capacity)
        return refuse_over_budget(err);
    if (size > ALWAYS_GRANTED_BYTES && size > body_budget.capacity - body_budget.used)
        return refuse_busy(err);
    return 0;
}

int body_collect(struct request *request, struct bytes piece, struct error *err)
{
    if (request->body.size + piece.size > BODY_MAX_BYTES)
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
    /* The text's share of the budget is kept, to cover what will be decoded from the tree. */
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

/* Answers */

enum { RETRY_US = 20000 };

/* Waiting requests may hold the whole budget between them. To avoid a deadlock, one at a time may
 * exceed it. */
static _Atomic(struct request *) over_budget_request;

static void note_room(struct request *request, int64_t bytes)
{
    request->answer_bytes = bytes;
    request->connection->has_room_since = bytes ? now_us() : 0;
}

void answer_count(struct request *request, int64_t bytes)
{
    bytes = bytes > ALWAYS_GRANTED_BYTES ? bytes : 0;
    if (bytes == request->answer_bytes)
        return;
    budget_take(&body_budget, bytes - request->answer_bytes);
    note_room(request, bytes);
    if (!bytes)
        (void)atomic_compare_exchange_strong(&over_budget_request, &request, NULL);
}

int answer_take_room(struct request *request, int64_t bytes, struct error *err)
{
    answer_count(request, 0);
    if (bytes <= ALWAYS_GRANTED_BYTES)
        return 0;
    if (!budget_take_unless_spent(&body_budget, bytes))
        return refuse_busy(err);
    note_room(request, bytes);
    return 0;
}

int answer_await_room(struct request *request, int64_t bytes, struct error *err)
{
    while (answer_take_room(request, bytes, err) < 0) {
        struct request *nobody = NULL;
        if (atomic_compare_exchange_strong(&over_budget_request, &nobody, request)) {
            answer_count(request, bytes);
            break;
        }
        if (request_is_abandoned(request))
            return error_set(err, ERROR_CONFLICT, ECANCELED, NULL,
                             "the caller hung up before there was room for its answer");
        connections_reclaim_room();
        sleep_us(RETRY_US);
    }
    return 0;
}
