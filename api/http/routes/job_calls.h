/* What the routes that make jobs, and those that read them, have in common. */
#pragma once

#include "api/http/server/request.h"
#include "jobs/result.h"

/* Reads and validates a body in either form of program_body.h. */
int read_job_request(struct request *request, enum request_use use, const struct limits *defaults,
                     struct job_request **ret, struct error *err);

/* Gives the verdict on a request that was parsed as REQUEST_ANALYZE. */
int analyze_request(struct request *request, const struct job_request *asked, json_t **ret,
                    struct error *err);

/* Gives the Idempotency-Key header, or NULL. */
int read_idempotency_key(const struct request *request, const char **ret, struct error *err);

/* Lets jobs_execute() and the like notice that the client has gone. */
struct hangup hangup_of(struct request *request);

/* Does job_view(), once there is room for it and for its text. See answer_room.h. */
int view_job(struct request *request, struct job *job, json_t **ret, struct error *err);
/* For a request that can simply be repeated, this fails with ERROR_BUSY instead of waiting. */
int view_job_if_room(struct request *request, struct job *job, json_t **ret, struct error *err);
/* Does job_result(), once there is room for an answer that holds the output. */
int read_result(struct request *request, struct job *job, struct job_result *ret,
                struct error *err);

/* Answers with a job's view, and takes it over. */
int respond_view(struct request *request, unsigned status, json_t *view);
/* Answers 202 with the job's Location, or after a wait, 200 with its end or its tool calls. */
int respond_job(struct request *request, struct job *job, bool accepted, struct error *err);

enum job_wait_result { JOB_ENDED, JOB_GOES_ON, JOB_WAIT_ABANDONED };

/* Waits for the job's end until `deadline`. The wait is abandoned when the client hangs up, when
 * the job calls tools, or when the service has drained and the job waits for the next start. */
enum job_wait_result await_job(struct request *request, struct job *job, int64_t deadline);

/* A proxy or a client may take a stream for dead if it stays silent for longer than this. */
enum { HEARTBEAT_MS = 10000 };
