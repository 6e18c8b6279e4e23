#include "base/cleanup.h"
#include "environments/build_log.h"
#include "network/pip_config.h"
#include "unit.h"

TEST(a_file_is_read_as_pip_reads_it)
{
    static const char text[] = "\xEF\xBB\xBF[global]\r\n"
                               "# cert = commented\n"
                               "Index_URL = https://a:b@host/x?y=z#w \r\n"
                               "timeout: 5\r"
                               "proxy =\n"
                               "find-links =\n  /one\n\n  ; aside\n\t/two\n"
                               "[download] ignored\n"
                               "timeout = 6";
    json_auto_t *sections = NULL;
    struct error err;
    assert_int_equal(pip_config_parse(bytes_of(text), &sections, &err), 0);
    json_auto_t *expected = json_pack("{s:{ssssssss}, s:{ss}}", "global", "index_url",
                                      "https://a:b@host/x?y=z#w", "timeout", "5", "proxy", "",
                                      "find-links", "/one\n/two", "download", "timeout", "6");
    assert_true(json_equal(sections, expected));
}

TEST(a_file_that_pip_refuses_is_refused_by_line)
{
    static const char *const cases[][2] = {
        {"index-url = a\n", "line 1 comes before any section, such as [global]"},
        {"[global]\r\n\r\nnonsense\r\n", "line 3 is neither a [section] nor NAME = VALUE"},
        {"[global]\n= a\n", "line 2 is neither a [section] nor NAME = VALUE"},
        {"[global]\npre = 1\nPRE = 0\n", "line 3 repeats a setting of its section"},
        {"[global]\n[install]\n[global]\n", "line 3 repeats a section"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *sections = NULL;
        struct error err;
        assert_int_equal(pip_config_parse(bytes_of(cases[i][0]), &sections, &err), -EINVAL);
        assert_string_equal(err.message, cases[i][1]);
    }
}

static void assert_redacted(const struct strings *secrets, const char *text, const char *expected)
{
    auto_buffer struct buffer out = {0};
    secrets_redact(secrets, bytes_of(text), &out);
    assert_string_equal(buffer_bytes(&out).data, expected);
}

TEST(a_urls_credentials_are_hidden_in_every_form)
{
    static const struct {
        const char *url, *text, *expected;
    } cases[] = {
        {"https://me:a%40b@host/simple", "a%40b, a@b, bWU6YUBi, me", "****, ****, ****, me"},
        {"https://me:a@b/c@host", "a@b/c a%40b%2Fc", "**** ****"},
        {"https://tok@host", "tok", "****"},
        {"https://0123456789abcdef:x-oauth@host", "0123456789abcdef", "****"},
        {"me:pw@proxy:3128", "via pw at proxy:3128", "via **** at proxy:3128"},
        {"https://a.long.host.example/0123456789abcdef/simple?key=fedcba9876543210",
         "a.long.host.example/0123456789abcdef/simple?key=fedcba9876543210",
         "a.long.host.example/****/simple?key=****"},
        {"https://host", "ftp://any:o@ne@else/a@b http://host", "ftp://****@else/a@b http://host"},
        {"https://me:abab@host", "ababab", "****"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_strings struct strings secrets = {0};
        secrets_add_of_url(&secrets, cases[i].url);
        assert_redacted(&secrets, cases[i].text, cases[i].expected);
    }
}

TEST(a_netrcs_passwords_are_hidden)
{
    auto_strings struct strings secrets = {0};
    secrets_add_of_netrc(&secrets, "machine one login me password first\n"
                                   "machine two\n  login me\n  password  \"se cond\"\n");
    assert_redacted(&secrets, "me first se cond two", "me **** **** two");
}

TEST(a_secret_that_arrives_in_pieces_is_hidden)
{
    struct build_log log = BUILD_LOG_INIT;
    strings_add(&log.secrets, "secret");
    build_log_add(&log, bytes_of("one\na sec"));
    assert_string_equal(build_log_so_far(&log).data, "one\n");
    build_log_add(&log, bytes_of("ret\ncut sec"));
    auto_free char *text = build_log_end(&log);
    assert_string_equal(text, "one\na ****\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_is_read_as_pip_reads_it),
        cmocka_unit_test(a_file_that_pip_refuses_is_refused_by_line),
        cmocka_unit_test(a_urls_credentials_are_hidden_in_every_form),
        cmocka_unit_test(a_netrcs_passwords_are_hidden),
        cmocka_unit_test(a_secret_that_arrives_in_pieces_is_hidden),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
