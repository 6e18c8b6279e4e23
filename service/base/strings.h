/* An owned list of strings, always ended by NULL so that it can serve as argv. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct strings {
    char **items; /* This is NULL while the list is empty. */
    size_t count;
};

void strings_add(struct strings *list, const char *text);
void strings_add_owned(struct strings *list, char *text);
void strings_add_all(struct strings *list, const struct strings *more);
bool strings_contain(const struct strings *list, const char *text);
void strings_free(struct strings *list);
#define auto_strings __attribute__((cleanup(strings_free)))

/* Returns the value of `name` in a list of NAME=VALUE, or NULL. */
const char *variables_get(const struct strings *variables, const char *name);
/* Adds NAME=VALUE, in place of any earlier value of NAME. */
void variables_put(struct strings *variables, const char *assignment);
/* Does the same for each of `assignments`, whose names must be distinct. */
void variables_put_all(struct strings *variables, const struct strings *assignments);
void variables_set(struct strings *variables, const char *name, const char *value);
