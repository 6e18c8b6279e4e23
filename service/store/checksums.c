#include "store/checksums.h"

#include <endian.h>
#include <sys/param.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/cleanup.h"

void add_checksums(struct buffer *out, struct bytes data)
{
    for (size_t at = 0; at < data.size; at += BLOCK_BYTES) {
        uint32_t sum = htole32(
            (uint32_t)crc32_z(0, (const Bytef *)data.data + at, MIN(BLOCK_BYTES, data.size - at)));
        buffer_add(out, &sum, sizeof sum);
    }
}

int add_file_checksums(struct buffer *out, int fd, size_t first, size_t end)
{
    auto_free char *block = xrealloc(NULL, BLOCK_BYTES, 1);
    for (size_t i = first; i < end; i++) {
        ssize_t got = TEMP_FAILURE_RETRY(pread(fd, block, BLOCK_BYTES, (off_t)(i * BLOCK_BYTES)));
        if (got <= 0)
            return got ? -errno : 0;
        add_checksums(out, (struct bytes){block, (size_t)got});
    }
    return 0;
}

int verify_bytes(const struct stored_payload *payload)
{
    if (!payload->has_checksums)
        return 0;
    auto_buffer struct buffer actual = {0};
    add_checksums(&actual, buffer_bytes(&payload->data));
    return bytes_equal(buffer_bytes(&actual), buffer_bytes(&payload->checksums)) ? 0 : -EBADMSG;
}

int verify_blocks(const struct stored_payload *payload, int fd, size_t first, size_t end)
{
    if (!payload->has_checksums)
        return 0;
    struct bytes all = buffer_bytes(&payload->checksums);
    struct bytes expected = bytes_after(all, MIN(first * CHECKSUM_BYTES, all.size));
    expected.size = MIN(expected.size, (end - first) * CHECKSUM_BYTES);
    auto_buffer struct buffer actual = {0};
    int r = add_file_checksums(&actual, fd, first, end);
    return r < 0 || bytes_equal(buffer_bytes(&actual), expected) ? r : -EBADMSG;
}
