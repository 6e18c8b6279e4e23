#pragma once

#include "api/http/request.h"

/* Writes a finished request's log line, and counts it. `delivered` is whether the whole answer was
 * sent. The line has the route's pattern and never the path, the query or a refusal's detail: those
 * can quote a token, a key, code or a file's name. */
void request_log(const struct request *request, bool delivered);
