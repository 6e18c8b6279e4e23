/* Since Go 1.20 the standard library ships as source alone, and compiling what even a small program
 * imports takes over ten seconds. So the service compiles it once, into its data directory.
 *
 * Only the service's own command writes it, in sandboxes that hold nothing of a request. Programs
 * see it read-only, and each has a build cache of its own, so no run can affect another's build. */
#pragma once

#include "base/error.h"
#include "languages/language.h"

/* Shows the library to the sandboxes that are described from now on, unless this Go has one. */
int go_library_open(const struct language *go, struct error *err);
/* Starts the thread that fills it. Call this once sandboxes can be made. */
int go_library_start(struct error *err);
void go_library_stop(void);

/* Has the library filled now, and waits until the packages that most programs import are there, or
 * until `cancel_fd` is readable. */
void go_library_await(int cancel_fd);
