/* The live jobs: every job from its admission until its end is stored. */
#pragma once

#include "jobs/job.h"

/* Takes a reference, which registry_remove() gives up. */
void registry_add(struct job *job);
void registry_remove(struct job *job);
/* Gives up the jobs that are left. */
void registry_clear(void);

/* A new handle, or NULL. */
struct job *registry_find(int64_t number);
/* Handles on the newest `most` jobs that `wanted` accepts, newest first. Returns their count. */
size_t registry_select(bool (*wanted)(const struct job *job, const void *context),
                       const void *context, struct job **found, size_t most);
