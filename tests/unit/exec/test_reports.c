#include <stdlib.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/wire.h"
#include "exec/reports.h"
#include "unit.h"

static void finish(struct reports *reports)
{
    json_decref(reports->results);
    reports_free(reports);
}

#define NEW_REPORTS(name) \
    __attribute__((cleanup(finish))) struct reports name = {.results = json_array()}
#define FRAMED(...) framed((const char *[]){__VA_ARGS__, NULL})
#define SEND(reports, ...) send_whole(reports, FRAMED(__VA_ARGS__))

static struct buffer framed(const char *const *fields)
{
    auto_buffer struct buffer inner = {0};
    for (; *fields; fields++)
        wire_add_text(&inner, *fields);
    struct buffer out = {0};
    wire_add(&out, buffer_bytes(&inner));
    return out;
}

static void send_whole(struct reports *reports, struct buffer report)
{
    reports_add(reports, buffer_bytes(&report));
    buffer_free(&report);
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

TEST(a_report_may_arrive_byte_by_byte)
{
    NEW_REPORTS(reports);
    auto_buffer struct buffer report = FRAMED("error", "KeyError", "'a'", "7");
    for (size_t i = 0; i < report.size; i++) {
        assert_null(reports.error);
        reports_add(&reports, (struct bytes){report.data + i, 1});
    }
    assert_json(reports.error, "{\"type\":\"KeyError\",\"message\":\"'a'\",\"line\":7}");
}

TEST(the_last_error_stands_and_is_repaired_and_bounded)
{
    NEW_REPORTS(reports);
    auto_free char *message = text_of_size(100000);
    SEND(&reports, "error", "First", message, "1");
    assert_in_range(json_string_length(json_object_get(reports.error, "message")), 1000, 10000);
    SEND(&reports, "error", "\xFF", "", "99999999999");
    assert_json(reports.error, "{\"type\":\"\uFFFD\",\"message\":\"\",\"line\":null}");
}

TEST(images_become_base64_and_text_stays)
{
    NEW_REPORTS(reports);
    SEND(&reports, "result", "image/png", "\x89PNG", "image/svg+xml", "<svg/>", "Not a type", "x");
    assert_json(reports.results, "[{\"image/png\":\"iVBORw==\",\"image/svg+xml\":\"<svg/>\"}]");
}

TEST(malformed_reports_are_skipped)
{
    NEW_REPORTS(reports);
    SEND(&reports, "unknown");
    SEND(&reports, "error", "Type", "message");
    SEND(&reports, "error", "Type", "message", "no number");
    SEND(&reports, "result");
    SEND(&reports, "result", "text/plain");
    assert_null(reports.error);
    assert_json(reports.results, "[]");
    assert_false(reports.is_done);
    SEND(&reports, "done", "259");
    assert_true(reports.is_done);
    assert_int_equal(reports.exit_code, 3);
}

TEST(results_are_bounded_in_number)
{
    NEW_REPORTS(reports);
    for (int i = 0; i < RESULTS_MAX + 5; i++)
        SEND(&reports, "result", "text/plain", "x");
    assert_int_equal(json_array_size(reports.results), RESULTS_MAX);
    assert_int_equal(reports.results_dropped, 5);
}

TEST(results_are_bounded_in_bytes_and_later_reports_still_arrive)
{
    NEW_REPORTS(reports);
    auto_free char *whole = text_of_size(RESULTS_MAX_BYTES);
    const char *half = whole + RESULTS_MAX_BYTES / 2;
    SEND(&reports, "result", "text/plain", whole);
    SEND(&reports, "result", "text/plain", half);
    SEND(&reports, "result", "text/plain", half);
    SEND(&reports, "result", "text/plain", "small");
    assert_int_equal(json_array_size(reports.results), 2);
    assert_int_equal(reports.results_dropped, 2);
}

TEST(a_new_stream_forgets_half_a_report)
{
    static const struct bytes halves[] = {{"\x10\0\0\0err", 7}, {"\xff\xff\xff\xff", 4}};
    for (size_t i = 0; i < COUNT_OF(halves); i++) {
        NEW_REPORTS(reports);
        reports_add(&reports, halves[i]);
        reports_restart(&reports);
        SEND(&reports, "done", "0");
        assert_true(reports.is_done);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_report_may_arrive_byte_by_byte),
        cmocka_unit_test(the_last_error_stands_and_is_repaired_and_bounded),
        cmocka_unit_test(images_become_base64_and_text_stays),
        cmocka_unit_test(malformed_reports_are_skipped),
        cmocka_unit_test(results_are_bounded_in_number),
        cmocka_unit_test(results_are_bounded_in_bytes_and_later_reports_still_arrive),
        cmocka_unit_test(a_new_stream_forgets_half_a_report),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
