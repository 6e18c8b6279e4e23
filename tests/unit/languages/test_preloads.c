#include "base/cleanup.h"
#include "languages/preloads.h"
#include "unit.h"

static int choice(const char *code, const char *assignment, struct input_file file)
{
    struct program program = {.code = bytes_of(code), .files = &file, .file_count = !!file.path};
    if (assignment)
        strings_add(&program.env, assignment);
    int preload = preload_for(&program);
    strings_free(&program.env);
    return preload;
}

TEST(imports_choose_the_smallest_template_that_covers_them)
{
    static const struct {
        const char *code;
        int preload;
    } cases[] = {
        {"", PRELOAD_BARE},
        {"import", PRELOAD_BARE},
        {"import os, sys\nnumpy = 1", PRELOAD_BARE},
        {"import numpyro, my_pandas, a_name_far_longer_than_any_library_has", PRELOAD_BARE},
        {"from typing import List", PRELOAD_STANDARD},
        {"import json\r\nimport numpy.linalg as la\r\n", PRELOAD_NUMPY},
        {"def f():\n    from matplotlib import pyplot\nimport re", PRELOAD_DATA},
        {"import os, pandas\nos.environ['MPLBACKEND'] = 'svg'", PRELOAD_DATA},
        {"import statsmodels.api", PRELOAD_DATA},
        {"import os, pandas\nprint(os.environ['MODE'])", PRELOAD_DATA},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(choice(cases[i].code, NULL, (struct input_file){0}), cases[i].preload);
}

TEST(variables_that_are_read_at_start_rule_templates_out)
{
    static const struct {
        const char *assignment;
        int preload;
    } cases[] = {
        {"PYTHONHASHSEED=0", PRELOAD_NONE},  {"LD_PRELOAD=", PRELOAD_NONE},
        {"LC_ALL=C", PRELOAD_NONE},          {"HOME=/tmp", PRELOAD_NONE},
        {"OMP_NUM_THREADS=2", PRELOAD_BARE}, {"HOMEWORK=1", PRELOAD_NUMPY},
        {"MODE=PYTHON", PRELOAD_NUMPY},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(choice("import numpy", cases[i].assignment, (struct input_file){0}),
                         cases[i].preload);
}

TEST(input_files_count_if_they_are_python)
{
    struct bytes source = bytes_of("import pandas");
    assert_int_equal(choice("", NULL, (struct input_file){"lib/a.py", source}), PRELOAD_DATA);
    assert_int_equal(choice("", NULL, (struct input_file){"notes.txt", source}), PRELOAD_BARE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(imports_choose_the_smallest_template_that_covers_them),
        cmocka_unit_test(variables_that_are_read_at_start_rule_templates_out),
        cmocka_unit_test(input_files_count_if_they_are_python),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
