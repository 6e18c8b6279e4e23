/* Takes jobs from the queue that replicas share. Nothing here runs with SQLite. */
#pragma once

#include "jobs/job.h"
#include "store/queue.h"

/* It is given the result of each survey, and may change it. */
typedef void claims_offer_handler(struct queue_offer *offers, size_t count);

int claims_start(claims_offer_handler *handler, struct error *err);
/* The thread pool must have no claim in progress. */
void claims_stop(void);

/* Has the queue surveyed for what this replica could claim. Neither blocks. The second waits a
 * moment first, so that replicas do not all ask at once. */
void claims_survey_now(void);
void claims_survey_soon(void);

/* Claims a job that fits the ticket, and adds it to the registry. Returns NULL if it got none. */
struct job *claims_redeem(const struct job *ticket);
