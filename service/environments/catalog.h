/* Every environment by its name. All reading is from memory, and never waits for the disk: a change
 * is stored first, and shown afterwards. Changes must come from one thread at a time. */
#pragma once

#include "environments/version.h"

enum { MOST_ENVIRONMENTS = 1000 };

enum build_status { BUILD_RUNNING, BUILD_SUCCEEDED, BUILD_FAILED };

#define BUILD_INTERRUPTED "The service stopped during the build. Send the same PUT again."

/* How an environment's latest build stands. It is all borrowed. */
struct build_state {
    enum build_status status;
    json_t *packages;
    const char *log;
    const char *error;           /* of one that failed */
    struct environment *version; /* of one that succeeded; otherwise the old one stays */
};

/* Reads the stored ones, and adds the directories that they use to `directories`. */
int catalog_load(struct strings *directories, struct error *err);
void catalog_clear(void);

/* Creates the name if it is new. After a failure nothing has changed. */
int catalog_save(const char *name, const struct build_state *state, struct error *err);
/* For a name that exists, when the state cannot be stored but must be told. */
void catalog_show(const char *name, const struct build_state *state);
int catalog_remove(const char *name, struct error *err);

/* As the API shows it; or ERROR_NOT_FOUND. */
int catalog_describe(const char *name, json_t **ret, struct error *err);
/* An array of them all, newest first. */
json_t *catalog_describe_all(void);
/* False if that name is still being built at `deadline`. */
bool catalog_await(const char *name, int64_t deadline);
/* Adds the names of the usable ones that have a top-level module. */
void catalog_find_module(const char *module, struct strings *names);
