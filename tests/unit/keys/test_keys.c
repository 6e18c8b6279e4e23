#include "../store/fixture.h"
#include "base/clock.h"
#include "keys/keys.h"
#include "keys/manage.h"
#include "store/key_records.h"

#define DIGITS "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static const struct key_settings plain = {.analysis = SETTING_UNSET};
static struct caller caller;

static bool is_accepted(const char *secret)
{
    return keys_authenticate(secret, &caller, &failure) >= 0 &&
           keys_count_request(&caller, &failure) >= 0;
}

static int start_keys(void **state)
{
    config.api_key = NULL;
    config.analysis = ANALYSIS_RULES;
    (void)open_new_store(state);
    return keys_start(&failure);
}

static int stop_keys(void **state)
{
    keys_stop();
    return remove_store(state);
}

TEST(the_first_key_ends_the_keyless_mode_for_good)
{
    assert_false(keys_are_required());
    assert_true(is_accepted(NULL) && is_accepted("anything"));
    assert_int_equal(caller.role, ROLE_ADMIN);

    assert_ok(key_create("ci", "cordon_" DIGITS, &plain, &failure));
    assert_true(is_accepted("cordon_" DIGITS));
    assert_string_equal(caller.owner, "ci");
    assert_int_equal(caller.role, ROLE_USER);
    assert_int_equal(caller.analysis, ANALYSIS_RULES);
    assert_false(is_accepted(NULL) || is_accepted("") || is_accepted(DIGITS));

    assert_ok(key_records_revoke("ci", &failure));
    sleep_us(1000000); /* the promised bound */
    assert_false(is_accepted("cordon_" DIGITS) || is_accepted(NULL));
    assert_int_equal(failure.kind, ERROR_UNAUTHORIZED);
    assert_true(keys_are_required());
}

TEST(both_prefixes_are_one_key)
{
    assert_ok(key_create("first", "e2b_" DIGITS, &plain, &failure));
    assert_true(is_accepted("cordon_" DIGITS) && is_accepted("e2b_" DIGITS));
    assert_false(is_accepted("e2b_" DIGITS "0"));
    assert_true(key_create("second", "cordon_" DIGITS, &plain, &failure) < 0);
}

TEST(the_variable_is_an_admin_that_no_name_can_be)
{
    config.api_key = "sixteen letters!";
    assert_ok(keys_start(&failure));
    assert_true(keys_are_required());
    assert_false(is_accepted(NULL) || is_accepted("sixteen letters"));
    assert_true(is_accepted("sixteen letters!"));
    assert_int_equal(caller.role, ROLE_ADMIN);
    assert_true(key_name_check(caller.owner, &failure) < 0);
}

TEST(weak_or_unsendable_keys_are_refused_unquoted)
{
    static const char *const bad[] = {"fifteen letters", "ééééééééé", "sixteen letters!\n",
                                      " sixteen letters!"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_true(secret_check(bad[i], "source", &failure) < 0);
        assert_null(strstr(failure.message, bad[i]));
    }
}

TEST(a_rate_allows_one_seconds_worth_at_once)
{
    struct key_settings limited = {.analysis = SETTING_UNSET, .max_rate = 5};
    assert_ok(key_create("slow", "cordon_" DIGITS, &limited, &failure));
    int64_t start = now_us(), accepted = 0;
    for (int i = 0; i < 50; i++) {
        accepted += is_accepted("cordon_" DIGITS);
        auto_free char *name = xformat("another-key-of-%d", i);
        assert_ok(key_create(name, name, &plain, &failure));
        assert_true(is_accepted(name));
    }
    assert_in_range(accepted, 5, 5 + (now_us() - start) * 5 / 1000000);
}

TEST(owners_that_may_run_code_are_counted)
{
    const struct key_settings metrics = {ROLE_METRICS, SETTING_UNSET, 0, 0};
    assert_ok(key_create("monitor", "the monitor's key", &metrics, &failure));
    assert_ok(key_create("first", "the first user's key", &plain, &failure));
    assert_true(is_accepted("the first user's key"));
    assert_false(keys_have_several_owners());

    config.api_key = "sixteen letters!";
    assert_true(keys_have_several_owners());

    assert_ok(key_records_revoke("first", &failure));
    assert_false(is_accepted("an unknown key forces a reload"));
    assert_false(keys_have_several_owners());
}

#define KEYS_TEST(name) cmocka_unit_test_setup_teardown(name, start_keys, stop_keys)

int main(void)
{
    const struct CMUnitTest tests[] = {
        KEYS_TEST(the_first_key_ends_the_keyless_mode_for_good),
        KEYS_TEST(owners_that_may_run_code_are_counted),
        KEYS_TEST(both_prefixes_are_one_key),
        KEYS_TEST(the_variable_is_an_admin_that_no_name_can_be),
        KEYS_TEST(weak_or_unsendable_keys_are_refused_unquoted),
        KEYS_TEST(a_rate_allows_one_seconds_worth_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
