#include "jobs/output_order.h"

#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"
#include "jobs/artifacts.h"

enum { FROM_RESULTS = STREAM_COUNT }; /* A piece is from a stream, or else from the results. */

struct order {
    const struct job *job;
    json_t *pieces;
    struct output_offsets listed;
    int last_from;
    bool is_mixed;
};

static void add_piece(struct order *order, int from, size_t size)
{
    size_t count = json_array_size(order->pieces);
    if (count && from == order->last_from) {
        json_t *total = json_object_get(json_array_get(order->pieces, count - 1), "size");
        (void)json_integer_set(total, json_integer_value(total) + (json_int_t)size);
        return;
    }
    const char *name = from == FROM_RESULTS ? "results" : stream_names[from];
    (void)json_array_append_new(order->pieces,
                                json_pack("{s:s, s:I}", "from", name, "size", (json_int_t)size));
    order->is_mixed |= from < order->last_from;
    order->last_from = from;
}

static size_t offset_at(const json_t *offsets, size_t index)
{
    const json_t *offset = json_array_get(offsets, index);
    return offset ? (size_t)json_integer_value(offset) : SIZE_MAX;
}

/* Lists the output up to a result's offsets, or with NULL, up to its end. */
static void add_output(struct order *order, const json_t *until)
{
    const json_t *switches = json_object_get(order->job->layout, "switches");
    for (size_t i = 0; i < json_array_size(switches) + STREAM_COUNT; i++) {
        enum stream stream = i % STREAM_COUNT;
        struct bytes text =
            utf8_prefix(artifacts_output(order->job, stream), offset_at(switches, i));
        size_t end = utf8_prefix(text, offset_at(until, stream)).size;
        if (end <= order->listed.of[stream])
            continue;
        add_piece(order, (int)stream, end - order->listed.of[stream]);
        order->listed.of[stream] = end;
    }
}

json_t *output_order(const struct job *job, size_t result_count)
{
    if (!result_count && !json_object_get(job->layout, "switches"))
        return NULL;
    json_auto_t *pieces = json_array();
    struct order order = {job, pieces};
    const json_t *offsets = json_object_get(job->layout, "result_offsets");
    for (size_t i = 0; i < result_count; i++) {
        add_output(&order, json_array_get(offsets, i));
        add_piece(&order, FROM_RESULTS, 1);
    }
    add_output(&order, NULL);
    return order.is_mixed ? TAKE(pieces) : NULL;
}
