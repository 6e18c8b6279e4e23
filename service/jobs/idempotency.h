/* Idempotency keys. A job that has one is stored from its submission, so the store knows them all.
 */
#pragma once

#include <sys/queue.h>

#include "schema/request.h"

/* The order of members, the white space between them and null ones make no other body. */
void fingerprint_body(const char *target, const json_t *body, char hex[SHA256_HEX_SIZE]);

/* While it is held, no other submission to this process can use the same key. Zero-initialised, it
 * has no key. */
struct claim {
    const char *key;
    char owner[OWNER_SIZE], fingerprint[SHA256_HEX_SIZE];
    LIST_ENTRY(claim) link;
    int64_t first; /* the number of the job or batch that this repeats, or 0 */
};

/* `key` may be NULL. `target` tells apart the places that a body can be sent to. ERROR_CONFLICT if
 * the key came with another body or target before. */
int claim_take(struct claim *claim, const char *owner, const char *key, const char *target,
               const json_t *body, struct error *err);
/* For a submission that was not admitted. Returns 0, having set `first`, if that is because another
 * replica has just taken the same request. */
int claim_explain_failure(struct claim *claim, int failure, struct error *err);
void claim_release(struct claim *claim);
#define auto_claim __attribute__((cleanup(claim_release)))
