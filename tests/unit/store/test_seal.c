#include "fixture.h"
#include "store/seal.h"

static const struct bytes clear = {"a secret\0with more", 18};

static bool opens(const char *label, struct bytes sealed)
{
    auto_buffer struct buffer out = {0};
    int r = unseal_bytes(&out, label, sealed, &failure);
    assert_true(r == 0 || r == -EKEYREJECTED);
    assert_true(bytes_equal(buffer_bytes(&out), r == 0 ? clear : bytes_of("")));
    return r == 0;
}

static void reopen_with_variable(const char *key)
{
    store_close();
    assert_int_equal(setenv("CORDON_SEAL_KEY", key, true), 0);
    assert_ok(store_open(STORE_SERVE, &failure));
    assert_int_equal(unsetenv("CORDON_SEAL_KEY"), 0);
}

TEST(a_value_opens_only_whole_and_under_its_label)
{
    auto_buffer struct buffer sealed = {0}, again = {0};
    seal_bytes(&sealed, "job 1", clear);
    seal_bytes(&again, "job 1", clear);
    assert_false(bytes_equal(buffer_bytes(&sealed), buffer_bytes(&again)));
    assert_false(bytes_contain(buffer_bytes(&sealed), "secret"));
    assert_true(opens("job 1", buffer_bytes(&sealed)));
    assert_false(opens("job 2", buffer_bytes(&sealed)));
    for (size_t i = 0; i < sealed.size; i++) {
        assert_false(opens("job 1", (struct bytes){sealed.data, i}));
        sealed.data[i] ^= 1;
        assert_false(opens("job 1", buffer_bytes(&sealed)));
        sealed.data[i] ^= 1;
    }
}

TEST(the_variable_seals_and_the_file_still_opens)
{
    SKIP_ON_POSTGRESQL();
    auto_buffer struct buffer by_file = {0}, by_variable = {0};
    seal_bytes(&by_file, "label", clear);
    reopen_with_variable("the first key, of 32 or more characters");
    seal_bytes(&by_variable, "label", clear);
    assert_true(opens("label", buffer_bytes(&by_file)));

    reopen_with_variable("");
    assert_false(opens("label", buffer_bytes(&by_variable)));
    reopen_with_variable("the second key, of 32 or more characters");
    assert_false(opens("label", buffer_bytes(&by_variable)));
    reopen_with_variable("\xEF\xBB\xBFthe first key, of 32 or more characters\r\n");
    assert_true(opens("label", buffer_bytes(&by_variable)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_value_opens_only_whole_and_under_its_label),
        STORE_TEST(the_variable_seals_and_the_file_still_opens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
