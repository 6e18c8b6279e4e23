/* Brings the contents of a single host's data directory into the shared database. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/strings.h"

struct import_options {
    const char *directory;
    bool salvage;                 /* It goes on without the payload files that are lost. */
    bool (*is_interrupted)(void); /* It is asked often. */
};

struct import_report {
    int64_t imported_at;   /* It is set if an earlier import had brought all of it already. */
    struct strings counts; /* Each is a line such as "jobs: 17". */
    struct strings notes;  /* Each is a sentence about something that was merged. */
    int64_t damage_count;
};

void import_report_free(struct import_report *report);
#define auto_import_report __attribute__((cleanup(import_report_free)))

/* Imports everything or nothing, and leaves the directory as it was. Replicas may be running. The
 * store must not be open. */
int store_import(const struct import_options *options, struct import_report *report,
                 struct error *err);
