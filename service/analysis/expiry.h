/* --retain-analyses-days. Without the flag there is no thread, and nothing is deleted. */
#pragma once

#include "base/error.h"

int expiry_start(struct error *err);
void expiry_stop(void);
