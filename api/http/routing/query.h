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
/* Reads the RFC 3339 time in that parameter. If there is none, `*time` stays as it is. */
int query_time(const struct request *request, const char *name, int64_t *time, struct error *err);
/* Gives the caller to make a list for. With ?owner=, it sees only what that owner has and the
 * request's own caller may see. */
int query_viewer(const struct request *request, struct caller *ret, struct error *err);
/* Reads from `least` to `most` hex digits in that parameter into `ret`, in lower case. `ret` has
 * room for `most` and a NUL, and is empty if there is no such parameter. */
int query_hex(const struct request *request, const char *name, size_t least, size_t most, char *ret,
              struct error *err);
/* Takes 64 hex digits in either case, and gives them in lower case, as they are stored. */
bool parse_sha256(const char *text, char ret[SHA256_HEX_SIZE]);

/* Answers with the page of `items` that ?limit= and ?cursor= ask for. Takes over that array. */
int respond_with_page_of(struct request *request, json_t *items, struct error *err);
