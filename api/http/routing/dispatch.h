/* Finds a request's route, and takes it through the steps that route.h describes. Once a step has
 * failed, the request is `refused`, and all that is left to do is to render that error. */
#pragma once

#include "api/http/server/request.h"

void dispatch_headers(struct request *request);
void dispatch_piece(struct request *request, struct bytes piece);
/* This leaves an answer in the request, whatever happens. */
void dispatch_end(struct request *request);
/* After PIECE_MOVED, gives the answer a new source, or returns false if the stream must end. */
bool dispatch_moved_stream(struct request *request);
