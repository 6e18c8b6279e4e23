/* What the files that hold images need of images.c. */
#pragma once

#include "store/database.h"
#include "store/images.h"
#include "store/sessions.h"

/* Fills `ret` from the number of an image that a row holds. */
int image_find(struct db *db, int64_t number, struct image *ret, struct error *err);

/* Unseals an owner's key, whose name is in `column` and whose value is in the next. */
int image_key_of_row(const struct rows *rows, int column, struct image_key *ret, struct error *err);

/* Returns 0, and leaves `ret` alone, if the owner has no key. */
int image_key_read(struct db *db, const char *owner, struct image_key *ret, struct error *err);
/* Inside a change, gives a key to an owner that has none. */
int image_key_write(struct db *db, const char *owner, const struct image_key *key,
                    struct error *err);
/* Appends a chunk or a definition under another key. Returns false if it is damaged. */
bool image_rekey(const struct image_key *from, const struct image_key *to, struct bytes label,
                 struct bytes encrypted, struct buffer *out);

/* A change calls this before it touches an owner's images. It does nothing on SQLite. */
int images_lock(struct db *db, const char *owner, struct error *err);
/* As db_write(), with that lock taken first. A change that takes it, even through a trigger, must
 * come this way, or its group could deadlock with another replica's. NULL takes no lock. */
int write_for_owner(const char *owner, db_change *change, void *argument, struct error *err);

/* These are from image_holds.c, and only for a shared database. */
struct image_hold image_hold_new(int64_t lease, const char *owner);
int image_hold_write(struct db *db, const struct image *image, struct error *err);
void image_hold_end(struct image_hold hold);

/* These encrypt and decrypt a value that is kept beside an image, under its owner's key. */
void image_encrypt_json(const struct image *image, const char *label, const json_t *value,
                        struct buffer *out);
int image_decrypt_json(const struct image *image, const char *label, struct bytes encrypted,
                       json_t **ret, struct error *err);

/* Fails as image_begin() describes if the owner's images now count for more than `max_bytes`. 0
 * stands for no bound. */
int images_check_quota(struct db *db, const char *owner, int64_t max_bytes, struct error *err);

/* Removes the files of chunks that a change has deleted. A failure is only logged. */
void images_collect(void);

/* The rest are for use inside a change. These two are from session_claims.c, and do nothing on
 * SQLite. */

/* Locks the session's row, and fails with -ENOLINK unless it is held under `lease`. */
int session_fence(struct db *db, const char *id, int64_t lease, struct error *err);
/* As store_sessions_check_running(), and no other change can start one of the owner's sessions
 * until this one has ended. It takes images_lock(), unless `max_running` is 0. */
int sessions_take_places(struct db *db, const char *owner, size_t more, int64_t max_running,
                         struct error *err);

/* This is from sessions.c. The session must have been fenced. */
int checkpoint_write(struct db *db, const struct checkpoint *checkpoint, struct error *err);
/* So is this, from keyed_results.c. It does nothing if `request` is NULL. One id is NULL. */
int keyed_result_write(struct db *db, const struct keyed_request *request, size_t position,
                       const char *snapshot_id, const char *session_id, struct error *err);
