/* Checks that seem to keep code from doing harm: a test of a command filter, or a dry run. Whether
 * a check holds is not worked out, so what lies behind one is still a finding, of a low level. */
#pragma once

#include "analysis/rules/scan.h"

/* The code compares or matches this text, as a filter would. */
void guard_screen(struct scan *scan, const char *text);
/* WITHIN_GUARD if the text, a path, a command or a piece of code, was screened; else 0. */
unsigned guard_traits(const struct scan *scan, const char *text);
/* A condition reads this variable. If it is a dry-run switch that is on, the rest is guarded. */
void guard_by_switch(struct scan *scan, const char *name, const char *value);
