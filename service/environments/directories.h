/* Manages the part of the data directory that has one directory for each build. A sandbox
 * wrote their contents, so nothing here follows a link or opens a file. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/strings.h"

/* `root` is the name of that part. */
int directories_open(const char *root, struct error *err);
void directories_close(void);
/* Removes every directory that is not in `wanted`. */
void directories_sweep(const struct strings *wanted);

/* Creates an empty directory that a sandbox can write to. The caller frees the name. */
int directory_create(const char *environment, char **ret_name, struct error *err);
int directory_rename(const char *name, const char *new_name, struct error *err);
bool directory_exists(const char *name);
/* Returns the absolute path, which the caller frees. */
char *directory_path(const char *name);
/* Measures the disk space in use, and stops early once it exceeds `max_bytes`. A build may be
 * writing meanwhile. Fails on what no package should hold, such as a socket. */
int directory_measure(const char *name, int64_t max_bytes, int64_t *ret_bytes, struct error *err);
/* Flushes the contents to the disk, so that they survive a power cut. */
int directory_sync(const char *name, struct error *err);
/* Call this only once nothing writes to the directory. A failure is logged. */
void directory_remove(const char *name);
