#include "store/keyed_results.h"

#include <string.h>

#include "base/cleanup.h"
#include "store/images_shared.h"
#include "store/jobs_shared.h"

int keyed_result_write(struct db *db, const struct keyed_request *request, size_t position,
                       const char *snapshot_id, const char *session_id, struct error *err)
{
    if (!request)
        return 0;
    auto_free char *sealed =
        request->may_hold_secrets ? seal_fingerprint(request->fingerprint) : NULL;
    return db_run(db, err, "INSERT INTO keyed_results VALUES (?, ?, ?, ?, ?, ?)",
                  sql_text(request->owner), sql_text(request->key), sql_int((int64_t)position),
                  sql_text(sealed ? sealed : request->fingerprint), sql_text(snapshot_id),
                  sql_text(session_id));
}

int store_keyed_results_find(const struct keyed_request *request, struct strings *ids,
                             struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db,
                 "SELECT coalesce(snapshot, session), fingerprint FROM keyed_results"
                 " WHERE owner = ? AND idempotency_key = ? ORDER BY position",
                 sql_text(request->owner), sql_text(request->key));
    while (rows_next(&rows)) {
        char earlier[SHA256_HEX_SIZE];
        int r = open_fingerprint(row_bytes(&rows, 1), earlier, err);
        if (r < 0)
            return r;
        if (strcmp(earlier, request->fingerprint) != 0)
            return refuse(err, ERROR_CONFLICT,
                          "this Idempotency-Key was used with another request; "
                          "send that request again, or use a new key");
        strings_add(ids, row_text(&rows, 0));
    }
    return rows_check(&rows, err);
}

static int remove_row(struct db *db, void *session_id, struct error *err)
{
    return db_run(db, err, "DELETE FROM keyed_results WHERE session = ?", sql_text(session_id));
}

int store_keyed_results_forget(const char *session_id, struct error *err)
{
    return db_write(remove_row, (void *)session_id, err);
}
