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

/* This puts "Crdn" in the database's header. Writing it again is the smallest possible commit. */
#define STAMP_APPLICATION_ID "PRAGMA application_id = 0x4372646E"

enum { PRIVATE_FILE_MODE = 0600, PRIVATE_DIRECTORY_MODE = 0700 };

/* Creates a file that only the directory's owner can read. Returns a descriptor to write to, or a
 * negative errno, which is -EEXIST if the file exists. */
int create_private_file(int directory_fd, const char *name);
/* A directory that cannot be listed counts as having entries, and a missing one does not. */
bool directory_has_entries(int parent_fd, const char *name);

/* Returns 1 if `config.data_dir` holds a database, and 0 if it never did. It fails if the database
 * is missing or empty although other files show that there was one. It changes nothing. The caller
 * holds flock() on `directory_fd`, so that no other process is creating the database meanwhile. */
int find_database(int directory_fd, struct error *err);
