#include "api/compat/e2b/commands.h"
#include "api/compat/e2b/connect.h"
#include "api/compat/e2b/multipart.h"
#include "api/compat/e2b/paths.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "unit.h"

#define BYTES(literal) ((struct bytes){literal, sizeof(literal) - 1})

static void a_frame_is_read_as_it_was_written(void **state)
{
    (void)state;
    auto_buffer struct buffer frame = {0};
    connect_add_message(&frame, json_pack("{s:i}", "pid", 7));
    assert_true(bytes_equal(buffer_bytes(&frame), BYTES("\0\0\0\0\11{\"pid\":7}")));

    struct bytes message;
    struct error err;
    assert_int_equal(connect_unframe(buffer_bytes(&frame), &message, &err), 0);
    assert_true(bytes_equal(message, bytes_of("{\"pid\":7}")));
}

static void anything_but_one_plain_frame_is_refused(void **state)
{
    (void)state;
    const struct bytes bodies[] = {
        BYTES(""),
        BYTES("\0\0\0"),
        BYTES("\0\0\0\0\3{}"),
        BYTES("\0\0\0\0\1{}"),
        BYTES("\0\xff\xff\xff\xff{}"),
        BYTES("\1\0\0\0\2{}"),
    };
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        struct bytes message;
        struct error err;
        assert_true(connect_unframe(bodies[i], &message, &err) < 0);
        assert_int_equal(err.kind, ERROR_INVALID_REQUEST);
    }
}

static void a_process_becomes_bash_code(void **state)
{
    (void)state;
    static const struct {
        const char *process, *code; /* NULL if it is refused */
    } cases[] = {
        {"{\"cmd\": \"/bin/bash\", \"args\": [\"-l\", \"-c\", \"ls | wc\"]}", "ls | wc"},
        {"{\"cmd\": \"bash\", \"args\": [\"-c\", \"a\", \"b\"]}", "exec 'bash' '-c' 'a' 'b'"},
        {"{\"cmd\": \"echo\", \"args\": [\"it's $x\", \"\"]}", "exec 'echo' 'it'\\''s $x' ''"},
        {"{\"cmd\": \"ls\"}", "exec 'ls'"},
        {"{\"cmd\": \"ls\", \"args\": [1]}", NULL},
        {"{\"args\": []}", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *process = json_loads(cases[i].process, 0, NULL);
        auto_buffer struct buffer code = {0};
        struct error err;
        int r = e2b_command_code((struct fields){process}, &code, &err);
        assert_int_equal(r < 0, !cases[i].code);
        if (cases[i].code)
            assert_string_equal(code.data, cases[i].code);
    }
}

static void paths_start_from_the_home(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "/home/user"},      {"~", "/home/user"},     {"~//a", "/home/user/a"},
        {"~a", "/home/user/~a"}, {"/tmp/./a/", "/tmp/a"}, {"../../..", "/"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_free char *path = e2b_path("/home/user", cases[i][0]);
        assert_string_equal(path, cases[i][1]);
    }
}

static void only_the_clients_escapes_are_undone(void **state)
{
    (void)state;
    auto_free char *name = multipart_unescape("%22a%22%0A\\\\b\\c%20%2");
    assert_string_equal(name, "\"a\"\n\\b\\c%20%2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_is_read_as_it_was_written),
        cmocka_unit_test(anything_but_one_plain_frame_is_refused),
        cmocka_unit_test(a_process_becomes_bash_code),
        cmocka_unit_test(paths_start_from_the_home),
        cmocka_unit_test(only_the_clients_escapes_are_undone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
