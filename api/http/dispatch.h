/* Takes a request through the steps that route.h describes. After a step has failed, the request
 * is `refused`, and later steps do nothing but render that. */
#pragma once

#include "api/http/request.h"

void dispatch_headers(struct request *request);
void dispatch_piece(struct request *request, struct bytes piece);
/* Leaves an answer in the request, whatever happens. */
void dispatch_end(struct request *request);
