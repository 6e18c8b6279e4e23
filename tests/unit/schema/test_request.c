#include "base/cleanup.h"
#include "schema/fields.h"
#include "schema/source.h"
#include "unit.h"

struct example {
    const char *given, *expected; /* NULL if it is turned down */
};

TEST(one_whole_fence_is_removed)
{
    static const struct example examples[] = {
        {"```python\nx\n```", "x\n"},
        {"\r\n \r\n```py title=a\r\nx\r\n\r\n```  \r\n\r\n", "x\r\n\r\n"},
        {"~~~\n```\nx\n~~~~\n", "```\nx\n"},
        {"````\n```\n````", "```\n"},
        {"```\n```", ""},
        {"```\n\nx\n```", "\nx\n"},
        {"  ```\n  if x:\n\n      y\n  ```", "if x:\n\n    y\n"},
        {" ```\nif x:\n y\n```", "if x:\n y\n"},
        {"```py\ns = '''\n```sh\nls\n```\n'''\n```", "s = '''\n```sh\nls\n```\n'''\n"},
        {"```py\n'''\n    ```\n'''\n```", "'''\n    ```\n'''\n"},
        {"", NULL},
        {"```", NULL},
        {"``\nx\n``", NULL},
        {"```x```\ny\n```", NULL},
        {"```\nx\n", NULL},
        {"```\nx\n~~~", NULL},
        {"````\nx\n```", NULL},
        {"Here:\n```\nx\n```", NULL},
        {"```\nx\n```\nDone.", NULL},
        {"```py\nx\n```\n```py\ny\n```", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        auto_buffer struct buffer inside = {0};
        bool is_fenced = unfence(bytes_of(examples[i].given), &inside);
        if (is_fenced != (examples[i].expected != NULL))
            fail_msg("wrong about: %s", examples[i].given);
        assert_string_equal(buffer_bytes(&inside).data, is_fenced ? examples[i].expected : "");
    }
}

TEST(paths_are_normalised_or_refused)
{
    static const struct example examples[] = {
        {"a", "a"},
        {"./a//b/./c", "a/b/c"},
        {"/workspace/a", "a"},
        {"/workspace//a", "a"},
        {"a/../b", "b"},
        {"..a/b..", "..a/b.."},
        {"workspace/a", "workspace/a"},
        {"", NULL},
        {".", NULL},
        {"a/", NULL},
        {"a/..", NULL},
        {"../a", NULL},
        {"a/../../a", NULL},
        {"/a", NULL},
        {"/workspace", NULL},
        {"/workspace/", NULL},
        {"/workspaces/a", NULL},
        {"/workspace/../a", NULL},
        {"a\xFF", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct error err;
        auto_free char *path = NULL;
        int r = workspace_path(examples[i].given, "path", &path, &err);
        if ((r >= 0) != (examples[i].expected != NULL))
            fail_msg("wrong about: %s", examples[i].given);
        assert_string_equal(r < 0 ? err.field : path, r < 0 ? "path" : examples[i].expected);
    }
}

TEST(a_refusal_moves_into_an_enclosing_field)
{
    struct error err;
    (void)refuse_field(&err, "limits.cpu_ms", "is wrong");
    error_within_field(&err, "jobs[7]");
    assert_string_equal(err.field, "jobs[7].limits.cpu_ms");
    assert_string_equal(err.message, "jobs[7].limits.cpu_ms: is wrong");

    (void)refuse(&err, ERROR_FORBIDDEN, "not allowed");
    error_within_field(&err, "jobs[7]");
    assert_int_equal(err.kind, ERROR_FORBIDDEN);
    assert_string_equal(err.message, "jobs[7]: not allowed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_whole_fence_is_removed),
        cmocka_unit_test(paths_are_normalised_or_refused),
        cmocka_unit_test(a_refusal_moves_into_an_enclosing_field),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
