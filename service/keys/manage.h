/* Making keys, after store_open(). store/key_records.h lists and revokes them. */
#pragma once

#include "base/error.h"
#include "keys/caller.h"

enum { ANALYSIS_OF_SERVICE = -1 };

struct key_settings {
    enum role role;
    int analysis;                  /* an enum analysis_mode, or ANALYSIS_OF_SERVICE */
    int64_t max_running, max_rate; /* 0 for no ceiling */
};

int key_name_check(const char *name, struct error *err);
/* ERROR_CONFLICT if the name has a key in force, or the secret has been used. */
int key_create(const char *name, const char *secret, const struct key_settings *settings,
               struct error *err);
