/* Reads query parameters. */
#pragma once

#include "api/http/server/request.h"
#include "base/codec.h"
#include "store/page.h"

/* Fills `request->query`. */
int query_parse(struct request *request, struct error *err);
/* Refuses a parameter that is not among `known` (may be NULL), naming the nearest that is. */
int query_check_names(json_t *query, const char *const *known, struct error *err);

/* Reads ?limit= and ?cursor=. The cursor is borrowed from the request. */
int query_page(const struct request *request, struct page *ret, struct error *err);
/* Gives the time when a wait of ?wait_ms= ends: now if there is none, and in a minute at the
 * latest. */
int query_deadline(const struct request *request, int64_t *ret, struct error *err);
/* Takes 64 hex digits in either case, and gives them in lower case, as they are stored. */
bool parse_sha256(const char *text, char ret[SHA256_HEX_SIZE]);

/* Answers with the page of `items` that ?limit= and ?cursor= ask for. Takes over that array. */
int respond_with_page_of(struct request *request, json_t *items, struct error *err);
