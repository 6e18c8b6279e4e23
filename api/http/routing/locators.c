#include "api/http/routing/locators.h"

#include "jobs/locate.h"
#include "sessions/locate.h"

int locate_job(struct request *request, struct peer *ret, struct error *err)
{
    return jobs_locate(request_capture(request, "id"), ret, err);
}

int locate_session(struct request *request, struct peer *ret, struct error *err)
{
    return sessions_locate(request_capture(request, "id"), ret, err);
}
