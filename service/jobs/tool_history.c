#include "jobs/tool_history.h"

#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"

enum { MAX_KEPT_ARGUMENT_BYTES = 1024 };

const char *const call_end_names[] = {"value", "error", "abandoned", NULL};

/* Returns NULL if a later call has taken this one's place. */
static json_t **place_of(struct tool_history *history, int64_t number)
{
    if (number <= CALLS_KEPT_AT_EACH_END)
        return &history->calls[number - 1];
    if (number <= history->count - CALLS_KEPT_AT_EACH_END)
        return NULL;
    return &history->calls[CALLS_KEPT_AT_EACH_END + number % CALLS_KEPT_AT_EACH_END];
}

/* The arguments are kept as text, which can be cut anywhere and keeps every digit of a number. */
void tool_history_add(struct tool_history *history, const struct tool_call *call, const char *id)
{
    auto_buffer struct buffer arguments = {0};
    json_add_to(&arguments, call->arguments, JSON_EXACT);
    struct bytes kept = utf8_prefix(buffer_bytes(&arguments), MAX_KEPT_ARGUMENT_BYTES);
    history->count = call->number;
    json_t **place = place_of(history, call->number);
    json_decref(*place);
    *place = json_pack("{s:I, s:s, s:s, s:o, s:b}", "number", (json_int_t)call->number, "id", id,
                       "name", call->name, "arguments_json", json_of_bytes(kept),
                       "arguments_truncated", kept.size < arguments.size);
}

void tool_history_end_call(struct tool_history *history, int64_t number, enum call_end end,
                           int64_t wait_us)
{
    json_t **place = place_of(history, number);
    if (place)
        (void)json_object_update_new(*place, json_pack("{s:s, s:o}", "outcome", call_end_names[end],
                                                       "wait_ms", json_of_duration(wait_us)));
}

void tool_history_finish(struct tool_history *history, struct buffer *out)
{
    if (!history->count)
        return;
    json_t *calls = json_array();
    for (int64_t number = 1; number <= history->count; number++) {
        json_t **place = place_of(history, number);
        if (place)
            (void)json_array_append_new(calls, TAKE(*place));
    }
    json_auto_t *whole =
        json_pack("{s:I, s:o}", "count", (json_int_t)history->count, "calls", calls);
    json_add_to(out, whole, 0);
}
