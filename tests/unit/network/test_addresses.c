/* Addresses are only judged here. Nothing is sent to any of them, and no name is looked up. */
#include "base/cleanup.h"
#include "network/addresses.h"
#include "unit.h"

enum { OWN_PORT = 8787 };

static int parse(const char *allowed, const char *resolve, struct address_policy *ret)
{
    struct error err;
    return address_policy_parse(&(struct strings){(char *[]){(char *)allowed}, allowed != NULL},
                                &(struct strings){(char *[]){(char *)resolve}, resolve != NULL},
                                OWN_PORT, ret, &err);
}

static int check(const char *allowed, const char *text, int port)
{
    auto_address_policy struct address_policy policy = {0};
    struct in6_addr address;
    struct error err;
    assert_int_equal(parse(allowed, NULL, &policy), 0);
    assert_true(ip_parse(text, &address));
    return address_check(&policy, &address, port, &err);
}

TEST(only_public_addresses_pass_by_default)
{
    static const char *const refused[] = {
        "0.0.0.0",
        "127.9.9.9",
        "10.0.0.1",
        "172.16.0.0",
        "172.31.255.255",
        "192.168.1.1",
        "100.64.0.0",
        "100.127.255.255",
        "169.254.1.1",
        "198.19.0.1",
        "224.0.0.1",
        "255.255.255.255",
        "::",
        "::1",
        "fd00::1",
        "fe80::1",
        "fec0::1",
        "ff02::1",
        "::ffff:127.0.0.1",
        "::ffff:a00:1",
        "::10.0.0.1",
        "::ffff:0:10.0.0.1",
        "64:ff9b::7f00:1",
        "64:ff9b::169.254.1.1",
        "64:ff9b:1::1",
        "2002:a00:1::1",
        "2001::1",
    };
    static const char *const public[] = {
        "11.0.0.1", "172.15.255.255", "172.32.0.0",      "100.63.255.255",    "100.128.0.0",
        "2600::1",  "2001:200::1",    "::ffff:11.0.0.1", "64:ff9b::11.0.0.1",
    };
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_int_equal(check(NULL, refused[i], 443), -EACCES);
    for (size_t i = 0; i < COUNT_OF(public); i++)
        assert_int_equal(check(NULL, public[i], 443), 0);
}

TEST(an_allowed_range_passes_in_every_form)
{
    assert_int_equal(check("10.1.0.0/17", "10.1.127.255", 443), 0);
    assert_int_equal(check("10.1.0.0/17", "::ffff:10.1.0.1", 443), 0);
    assert_int_equal(check("10.1.0.0/17", "64:ff9b::10.1.0.1", 443), 0);
    assert_int_equal(check("10.1.0.0/17", "10.1.128.0", 443), -EACCES);
    assert_int_equal(check("127.0.0.1", "127.0.0.1", 443), 0);
    assert_int_equal(check("127.0.0.1", "127.0.0.2", 443), -EACCES);
    assert_int_equal(check("fd00::/8", "fd12::1", 443), 0);
    assert_int_equal(check("::/0", "127.0.0.1", 443), -EACCES);
    assert_int_equal(check("0.0.0.0/0", "::1", 443), -EACCES);
}

TEST(the_services_own_port_is_always_refused)
{
    static const char *const own[] = {"127.0.0.1", "127.1.2.3", "0.0.0.0", "::ffff:127.0.0.1"};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        assert_int_equal(check("0.0.0.0/0", own[i], OWN_PORT), -ELOOP);
    assert_int_equal(check("::/0", "::1", OWN_PORT), -ELOOP);
    assert_int_equal(check("::/0", "::", OWN_PORT), -ELOOP);
    assert_int_equal(check(NULL, "11.0.0.1", OWN_PORT), 0);
}

TEST(a_fixed_address_is_checked_like_any_other)
{
    auto_address_policy struct address_policy policy = {0};
    struct addresses addresses;
    struct error err;
    assert_int_equal(parse(NULL, "DB.test.=[fd00::1]", &policy), 0);
    assert_int_equal(addresses_look_up(&policy, "db.test", &addresses, &err), 0);
    assert_int_equal(addresses_keep_allowed(&policy, &addresses, 443, &err), -EACCES);
    assert_string_equal(err.message, "it leads to fd00::1, which is a private address");
}

TEST(refused_addresses_are_dropped_from_a_mixed_answer)
{
    struct addresses addresses = {.count = 3};
    struct error err;
    assert_true(ip_parse("10.0.0.1", &addresses.of[0]) && ip_parse("11.0.0.1", &addresses.of[1]) &&
                ip_parse("::1", &addresses.of[2]));
    assert_int_equal(addresses_keep_allowed(&(struct address_policy){0}, &addresses, 443, &err), 0);
    char text[INET6_ADDRSTRLEN];
    ip_format(&addresses.of[0], text);
    assert_int_equal(addresses.count, 1);
    assert_string_equal(text, "11.0.0.1");
}

TEST(wrong_flags_are_refused)
{
    static const char *const ranges[] = {"", "10.0.0.0/33", "::/129", "10/8", "a.test", "::1/"};
    static const char *const resolves[] = {"a.test", "a.test=b.test", "=10.0.0.1", "*.a=10.0.0.1"};
    struct address_policy policy;
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        assert_true(parse(ranges[i], NULL, &policy) < 0);
    for (size_t i = 0; i < COUNT_OF(resolves); i++)
        assert_true(parse(NULL, resolves[i], &policy) < 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_public_addresses_pass_by_default),
        cmocka_unit_test(an_allowed_range_passes_in_every_form),
        cmocka_unit_test(the_services_own_port_is_always_refused),
        cmocka_unit_test(a_fixed_address_is_checked_like_any_other),
        cmocka_unit_test(refused_addresses_are_dropped_from_a_mixed_answer),
        cmocka_unit_test(wrong_flags_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
