/* The thread that deletes analyses after --retain-analyses-days. Without that flag there is no
 * thread. The rest of history.c is declared in analysis.h. */
#pragma once

#include "base/error.h"

int history_start(struct error *err);
void history_stop(void);
