/* A payload has a CRC-32 for each block, so that downloading one of a job's many files does not
 * mean reading them all. */
#pragma once

#include "store/payloads.h"

enum { BLOCK_BYTES = 256 << 10, CHECKSUM_BYTES = sizeof(uint32_t) };

void add_checksums(struct buffer *out, struct bytes data);
/* Adds those of the blocks from number `first` up to `end`, or up to the end of the file. */
int add_file_checksums(struct buffer *out, int fd, size_t first, size_t end);

/* These return -EBADMSG for a mismatch. The first verifies the payload's `data`. */
int verify_bytes(const struct stored_payload *payload);
/* Verifies the blocks from number `first` up to `end`. Either may lie past the last block. */
int verify_blocks(const struct stored_payload *payload, int fd, size_t first, size_t end);
