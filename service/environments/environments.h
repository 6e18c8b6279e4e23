/* Named sets of Python packages, for runs and sessions. manage.h makes and removes them. */
#pragma once

#include "base/error.h"
#include "runtimes/outcome.h"
#include "runtimes/python_site.h"

/* One finished build of an environment. It never changes, and lasts for as long as it is held, even
 * if its name is given to another or deleted. */
struct environment;

/* After the store and the runtimes. */
int environments_start(struct error *err);
/* Interrupts the builds. All that was acquired must have been released. */
void environments_stop(void);

/* The latest good build under that name. A refusal names the field "environment": it is
 * ERROR_INVALID_REQUEST for an unknown name, and ERROR_CONFLICT for one that cannot be used. */
int environments_acquire(const char *name, struct environment **ret, struct error *err);
/* It lasts until the release. NULL, the service's own site, for NULL. */
struct python_site *environment_site(struct environment *environment);
/* Never waits. NULL is fine. */
void environment_release(struct environment *environment);

/* If the outcome is a ModuleNotFoundError, adds a "hint" to its error. `used` names the environment
 * that it ran in, or is NULL. */
void environments_explain(const char *used, struct outcome *outcome);
