/* The history of verdicts. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "store/page.h"

struct analysis_record {
    const char *id, *owner, *sha256;
    const char *reuse_key; /* It is NULL if the verdict must never be reused. */
    int64_t created_at;
    const json_t *verdict;
};

/* Returns once it is committed. */
int analyses_add(const struct analysis_record *record, struct error *err);
/* Copies the record, which goes with the next commit. */
void analyses_add_later(const struct analysis_record *record);

/* With the next commit, adds the findings that this analysis lacks, up to a bound. Takes over
 * `findings`, an array. */
void analyses_add_runtime_findings(const char *id, json_t *findings);

/* Returns the newest committed verdict under this key, without its runtime findings, or NULL.
 * Unless `must_be_newest`, it may miss one that another replica made in the last second. */
json_t *analyses_find(const char *reuse_key, bool must_be_newest);

/* In a shared store, says that this replica is making that verdict, for `ms` at most. Returns 1, or
 * 0 if another has said so. */
int analyses_claim(const char *reuse_key, int64_t ms, struct error *err);
void analyses_release(const char *reuse_key);

/* Lists verdicts with their runtime findings and `owner`. A NULL argument sets no condition.
 * `sha256` may be only the start of a hash. */
int analyses_list(const char *owner, const char *sha256, const struct page *page, json_t **ret,
                  struct error *err);

/* Deletes a few of the analyses made before `time`, and returns how many. */
int analyses_expire(int64_t time, struct error *err);
