/* Request bodies in memory, counted against `body_budget` as they arrive and as they are parsed. */
#pragma once

#include "api/http/request.h"

enum { BODY_MOST_BYTES = 32 << 20 };

/* The body as JSON of any type, whatever Content-Type says. Uses up `request->body`. Its strings
 * may hold NUL. */
int body_json(struct request *request, json_t **ret, struct error *err);
/* The same, and refuses anything but an object. */
int body_object(struct request *request, json_t **ret, struct error *err);

/* Adds to `request->held_bytes`. ERROR_BUSY if the budget has no room now, and ERROR_TOO_LARGE if
 * it never will. */
int body_hold(struct request *request, int64_t bytes, struct error *err);

/* The rest is the HTTP layer's own. */

/* So much is granted to a request even when the budget is spent, so that large bodies cannot shut
 * out ordinary ones. The bounds on connections and on the queue bound the sum. */
enum { ALWAYS_GRANTED_BYTES = 32 << 10 };

int body_refuse_busy(struct error *err);
/* Refuses a body whose headers say that it is encoded, partial, or wrapped in a form. */
int body_check_headers(const struct request *request, struct error *err);
/* Refuses, by its declared size, a body that body_collect() would refuse later. */
int body_expect(struct request *request, struct error *err);
int body_collect(struct request *request, struct bytes piece, struct error *err);
/* Frees the body, and gives back what the request holds. */
void body_release(struct request *request);
