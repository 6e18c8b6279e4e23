/* The languages that the service knows, installed or not. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum language {
    LANGUAGE_PYTHON,
    LANGUAGE_JAVASCRIPT,
    LANGUAGE_BASH,
    LANGUAGE_C,
    LANGUAGE_CPP,
    LANGUAGE_COUNT,
};

const char *language_name(enum language language);
/* "main.py" and so on. */
const char *language_main_file(enum language language);
/* By name or alias, in any letter case. */
bool language_find(const char *name, enum language *ret);
bool language_is_installed(enum language language);
/* [{"name", "version", "aliases"}], for those installed. */
json_t *languages_describe(void);
