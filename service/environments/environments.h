/* Named sets of Python packages, for runs and sessions. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "exec/outcome.h"
#include "languages/python_site.h"

enum { MAX_ENVIRONMENTS = 1000 };

/* One finished build of an environment. It never changes, and lasts for as long as it is held, even
 * if its name is given to another or deleted. */
struct environment;

/* Call this after the store and the runtimes have started. */
int environments_start(struct error *err);
/* With a shared database, leaves the builds to other replicas, and ends the waits for them. */
void environments_drain(void);
/* Interrupts the builds. Every acquired environment must have been released. */
void environments_stop(void);

/* Starts a build, and returns the environment as the API shows it. A build in progress for that
 * name is replaced, unless it has the same packages. The name and the packages must have passed the
 * checks in requirement.h. */
int environments_put(const char *name, json_t *packages, json_t **ret, struct error *err);
/* Also stops a build in progress. Runs and sessions that hold the environment go on. */
int environments_delete(const char *name, struct error *err);
/* Describes an environment as the API shows it, or fails with ERROR_NOT_FOUND. */
int environments_describe(const char *name, json_t **ret, struct error *err);
/* Gives an array of all environments, newest first. */
int environments_describe_all(json_t **ret, struct error *err);
/* Waits for the name's build to end. Returns false if it is still running at `deadline`. */
bool environments_await(const char *name, int64_t deadline);

/* Checks that the name has a good build. A refusal names the field "environment": it is
 * ERROR_INVALID_REQUEST for an unknown name, and ERROR_CONFLICT for one that cannot be used. */
int environments_check(const char *name, struct error *err);
/* Acquires that build, or refuses likewise. A replica that has yet to build its copy waits for it,
 * and the build needs memory, so call this before reserving any. If the replica cannot build it,
 * the failure is ERROR_UNAVAILABLE. */
int environments_acquire(const char *name, struct environment **ret, struct error *err);
/* For a replica. Returns 1 if that would succeed at once, and 0 if it would wait, or fail for want
 * of a copy. */
int environments_has_copy(const char *name, struct error *err);
/* The site is valid until the environment is released. For NULL it returns NULL, which stands for
 * the service's own packages. */
struct python_site *environment_site(struct environment *environment);
/* This never blocks, and accepts NULL. */
void environment_release(struct environment *environment);

/* Adds the names of the environments that are usable, but that this replica has not built. It asks
 * no database, so it can be some milliseconds behind. */
void environments_list_unready(struct strings *names);
/* Has the function called, on another thread, whenever that list may have changed. NULL ends it. */
void environments_watch(void (*on_change)(void));

/* If the outcome is a ModuleNotFoundError, adds a "hint" to its error. `used` names the environment
 * that it ran in, or is NULL. */
void environments_explain(const char *used, struct outcome *outcome);
