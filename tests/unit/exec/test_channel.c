#include <stdlib.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/wire.h"
#include "exec/channel.h"
#include "unit.h"

static void finish(struct channel *channel)
{
    json_decref(channel->results);
    channel_close(channel);
}

#define NEW_CHANNEL(name, socket)                                                          \
    __attribute__((cleanup(finish))) struct channel name = channel_to_interpreter(socket); \
    (name).results = json_array()
#define FRAMED(...) framed((const char *[]){__VA_ARGS__, NULL})
#define ASK(channel, kind, id, ...) send_whole(channel, FRAMED(kind, id, ##__VA_ARGS__))
#define SEND(channel, kind, ...) ASK(channel, kind, "0", ##__VA_ARGS__)

static struct buffer framed(const char *const *fields)
{
    auto_buffer struct buffer inner = {0};
    for (; *fields; fields++)
        wire_add_text(&inner, *fields);
    struct buffer out = {0};
    wire_add(&out, buffer_bytes(&inner));
    return out;
}

static void send_whole(struct channel *channel, struct buffer message)
{
    channel_receive(channel, buffer_bytes(&message));
    buffer_free(&message);
}

static void assert_json(const json_t *value, const char *expected)
{
    auto_free char *text = json_dumps(value, JSON_COMPACT);
    assert_string_equal(text, expected);
}

static char *text_of_size(size_t size)
{
    return memset(xcalloc(size + 1, 1), 'x', size);
}

TEST(a_message_may_arrive_byte_by_byte)
{
    NEW_CHANNEL(channel, -1);
    auto_buffer struct buffer message = FRAMED("error", "0", "KeyError", "'a'", "7", "Trace\n");
    for (size_t i = 0; i < message.size; i++) {
        assert_null(channel.error.exception);
        channel_receive(&channel, (struct bytes){message.data + i, 1});
    }
    assert_string_equal(channel.error.exception, "KeyError");
    assert_string_equal(channel.error.message.data, "'a'");
    assert_int_equal(channel.error.line, 7);
    assert_string_equal(channel.traceback.data, "Trace\n");
}

TEST(the_last_error_stands_and_is_repaired_and_bounded)
{
    NEW_CHANNEL(channel, -1);
    auto_free char *message = text_of_size(100000);
    SEND(&channel, "error", "First", message, "1", "First");
    assert_in_range(channel.error.message.size, 1000, 10000);
    SEND(&channel, "error", "\xFF", "", "99999999999", "\xFF");
    assert_string_equal(channel.traceback.data, "\uFFFD");
    assert_int_equal(channel.error.message.size, 0);
    assert_int_equal(channel.error.line, 0);
}

TEST(images_become_base64_and_text_stays)
{
    NEW_CHANNEL(channel, -1);
    SEND(&channel, "result", "image/png", "\x89PNG", "image/svg+xml", "<svg/>", "Not a type", "x");
    assert_json(channel.results, "[{\"image/png\":\"iVBORw==\",\"image/svg+xml\":\"<svg/>\"}]");
}

TEST(malformed_messages_are_skipped)
{
    NEW_CHANNEL(channel, -1);
    SEND(&channel, "unknown");
    SEND(&channel, "error", "Type", "message");
    SEND(&channel, "error", "Type", "message", "no number", "");
    SEND(&channel, "done");
    SEND(&channel, "result");
    SEND(&channel, "result", "text/plain");
    assert_null(channel.error.exception);
    assert_json(channel.results, "[]");
    assert_false(channel.is_done);
    SEND(&channel, "done", "259");
    assert_true(channel.is_done);
    assert_int_equal(channel.exit_code, 3);
}

TEST(results_are_bounded_in_number)
{
    NEW_CHANNEL(channel, -1);
    for (int i = 0; i < RESULTS_MAX + 5; i++)
        SEND(&channel, "result", "text/plain", "x");
    assert_int_equal(json_array_size(channel.results), RESULTS_MAX);
    assert_int_equal(channel.results_dropped, 5);
}

TEST(results_are_bounded_in_bytes_and_later_messages_still_arrive)
{
    NEW_CHANNEL(channel, -1);
    auto_free char *whole = text_of_size(RESULTS_MAX_BYTES);
    const char *half = whole + RESULTS_MAX_BYTES / 2;
    SEND(&channel, "result", "text/plain", whole);
    SEND(&channel, "result", "text/plain", half);
    SEND(&channel, "result", "text/plain", half);
    SEND(&channel, "result", "text/plain", "small");
    assert_int_equal(json_array_size(channel.results), 2);
    assert_int_equal(channel.results_dropped, 2);
}

static void expect_answer(struct channel *channel, struct buffer expected)
{
    assert_true(bytes_equal(buffer_bytes(&channel->outgoing), buffer_bytes(&expected)));
    buffer_free(&channel->outgoing);
    buffer_free(&expected);
}

TEST(a_message_is_answered_only_if_it_asks)
{
    NEW_CHANNEL(channel, -1);
    SEND(&channel, "result", "text/plain", "x");
    SEND(&channel, "unknown");
    assert_int_equal(channel.outgoing.size, 0);
    ASK(&channel, "result", "1", "text/plain", "x");
    expect_answer(&channel, FRAMED("ok", "1"));
    ASK(&channel, "unknown", "2");
    expect_answer(&channel, FRAMED("refused", "2", "the kind of message is unknown"));
    ASK(&channel, "error", "3", "Type");
    expect_answer(&channel, FRAMED("refused", "3", "the message is malformed"));
    auto_free char *large = text_of_size(CHANNEL_MAX_BYTES);
    ASK(&channel, "result", "4", "text/plain", large);
    expect_answer(&channel, FRAMED("refused", "4", "the message is too large"));
}

static void open_pair(int pair[2])
{
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
}

TEST(a_peer_that_never_reads_holds_up_only_itself)
{
    int pair[2];
    open_pair(pair);
    auto_close int ours = pair[0], theirs = pair[1];
    NEW_CHANNEL(channel, ours);
    auto_buffer struct buffer question = FRAMED("unknown", "1"), last = FRAMED("done", "0", "5");
    size_t asked = 0;
    for (; write(theirs, question.data, question.size) > 0; asked++) {
        while (channel_serve(&channel)) {
        }
        assert_in_range(channel.outgoing.size, 0, 100);
    }
    assert_int_equal(channel_event(&channel).events, POLLOUT);

    auto_buffer struct buffer answer = FRAMED("refused", "1", "the kind of message is unknown");
    for (; asked; asked--) {
        char got[100];
        assert_int_equal(read(theirs, got, answer.size), answer.size);
        assert_memory_equal(got, answer.data, answer.size);
        (void)channel_serve(&channel);
        (void)channel_serve(&channel);
    }
    assert_int_equal(write(theirs, last.data, last.size), last.size);
    assert_true(channel_serve(&channel));
    assert_int_equal(channel.exit_code, 5);
}

TEST(what_is_sent_is_bounded_and_half_a_message_ends_the_stream)
{
    int pair[2];
    open_pair(pair);
    auto_close int ours = pair[0], theirs = pair[1];
    NEW_CHANNEL(channel, ours);
    auto_free char *text = text_of_size(CHANNEL_MAX_BYTES);
    struct bytes most = {text, CHANNEL_MAX_BYTES - (4 << 20)};
    assert_int_equal(channel_send(&channel, "call", 0, most, NULL), 0);
    assert_int_equal(channel_send(&channel, "call", 0, most, NULL), -EMSGSIZE);
    channel_close(&channel);
    ssize_t got = 0;
    while ((got = read(theirs, text, CHANNEL_MAX_BYTES)) > 0) {
    }
    assert_int_equal(got, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_may_arrive_byte_by_byte),
        cmocka_unit_test(the_last_error_stands_and_is_repaired_and_bounded),
        cmocka_unit_test(images_become_base64_and_text_stays),
        cmocka_unit_test(malformed_messages_are_skipped),
        cmocka_unit_test(results_are_bounded_in_number),
        cmocka_unit_test(results_are_bounded_in_bytes_and_later_messages_still_arrive),
        cmocka_unit_test(a_message_is_answered_only_if_it_asks),
        cmocka_unit_test(a_peer_that_never_reads_holds_up_only_itself),
        cmocka_unit_test(what_is_sent_is_bounded_and_half_a_message_ends_the_stream),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
