#include "jobs/environment.h"

int job_environment_check(const struct job_request *request, struct error *err)
{
    if (!request->environment)
        return 0;
    return refuse_field(err, "environment", "there is no environment named \"%s\"",
                        request->environment);
}

int job_environment_acquire(struct job_request *request, struct error *err)
{
    return job_environment_check(request, err);
}

void job_environment_explain(const struct job_request *request, struct outcome *outcome)
{
    (void)request;
    (void)outcome;
}

void job_environment_release(struct job_request *request)
{
    request->program.site = NULL;
}
