/* The list of environments by name. It is kept in memory, so that readers never wait for the disk,
 * and each change is stored before it becomes visible. Only one thread at a time may change it. */
#pragma once

#include "environments/version.h"

enum { MAX_ENVIRONMENTS = 1000 };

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

/* Describes an environment as the API shows it, or fails with ERROR_NOT_FOUND. */
int catalog_describe(const char *name, json_t **ret, struct error *err);
/* Returns an array of all environments, newest first. */
json_t *catalog_describe_all(void);
/* Waits for the name's build to end. Returns false if it is still running at `deadline`. */
bool catalog_await(const char *name, int64_t deadline);
