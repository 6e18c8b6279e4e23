#include <stdio.h>
#include <sys/param.h>

#include "api/http/replicas/answer_stream.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "unit.h"

struct outcome {
    int result, status;
    bool has_ended;
    char body[64];
};

static struct outcome read_in_pieces(const char *text, size_t piece_size, bool is_for_head)
{
    struct answer_stream stream = {.is_for_head = is_for_head};
    struct answer_reader answer = {.link = -1};
    auto_buffer struct buffer input = {0}, body = {0};
    struct outcome outcome = {0};
    for (size_t size; *text && outcome.result >= 0; text += size) {
        size = MIN(strlen(text), piece_size);
        buffer_add(&input, text, size);
        outcome.result = answer_stream_take(&stream, &input, &answer, &body);
    }
    outcome.status = answer.status;
    outcome.has_ended = answer.has_ended;
    (void)snprintf(outcome.body, sizeof outcome.body, "%s", buffer_bytes(&body).data);
    answer_reader_close(&answer);
    return outcome;
}

#define CHUNKED "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"

TEST(an_answer_is_the_same_however_it_is_cut)
{
    const struct {
        const char *text, *body;
        int status;
        bool has_ended, is_for_head;
    } cases[] = {
        {"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nokmore", "ok", 200, true},
        {"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nok", "ok", 200, false},
        {"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n", "", 200, true, true},
        {"HTTP/1.1 201 Created\r\nContent-Length: 0\r\n\r\n", "", 201, true},
        {"HTTP/1.1 100 Continue\r\n\r\n", "", 0, false},
        {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n", "", 204, true},
        {"HTTP/1.1 101 Switching\r\n\r\n0\r\n\r\n", "0\r\n\r\n", 101, false},
        {"HTTP/1.0 200 OK\r\n\r\nrest", "rest", 200, false},
        {CHUNKED "1\r\na\r\nA\r\n0\r\n\r\n56789\r\n0\r\n\r\n", "a0\r\n\r\n56789", 200, true},
        {CHUNKED "1\r\na\r\n0\r\n", "a", 200, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (size_t size = 1; size <= strlen(cases[i].text); size++) {
            struct outcome got = read_in_pieces(cases[i].text, size, cases[i].is_for_head);
            assert_true(got.result >= 0);
            assert_int_equal(got.status, cases[i].status);
            assert_int_equal(got.has_ended, cases[i].has_ended);
            assert_string_equal(got.body, cases[i].body);
        }
    }
}

TEST(other_forms_are_refused)
{
    auto_free char *endless = xformat("HTTP/1.1 200 OK\r\nLong: %070000d", 0);
    const char *const texts[] = {
        "\r\n\r\n",
        "HTTP/1.1 2x0 OK\r\n\r\n",
        "HTTP/1.1 103 Early Hints\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        CHUNKED "\r\n",
        CHUNKED "-1\r\n",
        CHUNKED "fffffffffffffffff\r\n",
        CHUNKED "1\r\nab\r\n",
        CHUNKED "0\r\nTrailer: x\r\n\r\n",
        endless,
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_int_equal(read_in_pieces(texts[i], 4096, false).result, -EPROTO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_answer_is_the_same_however_it_is_cut),
        cmocka_unit_test(other_forms_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
