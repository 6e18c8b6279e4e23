#include "unit.h"

#include "analysis/llm/chat.h"

static const char from_llama_cpp[] =
    "{\"choices\": [{\"message\": {\"content\": \"It depends.\"}}], \"timings\": {}}";

static bool request_has(const struct question *question, const char *text)
{
    auto_buffer struct buffer request = {0};
    chat_write_request(question, &request);
    return bytes_contain(buffer_bytes(&request), text);
}

TEST(a_schema_is_sent_once_the_server_is_known_to_take_it)
{
    struct question question = {.model = "m", .message = "code", .answer_tokens = 100};
    assert_true(request_has(&question, "\"response_format\":{\"type\":\"json_object\"}"));

    struct chat_reply reply;
    chat_read_reply(&question, 200, bytes_of(from_llama_cpp), &reply);
    assert_int_equal(reply.wanted_quirks, QUIRK_SCHEMA);
    question.quirks = reply.wanted_quirks;
    assert_true(request_has(&question, "\"schema\":{"));

    chat_read_reply(&question, 200, bytes_of(from_llama_cpp), &reply);
    assert_int_equal(reply.wanted_quirks, 0);
    assert_int_equal(reply.failure.kind, FAILURE_REPLY);
}

TEST(a_remote_ollama_or_lm_studio_is_recognised)
{
    const struct question question = {.model = "m", .message = "code"};
    struct chat_reply reply;
    chat_read_reply(&question, 200, bytes_of("{\"system_fingerprint\": \"fp_ollama\"}"), &reply);
    assert_int_equal(reply.wanted_quirks, QUIRK_SCHEMA);
    chat_read_reply(&question, 400,
                    bytes_of("{\"error\": \"'response_format.type' must be 'json_schema'\"}"),
                    &reply);
    assert_int_equal(reply.wanted_quirks, QUIRK_SCHEMA);
}

TEST(no_start_of_a_reply_is_a_verdict)
{
    const struct question question = {.model = "m", .message = "code"};
    struct bytes body = bytes_of("{\"choices\": [{\"message\": {\"content\": "
                                 "\"{\\\"level\\\": \\\"none\\\"}\"}}]}");
    struct chat_reply reply;
    chat_read_reply(&question, 200, body, &reply);
    assert_int_equal(reply.failure.kind, FAILURE_NONE);
    while (body.size--) {
        chat_read_reply(&question, 200, body, &reply);
        assert_int_not_equal(reply.failure.kind, FAILURE_NONE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_schema_is_sent_once_the_server_is_known_to_take_it),
        cmocka_unit_test(a_remote_ollama_or_lm_studio_is_recognised),
        cmocka_unit_test(no_start_of_a_reply_is_a_verdict),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
