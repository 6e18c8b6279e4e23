#include "base/cleanup.h"
#include "network/hosts.h"
#include "unit.h"

static struct strings patterns_of(const char *const *texts)
{
    struct strings patterns = {0};
    struct error err;
    for (; *texts; texts++)
        assert_int_equal(host_patterns_add(&patterns, *texts, HOST_NAMES, "host", &err), 0);
    return patterns;
}
#define PATTERNS(...) patterns_of((const char *[]){__VA_ARGS__, NULL})

TEST(spellings_of_a_pattern_become_one)
{
    static const char *const rows[][2] = {
        {"API.Example.COM", "api.example.com"},
        {"example.com.", "example.com"},
        {" example.com.:05432\r\n", "example.com:5432"},
        {"*.BÜCHER.example", "*.xn--bcher-kva.example"},
        {"bu\xcc\x88"
         "cher.example",
         "xn--bcher-kva.example"},
        {"XN--BCHER-KVA.example", "xn--bcher-kva.example"},
        {"ｅｘａｍｐｌｅ。com。", "example.com"},
        {"my_host", "my_host"},
        {"*:8080", "*:8080"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        auto_strings struct strings patterns = PATTERNS(rows[i][0], rows[i][1]);
        assert_int_equal(patterns.count, 1);
        assert_string_equal(patterns.items[0], rows[i][1]);
    }
}

TEST(a_wrong_pattern_is_refused_with_its_cause)
{
    static const char *const rows[][2] = {
        {"https://example.com", "no scheme"},
        {"example.com:0", "port"},
        {"example.com:65536", "port"},
        {"example.com:", "port"},
        {"example.com:+80", "port"},
        {"10.0.0.1:5432", "--resolve"},
        {"[::1]", "--resolve"},
        {"", "expected"},
        {".", "expected"},
        {"a..b", "expected"},
        {"example.com..", "expected"},
        {"*example.com", "expected"},
        {"a.*.com", "expected"},
        {"*.", "expected"},
        {"a b.com", "expected"},
        {"user@example.com", "expected"},
        {"2130706433", "expected"},
        {"0x7f.0x1", "expected"},
        {"127.1", "expected"},
        {"１２７.0.0.1", "expected"},
        {"\xff.com", "expected"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        auto_strings struct strings patterns = {0};
        struct error err;
        assert_true(host_patterns_add(&patterns, rows[i][0], HOST_NAMES, "host", &err) < 0);
        assert_non_null(strstr(err.message, rows[i][1]));
    }
}

TEST(names_and_labels_are_bounded)
{
    char text[300], name[HOST_NAME_SIZE];
    memset(text, 'a', sizeof text);
    assert_true(host_name_parse((struct bytes){text, 63}, name));
    assert_false(host_name_parse((struct bytes){text, 64}, name));
    for (size_t i = 50; i < sizeof text; i += 50)
        text[i] = '.';
    assert_true(host_name_parse((struct bytes){text, 253}, name));
    assert_false(host_name_parse((struct bytes){text, 254}, name));
    assert_false(host_name_parse((struct bytes){"a.com\0.b", 8}, name));
}

TEST(a_host_header_may_hold_an_address)
{
    char host[HOST_NAME_SIZE];
    int port = 0;
    assert_true(host_and_port_parse(bytes_of("[0:0::1]:8080"), host, &port));
    assert_string_equal(host, "[::1]");
    assert_int_equal(port, 8080);
    assert_true(host_and_port_parse(bytes_of("Example.com."), host, &port));
    assert_string_equal(host, "example.com");
    assert_int_equal(port, 0);
    assert_false(host_and_port_parse(bytes_of("a.com:80:80"), host, &port));
    assert_false(host_and_port_parse(bytes_of("["), host, &port));
}

TEST(only_whole_labels_and_named_ports_match)
{
    auto_strings struct strings patterns = PATTERNS("*.example.com", "db.test:5432");
    assert_true(host_patterns_allow(&patterns, "a.example.com", 443));
    assert_true(host_patterns_allow(&patterns, "a.b.example.com", 80));
    assert_true(host_patterns_allow(&patterns, "db.test", 5432));
    assert_true(host_patterns_allow(&patterns, "db.test", ANY_PORT));
    assert_false(host_patterns_allow(&patterns, "example.com", 443));
    assert_false(host_patterns_allow(&patterns, "notexample.com", 443));
    assert_false(host_patterns_allow(&patterns, "a.example.com.evil.test", 443));
    assert_false(host_patterns_allow(&patterns, "a.example.com", 5432));
    assert_false(host_patterns_allow(&patterns, "db.test", 443));
    assert_false(host_patterns_allow(&patterns, "a.db.test", 5432));
}

TEST(a_ceiling_covers_only_what_is_wholly_within_it)
{
    auto_strings struct strings ceiling = PATTERNS("*.example.com", "a.test:443", "*:80");
    assert_true(host_patterns_cover(&ceiling, "*.example.com"));
    assert_true(host_patterns_cover(&ceiling, "*.a.example.com:443"));
    assert_true(host_patterns_cover(&ceiling, "a.test"));
    assert_true(host_patterns_cover(&ceiling, "*:80"));
    assert_false(host_patterns_cover(&ceiling, "b.test"));
    assert_false(host_patterns_cover(&ceiling, "*.com"));
    assert_false(host_patterns_cover(&ceiling, "*"));
    assert_false(host_patterns_cover(&ceiling, "a.example.com:8443"));
}

TEST(an_intersection_takes_the_narrower_host_and_port)
{
    auto_strings struct strings left = PATTERNS("*.example.com", "db.test:5432");
    auto_strings struct strings right = PATTERNS("*:443", "a.example.com", "db.test");
    auto_strings struct strings both = {0};
    host_patterns_intersect(&left, &right, &both);
    assert_int_equal(both.count, 2);
    assert_string_equal(both.items[0], "*.example.com:443");
    assert_string_equal(both.items[1], "a.example.com");
}

TEST(ports_are_listed_once)
{
    auto_strings struct strings patterns = PATTERNS("a.test:443", "b.test", "c.test:65535");
    int ports[2];
    assert_int_equal(host_patterns_ports(&patterns, ports, COUNT_OF(ports)), 3);
    assert_int_equal(ports[0], 443);
    assert_int_equal(ports[1], 80);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spellings_of_a_pattern_become_one),
        cmocka_unit_test(a_wrong_pattern_is_refused_with_its_cause),
        cmocka_unit_test(names_and_labels_are_bounded),
        cmocka_unit_test(a_host_header_may_hold_an_address),
        cmocka_unit_test(only_whole_labels_and_named_ports_match),
        cmocka_unit_test(a_ceiling_covers_only_what_is_wholly_within_it),
        cmocka_unit_test(an_intersection_takes_the_narrower_host_and_port),
        cmocka_unit_test(ports_are_listed_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
