/* Sealing is authenticated encryption for what must stay secret at rest.
 *
 * The key is CORDON_SEAL_KEY if that is set, and otherwise the file seal.key, which the server
 * makes in its data directory. If both exist, the variable seals and either one may open, so an
 * operator can change keys by putting the old one in the file.
 *
 * Whatever must not be lost goes in the table sealed_values, labelled with its row's name. The
 * server then refuses to start with a key that does not open it. */
#pragma once

#include "base/codec.h"
#include "store/database.h"

/* This row of sealed_values holds nothing. It shows which key the last server used. */
#define SEAL_KEY_CHECK "key check"

/* Appends `clear` in sealed form. `label` says what it is and whose, and the result opens only
 * under the same label. Sealing the same bytes twice gives unrelated results. */
void seal_bytes(struct buffer *out, const char *label, struct bytes clear);
/* Appends the original bytes. Returns -EKEYREJECTED, and adds nothing, if the key or the label is
 * another, or if `sealed` was altered. */
int unseal_bytes(struct buffer *out, const char *label, struct bytes sealed, struct error *err);
/* Does that for a row of sealed_values. It adds nothing if there is no such row. */
int unseal_row(struct db *db, const char *name, struct buffer *out, struct error *err);

/* Gives a digest that only holders of the key can make. `label` says what it is for. */
void seal_digest(const char *label, const char *text, char hex[SHA256_HEX_SIZE]);

/* Loads or makes the key, and checks that it opens what is stored. Called by store_open(). */
int seal_start(int directory_fd, struct error *err);
void seal_stop(void);

/* Replicas must all seal alike, so they need CORDON_SEAL_KEY. */
int seal_require_variable(struct error *err);
/* This is seal_start() for a replica. It refuses any key but the database's, unless the operator is
 * changing the key and `finds_replicas`, inside a change, returns 0. */
int seal_start_shared(int directory_fd, int (*finds_replicas)(struct db *db, struct error *err),
                      struct error *err);

/* Returns 1 if the loaded CORDON_SEAL_KEY is the shared database's key, 0 if that has none yet, and
 * -EKEYREJECTED if it has another. */
int seal_check_shared_key(struct db *db, struct error *err);
/* For a command: loads CORDON_SEAL_KEY alone, until seal_stop(), and does the same. It returns 0 if
 * `db` is NULL. */
int seal_check_database(struct db *db, struct error *err);
/* Inside a change, makes that key the database's if it has none yet, and fails if it has another.
 */
int seal_bind_database(struct db *db, struct error *err);

/* Checks that the seal file in a backup opens what was sealed with it. Returns 1 if a server of the
 * backup will also need CORDON_SEAL_KEY, and otherwise 0. */
int seal_check_backup(struct db *db, int directory_fd, struct error *err);
