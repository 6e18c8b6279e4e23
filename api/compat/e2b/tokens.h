/* Calls to a sandbox carry no API key: the host name or a header names the sandbox, and its own
 * token opens it. */
#pragma once

#include "api/http/routing/hosts.h"
#include "sessions/sessions.h"

#define E2B_TRAFFIC_HEADER "E2B-Traffic-Access-Token"

/* Returns the id of the sandbox that the request names, or NULL. */
const char *e2b_sandbox_id(const struct request *request);

/* Returns the token with which one key opens one sandbox, to free(). It ends with that key. */
char *e2b_token(const struct session *session, int64_t key_serial);
/* Returns the one that opens only its ports and the routes about its contexts. */
char *e2b_traffic_token(const struct session *session, int64_t key_serial);

/* This is a row for a sandbox's route. The session is `request->state`, and the token's key is the
 * caller. */
#define SANDBOX_ROUTE(method, pattern, ...)                                                   \
    {                                                                                         \
        method, "/e2b" pattern, ACCESS_CUSTOM, __VA_ARGS__, .authenticate = e2b_open_sandbox, \
                                                            .locate = e2b_locate_sandbox      \
    }
int e2b_open_sandbox(struct request *request, struct error *err);
/* Does the same, and also takes a signed URL in place of the headers. */
int e2b_open_files(struct request *request, struct error *err);
/* These are the `locate` that goes with each of those two. */
request_locator e2b_locate_sandbox, e2b_locate_files;

/* Every call to a sandbox or one of its ports passes this, once its credential is checked. A paused
 * sandbox is resumed if it asked for that, and is otherwise ERROR_NOT_FOUND, which is a 502. */
int e2b_wake(struct session *session, struct error *err);

/* It is true unless the sandbox is known to be gone, on whichever replica it runs. */
bool e2b_sandbox_is_live(const char *id);
