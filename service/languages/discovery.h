/* Finds out which languages this host has. Looking for their commands is cheap, but running a dozen
 * in sandboxes would double the time to start, so most are probed only when they are first used or
 * listed. Until then, a language whose commands are there counts as installed. */
#pragma once

#include "languages/language.h"

/* Looks up each language's commands. Call this before any sandbox is described. */
void languages_locate(void);
/* Probes the languages that the service needs in order to start, and those that the operator has
 * set up and so expects to hear about. */
void languages_probe_essential(void);
/* Probes a language if that is still to do, and returns whether it is installed. */
bool language_confirm(const struct language *language);
/* Returns "unknown" until the language has been probed. */
const char *language_version(const struct language *language);

/* Returns [{"name", "version", "aliases"}] for those that are installed. */
json_t *languages_describe(void);
