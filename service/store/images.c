/* An encrypted value is laid out as
 *
 *     nonce (12 random bytes) | ciphertext | tag (16)
 *
 * The cipher is AES-256-GCM, which processors run at about the speed of a copy. A chunk's digest is
 * authenticated with it, so no chunk can stand in for another. Digests are keyed, so they tell
 * nothing of the content, and two owners never share a chunk. */
#include <inttypes.h>
#include <nettle/hmac.h>
#include <openssl/evp.h>
#include <sys/random.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/json.h"
#include "base/log.h"
#include "store/images_shared.h"
#include "store/payloads.h"
#include "store/retention.h"
#include "store/seal.h"
#include "store/store.h"

enum { NONCE_SIZE = 12, TAG_SIZE = 16 };
/* A batch of chunks is committed once it has reached either of these, so that jobs hardly wait. */
enum { MAX_BATCH_CHUNKS = 512, BATCH_BYTES = 500 << 10 };
_Static_assert(NONCE_SIZE + SMALL_CHUNK_BYTES + TAG_SIZE <= MAX_INLINE_PAYLOAD_BYTES,
               "a small chunk fits in its row");
/* These count for a chunk's row, and for an image's reference to a chunk. */
enum { CHUNK_OVERHEAD_BYTES = 160, REFERENCE_BYTES = 24 };

/* Encryption */

static struct bytes bytes_of_digest(const struct digest *digest)
{
    return (struct bytes){(const char *)digest->bytes, sizeof digest->bytes};
}

/* Encrypts or decrypts `in` to `out`, and writes or checks the tag. */
static bool run_cipher(const struct image_key *key, bool encrypts, const uint8_t *nonce,
                       struct bytes label, struct bytes in, uint8_t *out, uint8_t *tag)
{
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    int size = 0;
    bool is_done =
        cipher &&
        EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key->of_cipher, nonce, encrypts) &&
        EVP_CipherUpdate(cipher, NULL, &size, (const uint8_t *)label.data, (int)label.size) &&
        EVP_CipherUpdate(cipher, out, &size, (const uint8_t *)in.data, (int)in.size) &&
        (encrypts || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE, tag)) &&
        EVP_CipherFinal_ex(cipher, out, &size) &&
        (!encrypts || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, tag));
    EVP_CIPHER_CTX_free(cipher);
    return is_done;
}

static void encrypt_bytes(const struct image_key *key, struct bytes label, struct bytes clear,
                          struct buffer *out)
{
    size_t size = NONCE_SIZE + clear.size + TAG_SIZE;
    uint8_t *nonce = (uint8_t *)buffer_reserve(out, size), *text = nonce + NONCE_SIZE;
    /* Going on would store something that only looks protected. */
    if (getentropy(nonce, NONCE_SIZE) < 0 ||
        !run_cipher(key, true, nonce, label, clear, text, text + clear.size))
        abort();
    buffer_resize(out, out->size + size);
}

static bool decrypt_bytes(const struct image_key *key, struct bytes label, struct bytes encrypted,
                          struct buffer *out)
{
    if (encrypted.size < NONCE_SIZE + TAG_SIZE)
        return false;
    struct bytes text = {encrypted.data + NONCE_SIZE, encrypted.size - NONCE_SIZE - TAG_SIZE};
    bool is_authentic =
        run_cipher(key, false, (const uint8_t *)encrypted.data, label, text,
                   (uint8_t *)buffer_reserve(out, text.size), (uint8_t *)text.data + text.size);
    buffer_resize(out, out->size + (is_authentic ? text.size : 0));
    return is_authentic;
}

bool image_rekey(const struct image_key *from, const struct image_key *to, struct bytes label,
                 struct bytes encrypted, struct buffer *out)
{
    auto_buffer struct buffer clear = {0};
    if (!decrypt_bytes(from, label, encrypted, &clear))
        return false;
    encrypt_bytes(to, label, buffer_bytes(&clear), out);
    return true;
}

static int refuse_damaged(const char *cause, struct error *err)
{
    log_error("A snapshot or a paused session is damaged: %s", cause);
    return as_failure(error_set(err, ERROR_CONFLICT, EBADMSG, NULL,
                                "The saved state is damaged on the service's disk, so none of it "
                                "was loaded. A backup may have it whole."));
}

void image_encrypt_json(const struct image *image, const char *label, const json_t *value,
                        struct buffer *out)
{
    auto_buffer struct buffer text = {0};
    json_add_to(&text, value, 0);
    encrypt_bytes(&image->key, bytes_of(label), buffer_bytes(&text), out);
}

int image_decrypt_json(const struct image *image, const char *label, struct bytes encrypted,
                       json_t **ret, struct error *err)
{
    auto_buffer struct buffer text = {0};
    json_t *value = decrypt_bytes(&image->key, bytes_of(label), encrypted, &text)
                        ? json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL)
                        : NULL;
    if (!value)
        return refuse_damaged(label, err);
    *ret = value;
    return 0;
}

/* Keys and quotas */

int images_lock(struct db *db, const char *owner, struct error *err)
{
    return store_is_shared() ? db_send(db, err, "SELECT lock_images(?)", sql_text(owner)) : 0;
}

/* The name is the one that the SQL function lock_images() hashes. */
int write_for_owner(const char *owner, db_change *change, void *argument, struct error *err)
{
    auto_free char *lock = owner && store_is_shared() ? xformat("images of %s", owner) : NULL;
    return db_write_locked(lock, change, argument, err);
}

int image_key_of_row(const struct rows *rows, int column, struct image_key *ret, struct error *err)
{
    auto_buffer struct buffer key = {0};
    int r = unseal_bytes(&key, row_text(rows, column), row_bytes(rows, column + 1), err);
    if (r < 0 || key.size != sizeof *ret)
        return refuse_damaged(row_text(rows, column), err);
    memcpy(ret, key.data, sizeof *ret);
    return 0;
}

int image_key_read(struct db *db, const char *owner, struct image_key *ret, struct error *err)
{
    auto_rows struct rows rows = db_query(db,
                                          "SELECT name, value FROM image_owners JOIN sealed_values"
                                          " ON name = sealed_name WHERE owner = ?",
                                          sql_text(owner));
    if (!rows_next(&rows))
        return rows_check(&rows, err);
    int r = image_key_of_row(&rows, 0, ret, err);
    return r < 0 ? r : 1;
}

int image_key_write(struct db *db, const char *owner, const struct image_key *key,
                    struct error *err)
{
    auto_free char *name = xformat("snapshots and paused sessions of key '%s'", owner);
    auto_buffer struct buffer sealed = {0};
    seal_bytes(&sealed, name, (struct bytes){(const char *)key, sizeof *key});
    int r = db_run(db, err, "INSERT INTO sealed_values (name, value) VALUES (?, ?)", sql_text(name),
                   sql_blob(buffer_bytes(&sealed)));
    return r < 0 ? r
                 : db_run(db, err, "INSERT INTO image_owners (owner, sealed_name) VALUES (?, ?)",
                          sql_text(owner), sql_text(name));
}

static int create_key(struct db *db, const char *owner, struct image_key *ret, struct error *err)
{
    if (getentropy(ret, sizeof *ret) < 0)
        return fail(err, errno, "cannot make a key: %m");
    return image_key_write(db, owner, ret, err);
}

static int refuse_past_quota(struct error *err)
{
    return as_failure(error_set(err, ERROR_CONFLICT, EDQUOT, NULL,
                                "This key's snapshots and paused sessions would take more than "
                                "%" PRId64 " MiB (--max-snapshots-mb). Delete some of them.",
                                config.max_snapshots_mb));
}

int images_check_quota(struct db *db, const char *owner, int64_t max_bytes, struct error *err)
{
    int64_t used = 0;
    int r = db_integer(db, &used, err, "SELECT used_bytes FROM image_owners WHERE owner = ?",
                       sql_text(owner));
    return r >= 0 && max_bytes && used > max_bytes ? refuse_past_quota(err) : r;
}

int64_t images_total_bytes(void)
{
    struct error ignored;
    int64_t total = 0;
    auto_reader struct db *db = db_reader();
    (void)db_integer(db, &total, &ignored, "SELECT sum(used_bytes) FROM image_owners");
    return total;
}

/* Writing */

struct batched_chunk {
    struct digest digest;
    bool has_content, is_stored, keeps_payload;
    size_t offset, size; /* in the writer's `contents` */
    struct buffer encrypted;
    struct payload payload;
};

struct image_writer {
    struct image *image;
    char *owner;
    struct hmac_sha256_ctx hmac;
    int64_t room_bytes, references;
    struct buffer contents;
    struct batched_chunk batch[MAX_BATCH_CHUNKS];
    size_t count;
};

static int insert_image(struct db *db, void *argument, struct error *err)
{
    const struct image_writer *writer = argument;
    struct image *image = writer->image;
    int r = images_lock(db, writer->owner, err);
    if (r >= 0)
        r = image_key_read(db, writer->owner, &image->key, err);
    if (r == 0)
        r = create_key(db, writer->owner, &image->key, err);
    if (r >= 0)
        r = db_integer(db, &image->number, err,
                       "INSERT INTO images (owner, is_pending) VALUES (?, ?) RETURNING number",
                       sql_text(writer->owner), sql_int(!store_is_shared()));
    return r < 0 || !store_is_shared() ? r : image_hold_write(db, image, err);
}

int image_begin(const char *owner, int64_t max_bytes, int64_t lease, struct image *image,
                struct image_writer **ret, struct error *err)
{
    auto_image_writer struct image_writer *writer = NEW(struct image_writer);
    writer->image = image;
    writer->owner = xstrdup(owner);
    writer->room_bytes = max_bytes;
    if (store_is_shared())
        image->hold = image_hold_new(lease, owner);
    int r = write_for_owner(writer->owner, insert_image, writer, err);
    if (r < 0)
        return r;
    image->is_pending = !store_is_shared();
    hmac_sha256_set_key(&writer->hmac, sizeof image->key.of_digests, image->key.of_digests);
    *ret = TAKE(writer);
    return 0;
}

/* Returns 0 if the store has no such chunk, or only a damaged one. */
static int refer_to(struct db *db, const struct image_writer *writer,
                    const struct batched_chunk *chunk, struct error *err)
{
    int64_t number = 0;
    int r = db_integer(db, &number, err,
                       "SELECT number FROM chunks WHERE digest = ? AND NOT is_damaged",
                       sql_blob(bytes_of_digest(&chunk->digest)));
    if (r >= 0 && number)
        r = db_run(db, err, "INSERT OR IGNORE INTO image_chunks VALUES (?, ?)",
                   sql_int(writer->image->number), sql_int(number));
    return r < 0 ? r : number != 0;
}

/* Looking a chunk up and referring to it are one change, so nobody can delete it in between. */
static int refer_to_stored(struct db *db, void *argument, struct error *err)
{
    struct image_writer *writer = argument;
    for (struct batched_chunk *chunk = writer->batch; chunk < writer->batch + writer->count;
         chunk++) {
        int r = refer_to(db, writer, chunk, err);
        if (r < 0)
            return r;
        chunk->is_stored = r;
    }
    return 0;
}

/* This also replaces a damaged chunk, which mends every image that has it. */
static int insert_chunk(struct db *db, const struct image_writer *writer,
                        const struct batched_chunk *chunk, struct error *err)
{
    int64_t number = 0;
    struct sql_value digest = sql_blob(bytes_of_digest(&chunk->digest));
    int r = db_run(
        db, err,
        "INSERT INTO chunks (digest, owner, size, checksums, content)"
        " VALUES (?1, ?2, ?3, ?4, ?5)"
        " ON CONFLICT (digest) DO UPDATE SET is_damaged = 0, checksums = ?4, content = ?5",
        digest, sql_text(writer->owner), sql_int((int64_t)chunk->size + CHUNK_OVERHEAD_BYTES),
        sql_checksums(&chunk->payload), sql_payload(&chunk->payload));
    if (r >= 0 && *chunk->payload.name) {
        r = db_integer(db, &number, err, "SELECT number FROM chunks WHERE digest = ?", digest);
        auto_free char *holder = xformat("chunk %" PRId64, number);
        if (r >= 0)
            r = payloads_drop(db, holder, err);
        if (r >= 0)
            r = payload_register(db, &chunk->payload, holder, err);
    }
    return r < 0 ? r : refer_to(db, writer, chunk, err);
}

static int insert_new(struct db *db, void *argument, struct error *err)
{
    struct image_writer *writer = argument;
    for (struct batched_chunk *chunk = writer->batch; chunk < writer->batch + writer->count;
         chunk++) {
        /* The same content may have come in meanwhile, or earlier in this batch. */
        int r = chunk->is_stored ? 1 : refer_to(db, writer, chunk, err);
        chunk->keeps_payload = r == 0;
        if (r == 0)
            r = insert_chunk(db, writer, chunk, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* On PostgreSQL each statement is a round trip, so the next two do the work of refer_to_stored()
 * and insert_new() for the whole batch at once. A chunk of any size is kept in its row. */

static int refer_to_batch(struct db *db, void *argument, struct error *err)
{
    struct image_writer *writer = argument;
    auto_buffer struct buffer digests = {0};
    for (size_t i = 0; i < writer->count; i++) {
        buffer_add(&digests, &writer->batch[i].digest, sizeof(struct digest));
        writer->batch[i].is_stored = false;
    }
    int r = images_lock(db, writer->owner, err);
    if (r < 0)
        return r;
    auto_rows struct rows rows =
        db_query(db,
                 "WITH found AS MATERIALIZED (SELECT place, (SELECT number FROM chunks"
                 " WHERE digest = wanted AND is_damaged = 0) AS chunk FROM split_digests(?2)),"
                 " referred AS (INSERT INTO image_chunks SELECT ?1, chunk FROM found"
                 " WHERE chunk IS NOT NULL ON CONFLICT DO NOTHING)"
                 " SELECT place FROM found WHERE chunk IS NOT NULL",
                 sql_int(writer->image->number), sql_blob(buffer_bytes(&digests)));
    while (rows_next(&rows))
        writer->batch[row_int(&rows, 0)].is_stored = true;
    return rows_check(&rows, err);
}

/* The new chunks of a batch, as the parameters of one statement. */
struct packed_batch {
    const struct image_writer *writer;
    struct buffer digests, contents;
    json_t *spans; /* Each is a chunk's [offset, size] in `contents`, and the size it counts for. */
};

/* A chunk that has come in meanwhile is written again, which is simpler than to look for it. */
static int insert_batch(struct db *db, void *argument, struct error *err)
{
    const struct packed_batch *packed = argument;
    int r = images_lock(db, packed->writer->owner, err);
    if (r < 0)
        return r;
    return db_run(db, err,
                  "WITH added AS (INSERT INTO chunks (digest, owner, size, checksums, content)"
                  " SELECT wanted, ?2, (span->>2)::bigint, '',"
                  " substr(?4, (span->>0)::integer + 1, (span->>1)::integer)"
                  " FROM (SELECT DISTINCT ON (wanted) wanted, span FROM split_digests(?3)"
                  " JOIN json_array_elements(?5::json) WITH ORDINALITY AS spans (span, nth)"
                  " ON nth = place + 1) AS distinct_chunks"
                  " ON CONFLICT (digest) DO UPDATE SET is_damaged = 0, content = excluded.content"
                  " RETURNING number)"
                  " INSERT INTO image_chunks SELECT ?1, number FROM added ON CONFLICT DO NOTHING",
                  sql_int(packed->writer->image->number), sql_text(packed->writer->owner),
                  sql_blob(buffer_bytes(&packed->digests)),
                  sql_blob(buffer_bytes(&packed->contents)), sql_json(packed->spans));
}

/* Appends the chunk in encrypted form, if the owner has room for it. */
static int encrypt_chunk(struct image_writer *writer, const struct batched_chunk *chunk,
                         struct buffer *out, struct error *err)
{
    if (!chunk->has_content)
        return fail(err, ESTALE, "a chunk of an earlier image is gone");
    writer->room_bytes -= (int64_t)chunk->size;
    if (writer->room_bytes < 0)
        return refuse_past_quota(err);
    encrypt_bytes(&writer->image->key, bytes_of_digest(&chunk->digest),
                  (struct bytes){buffer_bytes(&writer->contents).data + chunk->offset, chunk->size},
                  out);
    return 0;
}

static int store_shared_batch(struct image_writer *writer, struct error *err)
{
    json_auto_t *spans = json_array();
    struct packed_batch packed = {writer, .spans = spans};
    int r = write_for_owner(writer->owner, refer_to_batch, writer, err);
    for (size_t i = 0; r >= 0 && i < writer->count; i++) {
        const struct batched_chunk *chunk = &writer->batch[i];
        if (chunk->is_stored)
            continue;
        json_int_t offset = (json_int_t)packed.contents.size;
        r = encrypt_chunk(writer, chunk, &packed.contents, err);
        buffer_add(&packed.digests, &chunk->digest, sizeof chunk->digest);
        (void)json_array_append_new(
            spans, json_pack("[I, I, I]", offset, (json_int_t)packed.contents.size - offset,
                             (json_int_t)chunk->size + CHUNK_OVERHEAD_BYTES));
    }
    if (r >= 0 && packed.digests.size)
        r = write_for_owner(writer->owner, insert_batch, &packed, err);
    buffer_free(&packed.digests);
    buffer_free(&packed.contents);
    return r;
}

static int store_batch(struct image_writer *writer, struct error *err)
{
    int r = db_write(refer_to_stored, writer, err);
    bool has_new = false;
    for (size_t i = 0; r >= 0 && i < writer->count; i++) {
        if (writer->batch[i].is_stored)
            continue;
        if (!has_new && !payloads_have_room(writer->contents.size))
            return as_failure(error_set(err, ERROR_UNAVAILABLE, ENOSPC, NULL,
                                        "The service's disk is too full to save the session."));
        has_new = true;
        struct batched_chunk *chunk = &writer->batch[i];
        r = encrypt_chunk(writer, chunk, &chunk->encrypted, err);
        if (r >= 0)
            r = payload_prepare(&chunk->payload, buffer_bytes(&chunk->encrypted), err);
    }
    return r >= 0 && has_new ? db_write(insert_new, writer, err) : r;
}

int image_flush(struct image_writer *writer, struct error *err)
{
    if (!writer->count)
        return 0;
    int r = store_is_shared() ? store_shared_batch(writer, err) : store_batch(writer, err);
    for (struct batched_chunk *chunk = writer->batch; chunk < writer->batch + writer->count;
         chunk++) {
        if (r >= 0 && chunk->keeps_payload)
            payload_keep(&chunk->payload);
        payload_release(&chunk->payload);
        buffer_free(&chunk->encrypted);
    }
    writer->references += (int64_t)writer->count;
    writer->count = 0;
    buffer_resize(&writer->contents, 0);
    return r < 0 ? r : 0;
}

static int enqueue(struct image_writer *writer, struct batched_chunk chunk, struct error *err)
{
    writer->batch[writer->count++] = chunk;
    bool is_full = writer->count == MAX_BATCH_CHUNKS || writer->contents.size >= BATCH_BYTES;
    return is_full ? image_flush(writer, err) : 0;
}

int image_add_chunk(struct image_writer *writer, struct bytes content, struct digest *ret,
                    struct error *err)
{
    hmac_sha256_update(&writer->hmac, content.size, (const uint8_t *)content.data);
    hmac_sha256_digest(&writer->hmac, sizeof ret->bytes, ret->bytes);
    struct batched_chunk chunk = {*ret, .has_content = true, .offset = writer->contents.size,
                                  .size = content.size};
    buffer_add(&writer->contents, content.data, content.size);
    return enqueue(writer, chunk, err);
}

int image_reuse_chunk(struct image_writer *writer, const struct digest *digest, struct error *err)
{
    return enqueue(writer, (struct batched_chunk){*digest}, err);
}

static int set_root(struct db *db, void *argument, struct error *err)
{
    const struct image_writer *writer = argument;
    int r = images_lock(db, writer->owner, err);
    if (r < 0)
        return r;
    return db_run(db, err, "UPDATE images SET root = ?, size = ? WHERE number = ?",
                  sql_blob(bytes_of_digest(&writer->image->root)),
                  sql_int(ROW_OVERHEAD_BYTES + writer->references * REFERENCE_BYTES),
                  sql_int(writer->image->number));
}

int image_finish(struct image_writer *writer, struct bytes root, struct error *err)
{
    int r = image_add_chunk(writer, root, &writer->image->root, err);
    if (r >= 0)
        r = image_flush(writer, err);
    return r < 0 ? r : write_for_owner(writer->owner, set_root, writer, err);
}

void image_writer_free(struct image_writer **writer)
{
    if (!*writer)
        return;
    buffer_free(&(*writer)->contents);
    free((*writer)->owner);
    free(TAKE(*writer));
}

void images_sync(void)
{
    store_sync();
}

/* Reading */

int image_find(struct db *db, int64_t number, struct image *ret, struct error *err)
{
    auto_rows struct rows rows =
        db_query(db, "SELECT owner, root FROM images WHERE number = ?", sql_int(number));
    struct image image = {number, .hold = ret->hold};
    int r = rows_next(&rows) ? image_key_read(db, row_text(&rows, 0), &image.key, err)
                             : rows_check(&rows, err);
    if (r < 0)
        return r;
    if (r == 0 || row_bytes(&rows, 1).size != sizeof image.root)
        return refuse_damaged("its row is not whole", err);
    memcpy(&image.root, row_bytes(&rows, 1).data, sizeof image.root);
    *ret = image;
    return 0;
}

static int read_encrypted(const struct digest *digest, struct buffer *out, struct error *err)
{
    auto_stored_payload struct stored_payload payload = {0};
    {
        auto_reader struct db *db = db_reader();
        auto_rows struct rows rows =
            db_query(db, "SELECT content, NULL FROM chunks WHERE digest = ?",
                     sql_blob(bytes_of_digest(digest)));
        if (!rows_next(&rows)) {
            int r = rows_check(&rows, err);
            return r < 0 ? r : fail(err, ENOENT, "one of its chunks is missing");
        }
        if (store_is_shared()) {
            buffer_add(out, row_bytes(&rows, 0).data, row_bytes(&rows, 0).size);
            return 0;
        }
        /* The checksums are for backups, which have no key. Here the cipher's tag does their job.
         */
        payload = row_payload(&rows, 0);
    }
    return payload_read(&payload, out, err);
}

static int mark_damaged(struct db *db, void *digest, struct error *err)
{
    return db_run(db, err, "UPDATE chunks SET is_damaged = 1 WHERE digest = ?",
                  sql_blob(bytes_of_digest(digest)));
}

static bool is_deleted(const struct image *image)
{
    struct error ignored;
    int64_t exists = 1;
    auto_reader struct db *db = db_reader();
    (void)db_integer(db, &exists, &ignored, "SELECT count(*) FROM images WHERE number = ?",
                     sql_int(image->number));
    return !exists;
}

int image_read_chunk(const struct image *image, const struct digest *digest, struct buffer *out,
                     struct error *err)
{
    auto_buffer struct buffer encrypted = {0};
    int r = read_encrypted(digest, &encrypted, err);
    if (r >= 0 &&
        !decrypt_bytes(&image->key, bytes_of_digest(digest), buffer_bytes(&encrypted), out))
        r = fail(err, EBADMSG, "one of its chunks is not as it was stored");
    if (r != -EBADMSG && r != -ENOENT)
        return r;
    if (is_deleted(image))
        return refuse(err, ERROR_NOT_FOUND, "The snapshot was deleted while it was being loaded.");
    const struct error cause = *err;
    (void)db_write(mark_damaged, (void *)digest, err);
    return refuse_damaged(cause.message, err);
}

/* Returns how many it has appended. It stops at the first that fails, for whatever reason. */
static size_t read_at_once(const struct image *image, const struct digest *digests, size_t count,
                           struct buffer *out, size_t *ends)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db,
                 "SELECT (SELECT content FROM chunks WHERE digest = wanted) FROM split_digests(?)"
                 " ORDER BY place",
                 sql_blob((struct bytes){(const char *)digests, count * sizeof *digests}));
    size_t done = 0;
    while (done < count && rows_next(&rows) &&
           decrypt_bytes(&image->key, bytes_of_digest(&digests[done]), row_bytes(&rows, 0), out))
        ends[done++] = out->size;
    return done;
}

int image_read_chunks(const struct image *image, const struct digest *digests, size_t count,
                      struct buffer *out, size_t *ret_ends, struct error *err)
{
    size_t done = store_is_shared() ? read_at_once(image, digests, count, out, ret_ends) : 0;
    for (int r; done < count; ret_ends[done++] = out->size)
        if ((r = image_read_chunk(image, &digests[done], out, err)) < 0)
            return r;
    return 0;
}

/* Removing */

void images_collect(void)
{
    struct error err;
    if (!store_is_shared() && payloads_collect(&err) < 0)
        log_warning("cannot remove the files of a deleted snapshot: %s", err.message);
}

static int clear_pending(struct db *db, void *argument, struct error *err)
{
    const struct image *image = argument;
    return image ? db_run(db, err, "UPDATE images SET is_pending = 0 WHERE number = ?",
                          sql_int(image->number))
                 : db_run(db, err, "UPDATE images SET is_pending = 0 WHERE is_pending <> 0");
}

static void release_pending(struct image *image)
{
    struct error err;
    if (db_write(clear_pending, image, &err) < 0)
        log_warning("an unfinished snapshot stays until the next start: %s", err.message);
    images_collect();
}

void image_release(struct image *image)
{
    if (image->is_pending)
        release_pending(image);
    if (image->hold.number)
        image_hold_end(image->hold);
    explicit_bzero(image, sizeof *image);
}

void images_start(void)
{
    release_pending(NULL);
}
