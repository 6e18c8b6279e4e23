/* A request that a protocol fills by hand meets the same checks as one that was parsed. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "schema/request.h"
#include "unit.h"

static const struct caller caller = {.analysis = ANALYSIS_RULES};

static struct job_request *new_request(void)
{
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        config.max_limits.of[limit] = limit_range(limit).max;
    struct limits defaults = limits_default();
    return job_request_new(REQUEST_ANALYZE, &caller, &defaults);
}

/* Takes over the request. */
static void assert_refused(struct job_request *taken, const char *field)
{
    auto_request struct job_request *request = taken;
    struct error err;
    assert_true(job_request_finish(request, &err) < 0);
    assert_string_equal(err.field, field);
}

TEST(a_filled_request_is_validated)
{
    struct job_request *request = new_request();
    request->program.limits.of[LIMIT_MEMORY_MB] = 1;
    assert_refused(request, "limits.memory_mb");

    request = new_request();
    (void)job_request_add_file(request, "../outside", bytes_of(""));
    assert_refused(request, "files[0].path");

    request = new_request();
    (void)job_request_add_file(request, "./main.py", bytes_of(""));
    assert_refused(request, "files[0].path");

    request = new_request();
    strings_add(&request->program.env, "NO_VALUE");
    assert_refused(request, "env");

    request = new_request();
    strings_add_owned(&request->program.args, xformat("%200000s", ""));
    assert_refused(request, "args[0]");

    request = new_request();
    request->program.code = bytes_of("\xff");
    assert_refused(request, "code");

    request = new_request();
    request->inline_bytes = -1;
    assert_refused(request, "inline_bytes");

    request = new_request();
    request->analysis = ANALYSIS_OFF;
    assert_refused(request, "analysis");
}

TEST(a_filled_request_copies_what_it_was_lent_and_shows_only_that)
{
    char code[] = "```\nx\n```", input[] = "\xff", environment[] = "data";
    auto_request struct job_request *request = new_request();
    request->program.code = bytes_of(code);
    request->program.input = bytes_of(input);
    request->environment = environment;
    request->program.limits.of[LIMIT_DISK_MB] = 5;
    strings_add(&request->program.env, "A=b=c");
    struct error err;
    assert_int_equal(job_request_finish(request, &err), 0);
    code[4] = input[0] = environment[0] = '?';

    assert_true(bytes_equal(request->program.code, bytes_of("x\n")));
    assert_true(bytes_equal(request->program.input, bytes_of("\xff")));
    assert_string_equal(request->environment, "data");
    assert_int_equal(request->program.limits.of[LIMIT_TIMEOUT_MS], 10000);
    auto_buffer struct buffer shown = {0};
    json_add_to(&shown, request->body, JSON_SORT_KEYS);
    assert_string_equal(shown.data, "{\"code\":\"```\\nx\\n```\",\"env\":{\"A\":\"b=c\"},"
                                    "\"environment\":\"data\",\"limits\":{\"disk_mb\":5},"
                                    "\"stdin\":\"/w==\",\"stdin_encoding\":\"base64\"}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_filled_request_is_validated),
        cmocka_unit_test(a_filled_request_copies_what_it_was_lent_and_shows_only_that),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
