/* Where the service keeps things: a SQLite database in the data directory, or a PostgreSQL database
 * that replicas share. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

enum store_use {
    STORE_SERVE,  /* The one server of this directory. A second is refused. */
    STORE_COMMAND /* A command, which may run beside the server. It cannot seal or read payloads. */
};

/* Creates `config.data_dir` if need be, and applies the migrations. */
int store_open(enum store_use use, struct error *err);
/* Commits what is pending. */
void store_close(void);

/* Whether the store is a PostgreSQL database, which other replicas use too. It needs only the
 * configuration, not store_open(). */
bool store_is_shared(void);

/* Returns false while writes fail, as on a full disk or while the database is away. It turns true
 * again by itself. */
bool store_is_writable(void);
/* Returns once every commit so far, and its payloads, would survive a power cut. */
void store_sync(void);

/* Returns the time before which a record that is kept for `days` is too old. */
int64_t store_cutoff(int64_t days);

/* The rest need no store_open(), and create nothing in `config.data_dir`. */

/* This is config_complete_data_dir() for a command that works on either back end. It refuses to
 * choose if the operator has named both a single host's directory and a shared database. */
int store_choose(struct error *err);
/* Fails with ERROR_NOT_FOUND if the store was never created, and with another error if the data
 * directory has lost its database. */
int store_check_exists(struct error *err);

/* What the operator should know about a backup. */
struct backup_report {
    bool has_seal_file;
    bool needs_seal_variable;
    bool is_unsealed; /* It has jobs from before sealing, whose secret variables are in clear. */
};

/* Makes `destination`, which must be missing or empty, a data directory with everything that was
 * committed at one moment, and verifies it. A server may be running. A failure leaves `destination`
 * empty, except that with `salvage` the copy of a damaged directory is kept. */
int store_back_up(const char *destination, bool salvage, struct backup_report *ret,
                  struct error *err);
