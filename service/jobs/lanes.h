/* Whose turn it is. All of this is called under the scheduler's lock.
 *
 * A lane is one submission, a job or a batch, and its jobs start in order. Keys take turns, and
 * within a key's turns, so do its lanes. */
#pragma once

#include "jobs/job.h"

/* A key's share of the work. */
struct party {
    char owner[OWNER_SIZE];
    int64_t lane_count, working;
    TAILQ_HEAD(, lane) turns; /* its lanes in which a job waits */
    TAILQ_ENTRY(party) in_turns;
    SLIST_ENTRY(party) in_all;
};

struct lane {
    struct party *party;
    struct job_list waiting;
    size_t unfinished;
    size_t working, ran; /* how many of its jobs are at those stages */
    bool stop_on_failure;
    bool parks;            /* its waiting jobs can be left for the next server */
    struct job_host *host; /* or NULL; also once the host is done with it */
    bool behind;           /* an earlier lane has the same host */
    TAILQ_ENTRY(lane) in_turns, in_hosted;
};

struct party *party_of(const char *owner);
/* Frees every party, and the lanes that still wait. */
void lanes_clear(void);

struct lane *lane_open(struct party *party);
void lane_close(struct lane *lane);
void lane_append(struct lane *lane, struct job *job);
void lane_remove(struct job *job);

bool lanes_have_host(const struct job_host *host);
void lane_join_host(struct lane *lane, struct job_host *host);
/* Lets the host's next lane go. */
void lane_leave_host(struct lane *lane);

/* The first job that `wanted` accepts, of those at the front of their lanes, taken in turn. */
struct job *lanes_find(bool (*wanted)(struct job *job));
/* Sends a lane and its party to the back. */
void lane_end_turn(struct lane *lane);
