#include <stdio.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "exec/denials.h"
#include "unit.h"

#define auto_denials __attribute__((cleanup(denials_free)))

static const struct counted_denial *add(struct denials *denials, struct denial denial)
{
    struct limits limits = {.of[LIMIT_PROCESSES] = 7};
    return denials_add(denials, &denial, 2, &limits);
}

TEST(each_kind_has_a_target_and_a_hint)
{
    static const struct {
        struct denial denial;
        const char *kind, *target, *advice;
    } cases[] = {
        {{DENIAL_NETWORK, .target = "a.invalid"}, "network", "a.invalid", "no network"},
        {{DENIAL_FILESYSTEM, .target = "/\xFF"}, "filesystem", "/\uFFFD", "/workspace"},
        {{DENIAL_SYSCALL, SYS_mount, "ignored"}, "syscall", "mount", "mounted"},
        {{DENIAL_SYSCALL, SYS_ptrace}, "syscall", "ptrace", "Debuggers"},
        {{DENIAL_SYSCALL, SYS_reboot}, "syscall", "reboot", "always refuses"},
        {{DENIAL_PROCESSES}, "processes", "limits.processes=7", "Threads"},
    };
    auto_denials struct denials denials = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct counted_denial *entry = add(&denials, cases[i].denial);
        assert_string_equal(entry->kind, cases[i].kind);
        assert_string_equal(entry->target, cases[i].target);
        assert_non_null(strstr(entry->hint, cases[i].advice));
    }
}

TEST(a_repeat_is_counted)
{
    auto_denials struct denials denials = {0};
    assert_non_null(add(&denials, (struct denial){DENIAL_NETWORK, .target = "a"}));
    assert_null(add(&denials, (struct denial){DENIAL_NETWORK, .target = "a"}));
    assert_non_null(add(&denials, (struct denial){DENIAL_FILESYSTEM, .target = "a"}));
    assert_int_equal(denials.items[0].count, 4);
}

TEST(probing_and_nonsense_are_left_out)
{
    static const struct denial ignored[] = {
        {DENIAL_NETWORK, .target = "localhost"},
        {DENIAL_NETWORK, .target = "app.localhost"},
        {DENIAL_FILESYSTEM, .target = "/usr/lib/python3/__pycache__/a.pyc"},
        {DENIAL_FILESYSTEM, .target = "/var/cache/fontconfig"},
        {DENIAL_FILESYSTEM},
        {DENIAL_SYSCALL, -1},
        {DENIAL_SYSCALL, 99999},
        {-1, .target = "a"},
        {DENIAL_PROCESSES + 1, .target = "a"},
    };
    auto_denials struct denials denials = {0};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        assert_null(add(&denials, ignored[i]));
    assert_int_equal(denials.count, 0);
}

TEST(the_list_is_bounded_and_known_entries_are_still_counted)
{
    auto_denials struct denials denials = {0};
    for (int i = 0; i < 2000; i++) {
        struct denial denial = {DENIAL_FILESYSTEM};
        (void)snprintf(denial.target, sizeof denial.target, "/%d", i % 1000);
        (void)add(&denials, denial);
    }
    assert_in_range(denials.count, 10, 64);
    assert_int_equal(denials.items[0].count, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_has_a_target_and_a_hint),
        cmocka_unit_test(a_repeat_is_counted),
        cmocka_unit_test(probing_and_nonsense_are_left_out),
        cmocka_unit_test(the_list_is_bounded_and_known_entries_are_still_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
