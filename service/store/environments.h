/* The `environments` table. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"

/* What a build that succeeded has left. Everything in these two is borrowed. */
struct version_record {
    const char *directory; /* NULL if there is no version */
    const char *python;
    json_t *installed, *modules;
};

struct environment_record {
    const char *name, *status, *log;
    const char *error; /* or NULL */
    json_t *packages;
    int64_t created_at, updated_at; /* wall_us() */
    struct version_record version;
};

/* Adds it, or replaces the one of that name. */
int environment_records_save(const struct environment_record *record, struct error *err);
int environment_records_remove(const char *name, struct error *err);
/* Oldest first. */
int environment_records_each(void (*visit)(const struct environment_record *record),
                             struct error *err);
