/* The parts of migrations that SQL cannot do, because they need the seal key or the payload files.
 */
#pragma once

#include "base/error.h"

/* Carries out the steps in the table pending_upgrades. If it is cut short, the next call goes on
 * from where it stopped. */
int upgrade_finish(struct error *err);
