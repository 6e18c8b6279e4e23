#include "api/http/request_log.h"

#include "api/http/connections.h"
#include "api/http/route.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "base/metrics.h"

/* By nginx's convention: the client left before it had an answer. */
enum { STATUS_CLIENT_LEFT = 499 };

static const char *const status_classes[] = {"2xx", "3xx", "4xx", "5xx", NULL};
/* In the order of enum error_kind. */
static const char *problem_codes[ERROR_UNAVAILABLE + 2];

__attribute__((constructor)) static void list_problem_codes(void)
{
    for (enum error_kind kind = 0; kind <= ERROR_UNAVAILABLE; kind++)
        problem_codes[kind] = problem_code_of(kind);
}

METRIC(requests, .name = "cordon_http_requests_total", .type = METRIC_COUNTER,
       .help = "Finished HTTP requests, by the class of their status.", .label = "status",
       .values = status_classes);
METRIC(refusals, .name = "cordon_http_refusals_total", .type = METRIC_COUNTER,
       .help = "Requests that were not carried out, by problem code.", .label = "code",
       .values = problem_codes);
METRIC(durations, .name = "cordon_http_request_duration_seconds", .type = METRIC_HISTOGRAM,
       .help = "From a request's headers to the end of its answer, waits and streams included.");

static json_t *text_unless_empty(const char *text)
{
    return *text ? json_of_text(text) : NULL;
}

void request_log(const struct request *request, bool delivered)
{
    int64_t duration = now_us() - request->started_at;
    bool left = !request->answer.status || (request->refused && request->hung_up);
    int status = left ? STATUS_CLIENT_LEFT : (int)request->answer.status;
    const struct error *refusal = request->refused && !left ? &request->refusal : NULL;
    bool is_fault = refusal && refusal->kind == ERROR_INTERNAL;

    metric_add(&requests, status / 100 - 2, 1);
    metric_observe(&durations, 0, duration);
    if (refusal)
        metric_add(&refusals, refusal->kind, 1);

    /* clang-format off */
    log_fields(is_fault ? LOG_ERROR : LOG_INFO, "request", json_pack(
        "{s:o, s:s?, s:i, s:o, s:I, s:I, s:s, s:o*, s:o*, s:s*, s:o*, s:o*}",
        "method", json_of_text(request->method),
        "route", request->route ? request->route->pattern : NULL,
        "status", status,
        "duration_ms", json_of_duration(duration),
        "bytes_in", (json_int_t)request->received_bytes,
        "bytes_out", (json_int_t)request->sent_bytes,
        "peer", request->connection->peer.host,
        "owner", text_unless_empty(request->caller.owner),
        "id", text_unless_empty(request->logged_id),
        "problem", refusal ? problem_code_of(refusal->kind) : NULL,
        "cause", is_fault ? json_of_text(refusal->message) : NULL,
        "cut_short", delivered ? NULL : json_true()));
    /* clang-format on */
}
