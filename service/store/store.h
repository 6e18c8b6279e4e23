/* The data directory: one SQLite database in WAL mode, and large payloads as files beside it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

enum store_use {
    STORE_SERVE,  /* the one server of this directory; a second is refused */
    STORE_COMMAND /* a command that may run beside it */
};

/* Creates `config.data_dir` if need be, and applies the migrations. */
int store_open(enum store_use use, struct error *err);
/* Commits what is pending. */
void store_close(void);

/* False while writes fail, as on a full disk. It turns true again by itself. */
bool store_is_writable(void);

/* The time before which a record that is kept for `days` is too old. */
int64_t store_cutoff(int64_t days);

/* These two need no store_open(), and create nothing in `config.data_dir`. */

/* ERROR_NOT_FOUND unless it holds a database. */
int store_check_exists(struct error *err);
/* Makes `destination`, which must be missing or empty, a data directory with everything that was
 * committed at one moment. A server may be running. After a failure it is left empty. */
int store_back_up(const char *destination, struct error *err);
