/* What a back end provides. There are two, in sqlite/ and postgresql/, and only the store's own
 * plumbing includes this. The files that hold SQL use database.h. */
#pragma once

#include <errno.h>

#include "store/database.h"

/* A connection. Each function stands behind the one of database.h that has its name. They belong to
 * the connection and not to the back end, so a process can have connections of both kinds. */
struct db_operations {
    int (*run)(struct db *db, struct error *err, const char *sql, struct sql_values values);
    int (*send)(struct db *db, struct error *err, const char *sql, struct sql_values values);
    struct rows (*query)(struct db *db, const char *sql, struct sql_values values);
    struct rows (*query_page)(struct db *db, const char *sql, struct sql_values values);
    bool (*next)(struct rows *rows);
    int (*check)(const struct rows *rows, struct error *err);
    void (*close)(struct rows *rows);
    bool (*is_null)(const struct rows *rows, int column);
    int64_t (*integer)(const struct rows *rows, int column);
    const char *(*text)(const struct rows *rows, int column);
    struct bytes (*bytes)(const struct rows *rows, int column);
    /* Gives back what was bound as SQL_PAYLOAD or SQL_PAYLOAD_NAME. */
    struct sql_value (*payload)(const struct rows *rows, int column);
    /* These two may be NULL. The second is called when a reader goes back to the pool. */
    void (*hold_snapshot)(struct db *db);
    void (*release)(struct db *db);
    void (*disconnect)(struct db *db);
};

/* Each back end's connection starts with this. */
struct db {
    const struct db_operations *operations;
};

/* Accepts a pointer to NULL. */
void db_disconnect(struct db **db);
#define auto_disconnect __attribute__((cleanup(db_disconnect)))

/* Where the payloads are that are too large for a column. Each has a name, and a row in the table
 * `payloads` once it has a holder. */
struct payload_storage {
    /* These say where the bytes are, in messages: in a column, and before a name. */
    const char *column_place, *name_prefix;
    int (*write)(const char *name, struct bytes data, struct error *err);
    /* Gives it its holder, inside a change. */
    int (*hold)(struct db *db, const char *name, size_t size, const char *holder,
                struct error *err);
    /* Removes one that never got a holder. */
    void (*discard)(const char *name);
    /* These two return -ENOENT if it is gone. The second returns the descriptor of a file in which
     * at least the blocks from number `first` up to `end` are in their places. */
    int (*read)(const char *name, struct buffer *out, struct error *err);
    int (*open)(const char *name, size_t first, size_t end, struct error *err);
    int (*collect)(struct error *err);
    bool (*has_room)(size_t bytes);
};

/* The results of a commit when the database is away: nothing was stored, or it is not known. */
enum { COMMIT_UNREACHED = -ENOTCONN, COMMIT_IN_DOUBT = -EINPROGRESS };

struct backend {
    /* Connects and migrates, and fills the pool of readers. */
    int (*open)(enum store_use use, struct error *err);
    /* Starts what only a server needs, once writes work. */
    int (*serve)(struct error *err);
    /* Accepts a back end that is partly open. */
    void (*close)(void);
    int (*check_exists)(struct error *err);
    bool (*is_writable)(void);

    /* Runs `body` in a transaction on the writing connection, one call at a time. */
    int (*commit)(db_change *body, void *argument, struct error *err);
    /* After COMMIT_IN_DOUBT, returns 1 if that commit took effect, and 0 if it never will. It is
     * NULL if the database cannot be away, and then no failed write is kept for another try. */
    int (*settle)(struct error *err);
    /* These two may be NULL. The first is called soon after each commit, and again at the time that
     * it returns. The second makes every commit so far survive a power cut. */
    int64_t (*tidy)(bool has_committed);
    void (*sync)(void);

    const struct payload_storage *payloads;
};

extern const struct backend sqlite_backend, postgresql_backend;

/* Returns the one that the configuration chooses. */
const struct backend *store_backend(void);

enum { READERS = 4 };

/* Gives a connection to the pool behind db_reader(), which takes READERS of them. */
void readers_add(struct db *db);
void readers_stop(void);
