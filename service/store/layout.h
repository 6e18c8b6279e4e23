/* The names inside a data directory. */
#pragma once

#define DATABASE_FILE "cordon.db"
#define PAYLOADS_DIRECTORY "payloads"
#define SERVER_LOCK_FILE "server.lock"

/* "Crdn" in the database's header. Writing it again is the smallest commit there is. */
#define STAMP_APPLICATION_ID "PRAGMA application_id = 0x4372646E"

enum { PRIVATE_FILE_MODE = 0600, PRIVATE_DIRECTORY_MODE = 0700 };
