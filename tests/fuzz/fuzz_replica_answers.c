/* What answers at another replica's address, which may be any program. */
#include <sys/param.h>

#include "api/http/replicas/answer_stream.h"
#include "fuzz.h"
#include "network/gateway/http_headers.h"

struct reading {
    struct answer_reader answer;
    struct buffer body;
    struct buffer left; /* These bytes are no part of the answer, or not yet. */
    bool is_refused;
};

static void reading_free(struct reading *reading)
{
    strings_free(&reading->answer.headers);
    buffer_free(&reading->body);
    buffer_free(&reading->left);
}
#define auto_reading __attribute__((cleanup(reading_free)))

static struct reading read_in_pieces(struct bytes input, size_t piece_size, bool is_for_head)
{
    struct answer_stream stream = {.is_for_head = is_for_head};
    struct reading got = {0};
    for (size_t size; input.size && !got.is_refused; input = bytes_after(input, size)) {
        size = MIN(input.size, piece_size);
        buffer_add(&got.left, input.data, size);
        got.is_refused = answer_stream_take(&stream, &got.left, &got.answer, &got.body) < 0;
    }
    return got;
}

/* However it is cut, it is the same answer, and it ends at the same byte. */
static void compare_cuts(struct bytes input, bool is_for_head)
{
    auto_reading struct reading whole = read_in_pieces(input, input.size, is_for_head);
    auto_reading struct reading cut =
        read_in_pieces(input, piece_size_for(input.size), is_for_head);
    must(whole.is_refused == cut.is_refused);
    if (whole.is_refused)
        return;
    const struct answer_reader *answer = &whole.answer;
    must(answer->status == cut.answer.status && answer->has_ended == cut.answer.has_ended);
    must(bytes_equal(buffer_bytes(&whole.body), buffer_bytes(&cut.body)));
    must(bytes_equal(buffer_bytes(&whole.left), buffer_bytes(&cut.left)));
    must(answer->headers.count == cut.answer.headers.count);
    for (size_t i = 0; i < answer->headers.count; i++) {
        const char *header = answer->headers.items[i];
        must(!strcmp(header, cut.answer.headers.items[i]));
        must(is_http_token(header_name(header)) && is_header_value(bytes_of(header)));
    }
    if (answer->status != 101 && answer->body_size >= 0)
        must((int64_t)whole.body.size <= answer->body_size);
    if (answer->status != 101 && is_for_head)
        must(!whole.body.size);
}

FUZZ(input)
{
    compare_cuts(input, false);
    compare_cuts(input, true);
}
