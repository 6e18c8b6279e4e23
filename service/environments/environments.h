/* Named sets of Python packages, for runs and sessions. manage.h makes and removes them. */
#pragma once

#include "base/error.h"
#include "exec/outcome.h"
#include "languages/python_site.h"

/* One finished build of an environment. It never changes, and lasts for as long as it is held, even
 * if its name is given to another or deleted. */
struct environment;

/* Call this after the store and the runtimes have started. */
int environments_start(struct error *err);
/* Interrupts the builds. Every acquired environment must have been released. */
void environments_stop(void);

/* Acquires the latest good build with that name. A refusal names the field "environment": it is
 * ERROR_INVALID_REQUEST for an unknown name, and ERROR_CONFLICT for one that cannot be used. */
int environments_acquire(const char *name, struct environment **ret, struct error *err);
/* The site is valid until the environment is released. For NULL it returns NULL, which stands for
 * the service's own packages. */
struct python_site *environment_site(struct environment *environment);
/* This never blocks, and accepts NULL. */
void environment_release(struct environment *environment);

/* If the outcome is a ModuleNotFoundError, adds a "hint" to its error. `used` names the environment
 * that it ran in, or is NULL. */
void environments_explain(const char *used, struct outcome *outcome);
