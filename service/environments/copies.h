/* This replica's copies of the environments in a shared database, and the thread that builds them.
 * A version is named by the id that the database has for it. */
#pragma once

#include "environments/version.h"

int copies_start(struct error *err);
/* Stops the builds, which other replicas take over, and ends the waits for them. */
void copies_drain(void);
void copies_stop(void);

/* Returns 1 with the copy, or 0 if it is yet to be built, in which case it is built next. It fails
 * with ERROR_UNAVAILABLE if this replica could not build it, or no longer will. */
int copies_acquire(const char *name, const char *version, struct environment **ret,
                   struct error *err);

/* A number that grows whenever an environment or a copy may have changed. */
int64_t copies_generation(void);
/* Waits until that number is no longer `seen`. Returns false if the deadline came first. */
bool copies_await(int64_t seen, int64_t deadline);

/* Adds the name of each environment whose current version is here and has this top-level module. */
void copies_find_module(const char *module, struct strings *names);
