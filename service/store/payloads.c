#include "store/payloads.h"

#include <sys/param.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "store/backend.h"
#include "store/checksums.h"

static const struct payload_storage *storage(void)
{
    return store_backend()->payloads;
}

/* Writing */

int payload_prepare(struct payload *payload, struct bytes data, struct error *err)
{
    *payload = (struct payload){.data = data};
    add_checksums(&payload->checksums, data);
    if (data.size <= MAX_INLINE_PAYLOAD_BYTES)
        return 0;
    new_id("payload", payload->name);
    int r = storage()->write(payload->name, data, err);
    if (r < 0)
        payload_release(payload);
    return r;
}

struct sql_value sql_payload(const struct payload *payload)
{
    struct sql_value value = sql_blob(payload->name[0] ? bytes_of(payload->name) : payload->data);
    value.type = payload->name[0] ? SQL_PAYLOAD_NAME : SQL_PAYLOAD;
    return value;
}

struct sql_value sql_checksums(const struct payload *payload)
{
    return sql_blob(buffer_bytes(&payload->checksums));
}

int payload_register(struct db *db, const struct payload *payload, const char *holder,
                     struct error *err)
{
    if (!payload->name[0])
        return 0;
    return storage()->hold(db, payload->name, payload->data.size, holder, err);
}

void payload_keep(struct payload *payload)
{
    payload->is_kept = true;
}

bool payloads_have_room(size_t bytes)
{
    return storage()->has_room(bytes);
}

void payload_release(struct payload *payload)
{
    if (payload->name[0] && !payload->is_kept)
        storage()->discard(payload->name);
    payload->name[0] = '\0';
    buffer_free(&payload->checksums);
}

/* Reading */

struct stored_payload row_payload(const struct rows *rows, int column)
{
    struct stored_payload payload = {.has_checksums = !row_is_null(rows, column + 1)};
    struct sql_value value = rows->db->operations->payload(rows, column);
    if (value.type == SQL_PAYLOAD_NAME)
        payload.name = xmemdup(value.bytes.data, value.bytes.size);
    else
        buffer_add(&payload.data, value.bytes.data, value.bytes.size);
    struct bytes checksums = row_bytes(rows, column + 1);
    buffer_add(&payload.checksums, checksums.data, checksums.size);
    return payload;
}

void stored_payload_free(struct stored_payload *payload)
{
    free(TAKE(payload->name));
    buffer_free(&payload->data);
    buffer_free(&payload->checksums);
}

/* `errnum` is EBADMSG for a failed verification. */
static int fail_to_read(const struct stored_payload *payload, int errnum, struct error *err)
{
    if (!payload->name && errnum == EBADMSG)
        return fail(err, errnum, "its copy in %s is damaged", storage()->column_place);
    if (!payload->name)
        return fail(err, errnum, "cannot copy it from %s: %m", storage()->column_place);
    return fail(err, errnum, errnum == EBADMSG ? "%s%s is damaged" : "cannot read %s%s: %m",
                storage()->name_prefix, payload->name);
}

int payload_read(struct stored_payload *payload, struct buffer *out, struct error *err)
{
    int r = payload->name ? storage()->read(payload->name, &payload->data, err) : 0;
    if (r < 0)
        return r;
    if (verify_bytes(payload) < 0)
        return fail_to_read(payload, EBADMSG, err);
    *out = payload->data;
    payload->data = (struct buffer){0};
    return 0;
}

int payload_open(const struct stored_payload *payload, size_t offset, size_t size,
                 struct error *err)
{
    size_t first = offset / BLOCK_BYTES, end = howmany(offset + size, BLOCK_BYTES);
    auto_close int fd = payload->name ? storage()->open(payload->name, first, end, err)
                                      : sealed_file("download", buffer_bytes(&payload->data));
    if (fd < 0)
        return payload->name ? fd : fail_to_read(payload, -fd, err);
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_to_read(payload, errno, err);
    int r =
        offset + size > (size_t)status.st_size ? -EBADMSG : verify_blocks(payload, fd, first, end);
    return r < 0 ? fail_to_read(payload, -r, err) : take_fd(&fd);
}

/* Removing */

int payloads_drop(struct db *db, const char *holder, struct error *err)
{
    return db_send(db, err, "UPDATE payloads SET holder = NULL WHERE holder = ?", sql_text(holder));
}

int payloads_collect(struct error *err)
{
    return storage()->collect(err);
}
