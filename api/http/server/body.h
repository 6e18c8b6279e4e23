/* The bodies of requests and answers that are held in memory. All count against `body_budget`. */
#pragma once

#include "api/http/server/request.h"

enum { BODY_MAX_BYTES = 32 << 20 };

/* Parses the body as any JSON value, whatever Content-Type says, and frees `request->body`. The
 * value's strings may hold NUL. */
int body_json(struct request *request, json_t **ret, struct error *err);
/* Does the same, and refuses anything but an object. */
int body_object(struct request *request, json_t **ret, struct error *err);

/* For a route that `takes_gzip`. */
bool body_is_gzip(const struct request *request);

/* Counts more memory against the budget, in `request->held_bytes`. It fails with ERROR_BUSY if the
 * budget has no room now, and with ERROR_TOO_LARGE if it never will. */
int body_hold(struct request *request, int64_t bytes, struct error *err);

/* An answer may be larger than the whole budget, so there is room for it unless the budget is
 * spent. Each of these three calls replaces what the request held for its answer before. */

/* Call it before something large is read or built. It fails with ERROR_BUSY if there is no room. */
int answer_take_room(struct request *request, int64_t bytes, struct error *err);
/* This is for an answer that cannot be refused, because it has begun or its request has had its
 * effect. It waits, dropping slow readers, and fails only if the request is abandoned. */
int answer_await_room(struct request *request, int64_t bytes, struct error *err);
/* Counts what is in memory already. 0 gives everything back. */
void answer_count(struct request *request, int64_t bytes);

/* Routes do not call the rest. */

enum body_kind { BODY_JSON, BODY_RAW, BODY_FORM };

/* Refuses a body whose headers say that it is encoded, partial, or a form where none is taken. */
int body_check_headers(const struct request *request, enum body_kind expected, struct error *err);
/* Refuses, by its declared size, a body that body_collect() would refuse later. */
int body_expect(struct request *request, struct error *err);
int body_collect(struct request *request, struct bytes piece, struct error *err);
/* Frees the body, and gives back what the request holds. */
void body_release(struct request *request);
