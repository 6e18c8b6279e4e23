/* What this replica remembers of the others. */
#pragma once

#include "base/error.h"

int peers_start(struct error *err);
void peers_stop(void);
