/* Judge0's ids for the languages that this host has. */
#pragma once

#include <stdint.h>

#include "languages/language.h"

enum { MULTI_FILE_ID = 89 };

/* Judge0 comes as CE and as Extra CE. Our Extra CE has CE's ids, and some of its own. */
enum flavor { FLAVOR_CE, FLAVOR_EXTRA };

struct judge0_language {
    int64_t id;
    const struct language *language;
    const char *source_file;
    char name[160];
};

/* Returns false if the id is unknown, or its language is not installed. */
bool judge0_language_find(enum flavor flavor, int64_t id, struct judge0_language *ret);

/* Adds the id's language to `names`, for jobs_locate_languages(). */
void judge0_language_add_name(json_t *names, int64_t id);

/* Returns {"id", "name"} for each, sorted by name. */
json_t *judge0_languages_list(enum flavor flavor);
/* Returns all that GET /languages/{id} shows. */
json_t *judge0_language_describe(const struct judge0_language *found);
