#include "base/cleanup.h"
#include "base/secret_variables.h"
#include "unit.h"

TEST(a_name_is_secret_by_a_word_anywhere_in_it)
{
    const char *secret[] = {"OPENAI_API_KEY", "npm_token", "ClientSecret", "PGPASSWORD",
                            "CREDENTIALS"};
    for (size_t i = 0; i < COUNT_OF(secret); i++)
        assert_true(is_secret_variable(secret[i]));
    assert_false(is_secret_variable("PATH"));
}

TEST(a_value_is_masked_however_a_finding_quotes_it)
{
    char *variables[] = {"API_KEY=sk-Abcdefghijklmnopqrstuvwxyz",
                         "TOKEN=wxyz-overlap",
                         "PASSWORD=two\nlines",
                         "MAX_TOKENS=1",
                         "PLAIN=KEY=visible",
                         "KEY="};
    const struct strings env = {variables, COUNT_OF(variables)};
    const char *cases[][2] = {
        {"/usr/sk-Abcdefghijklmnopqrstuvwxyz/x", "/usr/****/x"},
        {"sk-abcdefghijklmnopqrstuvwxyz.example.com", "****.example.com"},
        {"Runs 'echo sk-Abcd…'.", "Runs 'echo ****…'."},
        {"sk-Abcdefghijklmnop.qrs", "****.qrs"},
        {"/usr/sk-Abc", "/usr/****"},
        {"sk-Abcdefghijklmnopqrstuvwxyz-overlap!", "****!"},
        {"'two lines'", "'****'"},
        {"1 visible sk-Another", "1 visible sk-Another"},
        {"", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_free char *masked = mask_secrets(cases[i][0], &env);
        assert_string_equal(masked, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_is_secret_by_a_word_anywhere_in_it),
        cmocka_unit_test(a_value_is_masked_however_a_finding_quotes_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
