#include "jobs/environment.h"

#include "base/cleanup.h"
#include "environments/environments.h"

/* A job is run from start to end by one thread. */
static _Thread_local struct environment *held;

int job_environment_check(const struct job_request *request, struct error *err)
{
    struct environment *environment = NULL;
    int r =
        request->environment ? environments_acquire(request->environment, &environment, err) : 0;
    environment_release(environment);
    return r;
}

int job_environment_acquire(struct job_request *request, struct error *err)
{
    int r = request->environment ? environments_acquire(request->environment, &held, err) : 0;
    request->program.site = environment_site(held);
    return r;
}

void job_environment_explain(const struct job_request *request, struct outcome *outcome)
{
    environments_explain(request->environment, outcome);
}

void job_environment_release(struct job_request *request)
{
    request->program.site = NULL;
    environment_release(TAKE(held));
}
