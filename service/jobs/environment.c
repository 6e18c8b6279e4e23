#include "jobs/environment.h"

#include "base/cleanup.h"
#include "environments/environments.h"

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
    int r = request->environment
                ? environments_acquire(request->environment, &request->held_environment, err)
                : 0;
    request->program.site = environment_site(request->held_environment);
    return r;
}

void job_environment_explain(const struct job_request *request, struct outcome *outcome)
{
    environments_explain(request->environment, outcome);
}

void job_environment_release(struct job_request *request)
{
    request->program.site = NULL;
    environment_release(TAKE(request->held_environment));
}
