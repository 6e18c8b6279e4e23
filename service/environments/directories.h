/* environments/ in the data directory, with one directory for each build. What is in those was
 * written by a sandbox, so nothing here follows a link or opens a file. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/strings.h"

int directories_open(struct error *err);
void directories_close(void);
/* Removes all but those. */
void directories_sweep(const struct strings *wanted);

/* An empty one that a sandbox can write. Its name is to free(). */
int directory_create(const char *environment, char **ret_name, struct error *err);
bool directory_exists(const char *name);
/* Absolute; to free(). */
char *directory_path(const char *name);
/* The disk space that it takes, or any figure above `most` once that is passed. A build may be
 * writing meanwhile. Fails for what no package should hold, such as a socket. */
int directory_measure(const char *name, int64_t most, int64_t *ret_bytes, struct error *err);
/* Makes its contents outlast a power cut. */
int directory_sync(const char *name, struct error *err);
/* Once nothing writes to it. A failure is logged. */
void directory_remove(const char *name);
