/* What the store's files share about the rows of jobs and batches. */
#pragma once

#include "store/database.h"
#include "store/jobs.h"

#define SQL_UNFINISHED "status IN ('queued', 'running')"

/* This follows a table's name. PostgreSQL takes no such hint, and needs none. */
#define SQL_INDEXED_BY(before, index, after) \
    SQL_FOR(before " INDEXED BY " index after, before after)

/* The name under which a job or a batch holds payload files and sealed values. */
struct holder {
    char name[32];
};
struct holder holder_of(const char *kind, int64_t number);
struct holder job_holder(int64_t number);
struct holder batch_holder(int64_t number);

/* Sets `owner` in a stored summary, which lacks it if 1.0.0 wrote it. Returns `summary`. */
json_t *with_owner(json_t *summary, const char *owner);

/* Returns what job_tags holds for one entry of metadata. */
int64_t metadata_tag(const char *key, const json_t *value);
/* Returns what it holds for a graded job. */
int64_t passed_tag(bool passed);
/* Runs `sql` for each tag of a job's summary, with the tag and `number` as the parameters. */
int for_each_tag(struct db *db, const char *sql, int64_t number, const json_t *summary,
                 struct error *err);
int save_tags(struct db *db, int64_t number, const json_t *summary, struct error *err);

/* `secrets` is an object from secret_variables_of(). */
void seal_variables(struct buffer *out, struct holder holder, const json_t *secrets);
/* Does nothing if `sealed` is empty. */
int save_sealed_value(struct db *db, struct holder holder, const struct buffer *sealed,
                      struct error *err);
/* Appends the value in clear, or nothing if the holder has none. */
int read_sealed_value(struct holder holder, struct buffer *out, struct error *err);
int delete_sealed_value(struct db *db, struct holder holder, struct error *err);
/* Returns the form, to free(), in which the fingerprint of a request with secrets is stored. */
char *seal_fingerprint(const char *fingerprint);
/* Reads a stored fingerprint, which may be sealed or plain. */
int open_fingerprint(struct bytes stored, char ret[SHA256_HEX_SIZE], struct error *err);

/* The last two do nothing for a job that has no callback. */
int insert_callback(struct db *db, const struct job_row *row, struct error *err);
int make_callback_pending(struct db *db, const struct job_row *row, struct error *err);
int remove_callback(struct db *db, int64_t job, struct error *err);
