#include "analysis/rules/guards.h"

enum { MAX_SCREENED_SIZE = 512 };

static bool can_be_screened(const char *text)
{
    return *text && strnlen(text, MAX_SCREENED_SIZE) < MAX_SCREENED_SIZE && !has_hole(text);
}

void guard_screen(struct scan *scan, const char *text)
{
    if (can_be_screened(text))
        (void)names_obtain(&scan->screened, text);
}

unsigned guard_traits(const struct scan *scan, const char *text)
{
    return can_be_screened(text) && names_find(&scan->screened, text) ? WITHIN_GUARD : 0;
}

void guard_by_switch(struct scan *scan, const char *name, const char *value)
{
    if (matches_one_of(name, "*DRY*RUN *dry*run *dry*Run *Dry*Run") &&
        is_one_of(value, "1 true yes"))
        scan->within |= WITHIN_GUARD;
}
