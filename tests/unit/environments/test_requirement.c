#include "base/cleanup.h"
#include "environments/requirement.h"
#include "unit.h"

TEST(names_extras_and_specifiers_pass)
{
    static const char *const good[] = {
        "a",
        "7z",
        "pandas",
        "Ruamel.Yaml",
        "typing_extensions",
        "scikit-learn",
        "zip",
        "jaraco-zip",
        "numpy==2.1.*",
        "numpy == 2.1",
        "a>=1,<2",
        "a >= 1 , != 1.5",
        "a~=1.4",
        "a===1.0",
        "a==1!2.0rc1.post2+cpu",
        "a==v1",
        "requests[socks]",
        "a [b, c-d] >1",
    };
    for (size_t i = 0; i < COUNT_OF(good); i++)
        if (requirement_fault(bytes_of(good[i])))
            fail_msg("refused %s", good[i]);
}

TEST(all_else_is_refused_with_its_reason)
{
    static const struct {
        const char *text, *reason;
    } bad[] = {
        {"-r x", "options"},
        {" --pre", "options"},
        {"--index-url=http://x", "options"},
        {"a; os_name == 'posix'", "markers"},
        {"a @ https://x/a.whl", "URLs"},
        {"a@b", "URLs"},
        {"git+ssh://x", "URLs"},
        {"file:a", "URLs"},
        {".", "paths"},
        {"../a", "paths"},
        {"/a", "paths"},
        {"a/", "paths"},
        {"a\\b", "paths"},
        {"~a", "paths"},
        {"a-1.tar.gz", "files"},
        {"a-1-py3-none-any.WHL", "files"},
        {"a.zip[b]", "files"},
        {"a.tgz==1", "files"},
        {"a==1.zip", "files"},
        {"a===1.tar.xz", "files"},
        {"", "expected"},
        {" a", "expected"},
        {"a b", "expected"},
        {"a --pre", "expected"},
        {"a\n", "expected"},
        {"a\n--pre", "expected"},
        {"a\t", "expected"},
        {"a-", "expected"},
        {"a=1", "expected"},
        {"a==", "expected"},
        {"a==x", "expected"},
        {"a>1,", "expected"},
        {"a[", "expected"},
        {"a[]", "expected"},
        {"a==1[b]", "expected"},
        {"a,b", "expected"},
        {"a#b", "expected"},
        {"${A}", "expected"},
        {"żółw", "expected"},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        const char *fault = requirement_fault(bytes_of(bad[i].text));
        if (!fault || !strstr(fault, bad[i].reason))
            fail_msg("\"%s\" gave: %s", bad[i].text, fault ? fault : "no fault");
    }
    assert_non_null(requirement_fault((struct bytes){"a\0b", 3}));
}

TEST(lengths_are_bounded)
{
    char text[REQUIREMENT_MAX_BYTES + 2] = "";
    memset(text, 'a', REQUIREMENT_MAX_BYTES + 1);
    assert_non_null(requirement_fault(bytes_of(text)));
    assert_null(requirement_fault(bytes_of(text + 1)));
    const char *longest_name = text + strlen(text) - ENVIRONMENT_NAME_MAX_BYTES;
    assert_true(is_environment_name(longest_name));
    assert_false(is_environment_name(longest_name - 1));
}

TEST(a_name_is_one_plain_file_name)
{
    static const char *const bad[] = {"", ".", "..", ".a", "-a", "a/b", "a b", "a\n", "é"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(is_environment_name(bad[i]));
    assert_true(is_environment_name("Agent-data_3.11"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_extras_and_specifiers_pass),
        cmocka_unit_test(all_else_is_refused_with_its_reason),
        cmocka_unit_test(lengths_are_bounded),
        cmocka_unit_test(a_name_is_one_plain_file_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
