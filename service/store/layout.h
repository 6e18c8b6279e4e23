/* The files of a data directory. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define DATABASE_FILE "cordon.db"
#define LOG_FILE DATABASE_FILE "-wal"
/* A backup's database has this name until the backup is complete. */
#define PARTIAL_DATABASE_FILE DATABASE_FILE ".partial"
#define PAYLOADS_DIRECTORY "payloads"
#define ENVIRONMENTS_DIRECTORY "environments"
#define PACKAGE_CACHE_DIRECTORY "package-cache"
#define SEAL_FILE "seal.key"
#define SERVER_LOCK_FILE "server.lock"
/* This empty file appears once the database is safely on disk. It tells a directory that has lost
 * its database from one whose first start was cut short. */
#define INITIALIZED_FILE "initialized"
/* This empty file shows that the directory is a replica's, whose data is in PostgreSQL. */
#define REPLICA_FILE "replica"

enum { PRIVATE_FILE_MODE = 0600, PRIVATE_DIRECTORY_MODE = 0700 };

/* Creates a file that only the directory's owner can read. Returns a descriptor to write to, or a
 * negative errno, which is -EEXIST if the file exists. */
int create_private_file(int directory_fd, const char *name);
/* A directory that cannot be listed counts as having entries, and a missing one does not. */
bool directory_has_entries(int parent_fd, const char *name);

/* Creates `config.data_dir` if need be, and returns a descriptor of it. */
int data_directory_open(struct error *err);
/* Returns a descriptor that keeps other servers out of the directory while it is open. */
int data_directory_claim(int directory_fd, struct error *err);
