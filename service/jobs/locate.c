#include "jobs/locate.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "jobs/job.h"
#include "nodes/nodes.h"
#include "store/queue.h"
#include "store/store.h"

/* A job with a row that has not started has nothing that the database lacks, so it is nowhere. */
static int locate(int64_t number, struct peer *ret, struct error *err)
{
    if (!store_is_shared() || !number)
        return 0;
    auto_job struct job *live = registry_find(number);
    if (live)
        return 0;
    int64_t lease = 0;
    int r = store_queue_find_runner(number, &lease, err);
    if (r == 0) /* A synchronous job may have no row yet, but its number names its replica. */
        return nodes_find_by_slot((int)(number % NODE_SLOTS), ret, err);
    return r < 0 ? r : lease ? nodes_find_by_lease(lease, ret, err) : 0;
}

int jobs_locate(const char *id, struct peer *ret, struct error *err)
{
    return locate(job_number_of(id), ret, err);
}

int jobs_locate_key(const char *owner, const char *idempotency_key, struct peer *ret,
                    struct error *err)
{
    int64_t number = 0;
    char fingerprint[SHA256_HEX_SIZE];
    int r = store_is_shared()
                ? store_job_find_by_key(owner, idempotency_key, &number, fingerprint, err)
                : 0;
    return r < 0 ? r : locate(number, ret, err);
}

int jobs_locate_languages(const json_t *names, struct peer *ret, struct error *err)
{
    int64_t lease = 0;
    int r = store_is_shared() ? store_queue_find_by_languages(names, &lease, err) : 0;
    return r < 0 ? r : lease ? nodes_find_by_lease(lease, ret, err) : 0;
}

void language_names_add(json_t *names, const char *protocol, const char *name)
{
    auto_free char *key = xformat("%s %s", protocol, name); /* No language's name has a space. */
    (void)json_object_set_new(names, key, json_true());
}

int jobs_locate_more_languages(struct peer *ret, struct error *err)
{
    int64_t lease = 0;
    int r = store_is_shared() ? store_queue_find_more_languages(&lease, err) : 0;
    return r < 0 ? r : nodes_find_by_lease(lease, ret, err);
}
