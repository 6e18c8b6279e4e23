/* An image is the saved state of a session. To the store it is a set of chunks, each named by its
 * digest, and one of them, the root, tells the layer above what the others are. An owner's images
 * share the chunks that they have in common. Every chunk is encrypted, and is verified as it is
 * read.
 *
 * A new image is held by its maker until image_release(). After that it lasts for as long as a
 * snapshot (snapshots.h) or a checkpoint (sessions.h) holds it. In a shared database, whoever opens
 * a snapshot holds its image too, and such a hold ends with the `lease` that it was taken under. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

/* These are the sizes in which to cut contents. A small chunk goes in the database, and so needs no
 * file and no sync of its own, which is faster for a few megabytes and slower for many. */
enum { CHUNK_BYTES = 2 << 20, SMALL_CHUNK_BYTES = 252 << 10 };

struct digest {
    uint8_t bytes[32];
};

struct image {
    int64_t number; /* 0 for none */
    bool is_pending;
    struct image_hold {
        int64_t lease, number; /* They are 0 unless it is held in a shared database. */
        char owner[65];
    } hold;
    struct digest root;
    struct image_key {
        uint8_t of_cipher[32], of_digests[32];
    } key;
};

/* Lets go of an image, if it is held. */
void image_release(struct image *image);
#define auto_image __attribute__((cleanup(image_release)))

/* Writing */

struct image_writer;

/* Past `max_bytes` of new chunks, a later step fails with ERROR_CONFLICT and -EDQUOT. `image` must
 * be released whatever becomes of the writer, and must outlive it. */
int image_begin(const char *owner, int64_t max_bytes, int64_t lease, struct image *image,
                struct image_writer **ret, struct error *err);
int image_add_chunk(struct image_writer *writer, struct bytes content, struct digest *ret,
                    struct error *err);
/* Adds a chunk of an earlier image. If that is gone, this or a later step fails with -ESTALE. */
int image_reuse_chunk(struct image_writer *writer, const struct digest *digest, struct error *err);
/* The chunks that were added so far can be read once this returns. */
int image_flush(struct image_writer *writer, struct error *err);
int image_finish(struct image_writer *writer, struct bytes root, struct error *err);

void image_writer_free(struct image_writer **writer);
#define auto_image_writer __attribute__((cleanup(image_writer_free)))

/* Returns once all that has been committed would survive a power cut. */
void images_sync(void);

/* Reading */

/* Appends the chunk. It fails with ERROR_CONFLICT and -EBADMSG if the chunk is damaged, and with
 * ERROR_NOT_FOUND if the image has been deleted meanwhile. */
int image_read_chunk(const struct image *image, const struct digest *digest, struct buffer *out,
                     struct error *err);
/* Appends several, in one query if the database is shared. `ret_ends` gets the size that `out` has
 * after each. */
int image_read_chunks(const struct image *image, const struct digest *digests, size_t count,
                      struct buffer *out, size_t *ret_ends, struct error *err);

/* Removes the images that the last server of the data directory was making when it died. */
void images_start(void);
/* Ends the holds of ended leases, and those that image_release() could not store the end of. */
int images_end_stale_holds(struct error *err);
/* Returns what all owners' images count for. */
int64_t images_total_bytes(void);
