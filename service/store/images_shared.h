/* What the files that hold images need of images.c. */
#pragma once

#include "store/database.h"
#include "store/images.h"
#include "store/sessions.h"

/* Fills `ret` from the number of an image that a row holds. */
int image_find(struct db *db, int64_t number, struct image *ret, struct error *err);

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

/* This is from sessions.c, for use inside a change. */
int checkpoint_write(struct db *db, const struct checkpoint *checkpoint, struct error *err);
/* So is this, from keyed_results.c. It does nothing if `request` is NULL. One id is NULL. */
int keyed_result_write(struct db *db, const struct keyed_request *request, size_t position,
                       const char *snapshot_id, const char *session_id, struct error *err);
