#include <stdio.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/json.h"
#include "exec/denials.h"
#include "unit.h"

static json_t *add(json_t *denials, struct denial denial)
{
    struct limits limits = {.of[LIMIT_PROCESSES] = 7};
    return denials_add(denials, &denial, 2, &limits);
}

static json_int_t count_of(const json_t *entry)
{
    return json_integer_value(json_object_get(entry, "count"));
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
    json_auto_t *denials = json_array();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const json_t *entry = add(denials, cases[i].denial);
        assert_string_equal(json_text_member(entry, "kind"), cases[i].kind);
        assert_string_equal(json_text_member(entry, "target"), cases[i].target);
        assert_non_null(strstr(json_text_member(entry, "hint"), cases[i].advice));
    }
}

TEST(a_repeat_is_counted_without_changing_a_shared_entry)
{
    json_auto_t *denials = json_array();
    json_auto_t *shared = json_incref(add(denials, (struct denial){DENIAL_NETWORK, .target = "a"}));
    assert_null(add(denials, (struct denial){DENIAL_NETWORK, .target = "a"}));
    assert_non_null(add(denials, (struct denial){DENIAL_FILESYSTEM, .target = "a"}));
    assert_int_equal(count_of(json_array_get(denials, 0)), 4);
    assert_int_equal(count_of(shared), 2);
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
    json_auto_t *denials = json_array();
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        assert_null(add(denials, ignored[i]));
    assert_int_equal(json_array_size(denials), 0);
}

TEST(the_list_is_bounded_and_known_entries_are_still_counted)
{
    json_auto_t *denials = json_array();
    for (int i = 0; i < 2000; i++) {
        struct denial denial = {DENIAL_FILESYSTEM};
        (void)snprintf(denial.target, sizeof denial.target, "/%d", i % 1000);
        (void)add(denials, denial);
    }
    assert_in_range(json_array_size(denials), 10, 64);
    assert_int_equal(count_of(json_array_get(denials, 0)), 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_has_a_target_and_a_hint),
        cmocka_unit_test(a_repeat_is_counted_without_changing_a_shared_entry),
        cmocka_unit_test(probing_and_nonsense_are_left_out),
        cmocka_unit_test(the_list_is_bounded_and_known_entries_are_still_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
