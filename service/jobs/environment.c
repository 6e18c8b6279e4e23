#include "jobs/environment.h"

#include "environments/environments.h"

static int acquire(const struct job_request *request, struct environment **ret, struct error *err)
{
    return request->environment ? environments_acquire(request->environment, ret, err) : 0;
}

int job_environment_check(const struct job_request *request, struct error *err)
{
    struct environment *environment = NULL;
    int r = acquire(request, &environment, err);
    environment_release(environment);
    return r;
}

int job_environment_run(const struct job_request *request, const struct run_observer *observer,
                        struct outcome *outcome, struct error *err)
{
    struct environment *environment = NULL;
    int r = acquire(request, &environment, err);
    if (r < 0)
        return r;
    struct program program = request->program;
    program.site = environment_site(environment);
    run_program(&program, observer, outcome);
    environments_explain(request->environment, outcome);
    environment_release(environment);
    return 0;
}
