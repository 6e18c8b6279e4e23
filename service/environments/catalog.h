/* A single host's environments by name. The list is kept in memory, so that readers never wait for
 * the disk, and each change is stored before it becomes visible. Only one thread at a time may
 * change it. */
#pragma once

#include "environments/version.h"

enum build_status { BUILD_RUNNING, BUILD_SUCCEEDED, BUILD_FAILED };

#define BUILD_INTERRUPTED "The service stopped during the build. Send the same PUT again."

/* The state of an environment's latest build. The catalog copies what it keeps. */
struct build_state {
    enum build_status status;
    json_t *packages;
    const char *log;
    const char *error; /* This is set if the build failed. */
    /* This is set if it succeeded. Otherwise the previous version stays in use. */
    struct environment *version;
};

/* Loads the stored environments, and adds the directories that they use to `directories`. */
int catalog_load(struct strings *directories, struct error *err);
void catalog_clear(void);

/* Creates the name if it is new. After a failure nothing has changed. */
int catalog_save(const char *name, const struct build_state *state, struct error *err);
/* Updates an existing name in memory only, so that a failure is visible even if it cannot be
 * stored. */
void catalog_show(const char *name, const struct build_state *state);
int catalog_remove(const char *name, struct error *err);

/* environments.h describes these. */
int catalog_acquire(const char *name, struct environment **ret, struct error *err);
int catalog_describe(const char *name, json_t **ret, struct error *err);
json_t *catalog_describe_all(void);
bool catalog_await(const char *name, int64_t deadline);

/* Adds the name of each usable environment that has this top-level module. */
void catalog_find_module(const char *module, struct strings *names);
