/* The environments of replicas that share a database. 0005_environments.sql tells how a row goes
 * from a PUT to a version that runs get. */
#pragma once

#include "base/strings.h"
#include "store/environments.h"

/* The topic that is notified of every change, except that of a growing log. */
#define ENVIRONMENTS_TOPIC "environments"

/* For requests */

struct environment_bounds {
    int environments, builds;
};

/* Asks for a build, unless one with the same packages is under way. */
int shared_environments_put(const char *name, const json_t *packages,
                            struct environment_bounds bounds, struct error *err);
/* Returns 0 if there is none of that name. */
int shared_environments_remove(const char *name, struct error *err);
/* Visits the one with that name, or for NULL all of them, newest first. `nodes` is what the API
 * shows of each replica's copy. */
int shared_environments_each(const char *name,
                             void (*visit)(const struct environment_record *record, json_t *nodes,
                                           void *context),
                             void *context, struct error *err);
/* Adds their names, newest first. */
int shared_environments_names(struct strings *names, struct error *err);

struct environment_state {
    bool exists, is_building;
    char version[128]; /* The one that runs get, or "". */
};
int shared_environments_state(const char *name, struct environment_state *ret, struct error *err);

/* For the replicas' builders */

struct shared_version {
    char *id; /* NULL if there is no such version. */
    json_t *installed, *modules;
};

struct shared_environment {
    struct shared_environment *next;
    char *name;
    json_t *packages;
    int64_t build;
    bool is_unresolved; /* Its latest build has neither failed nor given a version yet. */
    int64_t builder; /* The lease that has claimed that build, or 0 if no replica that is up has. */
    struct shared_version current, coming;
};

/* Gives a list, oldest first. */
int shared_environments_load(struct shared_environment **ret, struct error *err);
void shared_environments_free(struct shared_environment **list);
#define auto_shared_environments __attribute__((cleanup(shared_environments_free)))

/* A write about a build does nothing once the build was replaced, or claimed by another lease. */
struct build_claim {
    int64_t build, lease;
};

/* Returns 1 if the build is now this lease's, and 0 if not. */
int shared_build_claim(struct build_claim claim, struct error *err);
int shared_build_save_log(struct build_claim claim, const char *log, struct error *err);
/* Stores the version that the build gave, or, if `error` is set, its failure. */
int shared_build_save_end(struct build_claim claim, const struct version_record *version,
                          const char *error, const char *log, struct error *err);

struct copy_report {
    const char *version;
    int64_t lease;
    const char *error, *log; /* Both are NULL if the copy was built. */
};
int shared_copy_report(const struct copy_report *report, struct error *err);
/* Ends each build that every replica has reported on. Its version becomes the current one, unless
 * no replica has it. */
int shared_environments_settle(struct error *err);
