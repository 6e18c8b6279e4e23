/* The mirror's files on disk, within a bound that also counts those still being written. The least
 * recently used go first. A key is a fingerprint, and an entry appears whole or not at all.
 *
 * The cache only saves time, so none of its failures is reported. */
#pragma once

#include <stdint.h>

#include "base/codec.h"

/* It keeps `*used_bytes` up to date. */
void cache_open(const char *path, int64_t max_bytes, _Atomic int64_t *used_bytes);

enum { ANY_AGE = 0 };
/* Returns a descriptor to read, or -1. */
int cache_find(const char *key, int64_t max_age_seconds);

struct cache_draft {
    int fd; /* It is -1 once the draft has been given up. */
    int64_t size;
    char name[32];
};

struct cache_draft cache_begin(void);
void cache_append(struct cache_draft *draft, struct bytes piece);
/* An entry that may be found at any age must be `durable`, or a power cut could leave half of it.
 */
void cache_commit(struct cache_draft *draft, const char *key, bool is_durable);
void cache_abandon(struct cache_draft *draft);
#define auto_cache_draft __attribute__((cleanup(cache_abandon)))
