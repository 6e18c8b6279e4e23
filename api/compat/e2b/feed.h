/* Follows a job of a sandbox, for an answer that streams its output. */
#pragma once

#include "api/compat/e2b/remarks.h"
#include "api/http/server/request.h"
#include "sessions/sessions.h"

struct feed {
    struct request *request;
    struct session *session;
    struct job *job;
    char position[sizeof((struct job_event *)0)->id];
    size_t sent[STREAM_COUNT]; /* The feed's reader counts these bytes. */
    int64_t heartbeat_at;
    struct job_result result; /* It is filled with FEED_END. */
};

/* Takes over `job`, and the session of a sandbox's request. */
struct feed feed_open(struct request *request, struct job *job);
void feed_close(struct feed *feed);

enum feed_kind { FEED_NOTHING, FEED_OUTPUT, FEED_HEARTBEAT, FEED_END, FEED_SANDBOX_GONE };

/* Waits briefly, so that a stream can notice that its client has gone. Returns an enum feed_kind.
 * With FEED_OUTPUT, the output is in `ret`. */
int feed_next(struct feed *feed, struct job_event *ret, struct error *err);

/* Returns the ended job's output past `feed->sent`. The end of truncated output is not streamed.
 */
struct bytes feed_unsent(const struct feed *feed, enum stream stream);
