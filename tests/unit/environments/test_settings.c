#include "base/cleanup.h"
#include "environments/build_log.h"
#include "environments/pip_config.h"
#include "environments/secrets.h"
#include "unit.h"

TEST(a_file_is_read_as_pip_reads_it)
{
    static const char text[] = "stray = 1\n"
                               "[global]\r\n"
                               "# cert = commented\n"
                               "Index_URL = https://a:b@host/x?y=z#w \r\n"
                               "timeout: 5\n"
                               "proxy =\n"
                               "nonsense\n"
                               "find-links =\n  /one\n\n  ; aside\n\t/two\n"
                               "[download]\n"
                               "timeout = 6";
    auto_strings struct strings settings = {0};
    pip_config_parse(bytes_of(text), "global", &settings);
    assert_int_equal(settings.count, 3);
    assert_string_equal(variables_get(&settings, "PIP_INDEX_URL"), "https://a:b@host/x?y=z#w");
    assert_string_equal(variables_get(&settings, "PIP_TIMEOUT"), "5");
    assert_string_equal(variables_get(&settings, "PIP_FIND_LINKS"), "/one\n/two");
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
        cmocka_unit_test(a_urls_credentials_are_hidden_in_every_form),
        cmocka_unit_test(a_netrcs_passwords_are_hidden),
        cmocka_unit_test(a_secret_that_arrives_in_pieces_is_hidden),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
