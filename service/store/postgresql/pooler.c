#include "store/postgresql/pooler.h"

#include <errno.h>

static int read_process(struct db *db, int64_t *ret, struct error *err)
{
    return db_integer(db, ret, err, SQL_PLAN_EACH_TIME "SELECT pg_backend_pid()");
}

/* While a second connection is in a transaction, it either has the process that served the first,
 * or the first is given one anew. On a busy pool that may happen to be the same, hence the rounds.
 */
static int is_session_shared(struct db *db, int64_t process, struct error *err)
{
    enum { ROUNDS = 4 };
    auto_disconnect struct db *other = pg_new_connection(PG_WORKER);
    for (int round = 0; round < ROUNDS; round++) {
        int64_t others = 0, own = 0;
        int r = db_run(other, err, SQL_PLAN_EACH_TIME "BEGIN");
        if (r >= 0)
            r = read_process(other, &others, err);
        if (r >= 0 && others != process)
            r = read_process(db, &own, err);
        if (r >= 0)
            r = db_run(other, err, SQL_PLAN_EACH_TIME "ROLLBACK");
        if (r < 0 || own != process)
            return r < 0 ? r : 1;
    }
    return 0;
}

int pg_check_pooler(struct db *db, struct error *err)
{
    int64_t process = 0;
    int r = read_process(db, &process, err);
    /* A pooler makes up the id that it announces. */
    if (r >= 0)
        r = process == PQbackendPID(pg_handle(db)) ? 0 : is_session_shared(db, process, err);
    if (r <= 0)
        return r;
    return fail(err, ENOTSUP,
                "CORDON_DATABASE_URL leads to a pooler that shares sessions between its clients;"
                " connect to PostgreSQL directly, or set the pooler's pool_mode to session");
}
