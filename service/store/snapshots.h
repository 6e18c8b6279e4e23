/* The record of each snapshot. It holds an image until it is deleted. */
#pragma once

#include "store/sessions.h"

struct snapshot_record {
    const char *id, *owner;
    const json_t *summary;    /* the snapshot as the API shows it */
    const json_t *definition; /* It is stored encrypted. */
    const struct image *image;
    int64_t max_bytes;                   /* the owner's quota */
    const struct keyed_request *made_by; /* or NULL */
    const char *session_id;
    int64_t lease; /* The session is held under it. */
};

/* Adds the snapshot, and its session's new checkpoint unless that is NULL. Both are on disk when
 * this returns. */
int store_snapshots_add(const struct snapshot_record *record, const struct checkpoint *checkpoint,
                        struct error *err);

/* In the rest, an `owner` of NULL stands for anyone. An unknown id is ERROR_NOT_FOUND. */

int store_snapshots_find(const char *owner, const char *id, json_t **ret, struct error *err);
/* Gives what is needed to load it. `ret_warning` is NULL unless its state was stale when taken.
 * Release the image even after a failure. Here `owner` must be given. */
int store_snapshots_open(const char *owner, const char *id, int64_t lease, struct image *ret_image,
                         json_t **ret_definition, char **ret_warning, struct error *err);
/* `session_id` may be NULL too. */
int store_snapshots_list(const char *owner, const char *session_id, const struct page *page,
                         json_t **ret, struct error *err);
int store_snapshots_remove(const char *owner, const char *id, struct error *err);
