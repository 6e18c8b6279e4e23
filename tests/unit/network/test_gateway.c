#include "base/cleanup.h"
#include "network/gateway/mask.h"
#include "network/gateway/opening.h"
#include "unit.h"

static size_t size_passed_on(const char *piece)
{
    auto_mask struct mask mask = {0};
    auto_buffer struct buffer out = {0};
    mask_add(&mask, bytes_of("secret"), bytes_of("placeholder"));
    mask_write(&mask, bytes_of(piece), &out);
    return out.size;
}

TEST(what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one)
{
    assert_int_equal(size_passed_on("some text, sec"), size_passed_on("some text, xyz"));
    assert_int_equal(size_passed_on("data: sec\n\n"), strlen("data: sec\n\n"));
}

TEST(a_value_is_masked_at_any_place_in_base64)
{
    /* These encode "the-real-value" after none, one and two other bytes. */
    static const char *const echoes[] = {"dGhlLXJlYWwtdmFsdWU=", "OnRoZS1yZWFsLXZhbHVl",
                                         "YTp0aGUtcmVhbC12YWx1ZQ=="};
    auto_mask struct mask mask = {0};
    mask_add_secret(&mask, "the-real-value", "placeholder");
    for (size_t i = 0; i < COUNT_OF(echoes); i++) {
        auto_free char *masked = mask_text(&mask, bytes_of(echoes[i]));
        assert_null(memmem(masked, strlen(masked), echoes[i] + 4, 8));
    }
}

TEST(the_webs_ports_carry_only_tls_and_http)
{
    static const char *const others[] = {"SSH-2.0-x\r\n", "\x01\x02", "GET /\r\n", "EHLO a\r\n"};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        assert_int_equal(opening_of(bytes_of(others[i]), 80), OPENING_HTTP);
        assert_int_equal(opening_of(bytes_of(others[i]), 443), OPENING_HTTP);
        assert_int_equal(opening_of(bytes_of(others[i]), 22), OPENING_OTHER);
    }
    assert_int_equal(opening_of(bytes_of("\x16\x03"), 443), OPENING_TLS);
    assert_int_equal(opening_of(bytes_of("GET http://a.test/\r\n"), 8080), OPENING_HTTP);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one),
        cmocka_unit_test(a_value_is_masked_at_any_place_in_base64),
        cmocka_unit_test(the_webs_ports_carry_only_tls_and_http),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
