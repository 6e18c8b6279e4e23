#include "jobs/locate.h"

#include "jobs/job.h"

static int locate(__attribute__((unused)) int64_t number, __attribute__((unused)) struct peer *ret,
                  __attribute__((unused)) struct error *err)
{
    return 0;
}

int jobs_locate(const char *id, struct peer *ret, struct error *err)
{
    return locate(job_number_of(id), ret, err);
}

int jobs_locate_uuid(const char *uuid, struct peer *ret, struct error *err)
{
    return locate(job_number_of_uuid(uuid), ret, err);
}

int jobs_locate_key(__attribute__((unused)) const char *owner,
                    __attribute__((unused)) const char *idempotency_key, struct peer *ret,
                    struct error *err)
{
    return locate(0, ret, err);
}

void job_report_moves(struct job *job)
{
    job->reports_moves = true;
}
