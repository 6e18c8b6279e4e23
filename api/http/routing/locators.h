/* The `locate` of the routes whose path has an {id}. */
#pragma once

#include "api/http/routing/route.h"

request_locator locate_job;
/* The id may also be an E2B sandbox's. */
request_locator locate_session;
