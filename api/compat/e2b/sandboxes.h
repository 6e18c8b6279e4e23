/* A sandbox is a session that has a template and a lifetime. E2B calls it paused only while the
 * session is suspended: one that the service has paused for reasons of its own is still running. */
#pragma once

#include "api/http/server/request.h"
#include "sessions/sessions.h"

/* Finds the caller's sandbox that the path names, running or paused. */
int e2b_find_sandbox(struct request *request, struct session **ret, struct error *err);
/* Also reads the body, which may be absent and is then NULL. */
int e2b_find_with_body(struct request *request, struct session **ret, json_t **ret_body,
                       struct error *err);
/* To the calls that need it running, a paused sandbox is not found. */
int e2b_check_running(struct session *session, struct error *err);

/* Both return NULL if the session is not a live sandbox. The second adds the caller's tokens. */
json_t *e2b_describe_sandbox(struct session *session);
json_t *e2b_describe_with_tokens(const struct request *request, struct session *session);
int e2b_respond_sandbox(struct request *request, unsigned status, struct session *session,
                        struct error *err);

/* Returns the options of a sandbox, without a lifetime. */
struct session_options e2b_session_options(const char *template);
