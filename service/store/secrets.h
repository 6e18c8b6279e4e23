/* The `secrets` table, and the sealed values that belong to it. A secret is described as
 * {"name", "hosts", "headers", "created_at", "updated_at"}. One that does not exist is
 * ERROR_NOT_FOUND. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"
#include "store/page.h"

enum { MAX_SECRETS_PER_OWNER = 256 };

/* A notification on this topic says that a secret was saved or removed. */
#define SECRETS_TOPIC "secrets"

/* Everything in it is borrowed. */
struct secret_record {
    const char *owner, *name;
    struct bytes value;
    const json_t *hosts, *headers;
};

/* Adds it, or replaces the owner's secret of that name. It describes what it stored, which another
 * request may since have changed or removed. */
int secret_records_save(const struct secret_record *record, json_t **ret, struct error *err);
int secret_records_remove(const char *owner, const char *name, struct error *err);
/* Appends the value to `value`, unless that is NULL. */
int secret_records_get(const char *owner, const char *name, json_t **ret, struct buffer *value,
                       struct error *err);
/* Gives a number that is never negative, and differs after any change to the owner's secrets. */
int secret_records_version(const char *owner, int64_t *ret, struct error *err);
int secret_records_list(const char *owner, const struct page *page, json_t **ret,
                        struct error *err);
