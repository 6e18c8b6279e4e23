#include "base/strings.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"

void strings_add_owned(struct strings *list, char *text)
{
    list->items = xrealloc(list->items, list->count + 2, sizeof *list->items);
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void strings_add(struct strings *list, const char *text)
{
    strings_add_owned(list, xstrdup(text));
}

void strings_add_all(struct strings *list, const struct strings *more)
{
    for (size_t i = 0; i < more->count; i++)
        strings_add(list, more->items[i]);
}

bool strings_contain(const struct strings *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (!strcmp(list->items[i], text))
            return true;
    return false;
}

void strings_free(struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strings){0};
}

/* Searches only the first `count` variables. */
static char **find_variable(const struct strings *variables, size_t count, const char *name)
{
    size_t length = strcspn(name, "=");
    for (size_t i = 0; i < count; i++)
        if (!strncmp(variables->items[i], name, length) && variables->items[i][length] == '=')
            return &variables->items[i];
    return NULL;
}

const char *variables_get(const struct strings *variables, const char *name)
{
    char **found = find_variable(variables, variables->count, name);
    return found ? *found + strlen(name) + 1 : NULL;
}

static void put_among(struct strings *variables, size_t count, const char *assignment)
{
    char **found = find_variable(variables, count, assignment);
    if (!found) {
        strings_add(variables, assignment);
        return;
    }
    char *copy = xstrdup(assignment);
    free(*found);
    *found = copy;
}

void variables_put(struct strings *variables, const char *assignment)
{
    put_among(variables, variables->count, assignment);
}

void variables_put_all(struct strings *variables, const struct strings *assignments)
{
    /* A request can have tens of thousands of variables, so they are not compared with each
     * other. */
    size_t earlier = variables->count;
    for (size_t i = 0; i < assignments->count; i++)
        put_among(variables, earlier, assignments->items[i]);
}

void variables_set(struct strings *variables, const char *name, const char *value)
{
    auto_free char *assignment = xformat("%s=%s", name, value);
    variables_put(variables, assignment);
}
