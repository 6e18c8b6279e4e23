#include "jobs/lanes.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"

static SLIST_HEAD(, party) parties; /* one for each name that has submitted */
static TAILQ_HEAD(, party) turns = TAILQ_HEAD_INITIALIZER(turns); /* those with a job waiting */
static TAILQ_HEAD(, lane) hosted = TAILQ_HEAD_INITIALIZER(hosted);

struct party *party_of(const char *owner)
{
    struct party *party = SLIST_FIRST(&parties);
    while (party && strcmp(party->owner, owner) != 0)
        party = SLIST_NEXT(party, in_all);
    if (!party) {
        party = NEW(struct party);
        (void)snprintf(party->owner, sizeof party->owner, "%s", owner);
        TAILQ_INIT(&party->turns);
        SLIST_INSERT_HEAD(&parties, party, in_all);
    }
    return party;
}

void lanes_clear(void)
{
    for (struct party *party; (party = SLIST_FIRST(&parties)); free(party)) {
        SLIST_REMOVE_HEAD(&parties, in_all);
        for (struct lane *lane = TAILQ_FIRST(&party->turns), *next; lane; lane = next) {
            next = TAILQ_NEXT(lane, in_turns);
            free(lane);
        }
    }
    TAILQ_INIT(&turns);
}

struct lane *lane_open(struct party *party)
{
    struct lane *lane = NEW(struct lane);
    lane->party = party;
    TAILQ_INIT(&lane->waiting);
    party->lane_count++;
    return lane;
}

void lane_close(struct lane *lane)
{
    lane_leave_host(lane);
    lane->party->lane_count--;
    free(lane);
}

void lane_append(struct lane *lane, struct job *job)
{
    struct party *party = lane->party;
    if (TAILQ_EMPTY(&party->turns))
        TAILQ_INSERT_TAIL(&turns, party, in_turns);
    if (TAILQ_EMPTY(&lane->waiting))
        TAILQ_INSERT_TAIL(&party->turns, lane, in_turns);
    TAILQ_INSERT_TAIL(&lane->waiting, job, in_line);
    job->lane = lane;
}

void lane_remove(struct job *job)
{
    struct lane *lane = job->lane;
    struct party *party = lane->party;
    TAILQ_REMOVE(&lane->waiting, job, in_line);
    if (TAILQ_EMPTY(&lane->waiting))
        TAILQ_REMOVE(&party->turns, lane, in_turns);
    if (TAILQ_EMPTY(&party->turns))
        TAILQ_REMOVE(&turns, party, in_turns);
}

static struct lane *first_of_host(const struct job_host *host)
{
    struct lane *lane = TAILQ_FIRST(&hosted);
    while (lane && lane->host != host)
        lane = TAILQ_NEXT(lane, in_hosted);
    return lane;
}

bool lanes_have_host(const struct job_host *host)
{
    return first_of_host(host) != NULL;
}

void lane_join_host(struct lane *lane, struct job_host *host)
{
    lane->behind = lanes_have_host(host);
    lane->host = host;
    TAILQ_INSERT_TAIL(&hosted, lane, in_hosted);
}

void lane_leave_host(struct lane *lane)
{
    if (!lane->host)
        return;
    TAILQ_REMOVE(&hosted, lane, in_hosted);
    struct lane *next = first_of_host(lane->host);
    if (next)
        next->behind = false;
    lane->host = NULL;
}

struct job *lanes_find(bool (*wanted)(struct job *job))
{
    for (struct party *party = TAILQ_FIRST(&turns); party; party = TAILQ_NEXT(party, in_turns))
        for (struct lane *lane = TAILQ_FIRST(&party->turns); lane;
             lane = TAILQ_NEXT(lane, in_turns))
            if (wanted(TAILQ_FIRST(&lane->waiting)))
                return TAILQ_FIRST(&lane->waiting);
    return NULL;
}

void lane_end_turn(struct lane *lane)
{
    struct party *party = lane->party;
    TAILQ_REMOVE(&party->turns, lane, in_turns);
    TAILQ_INSERT_TAIL(&party->turns, lane, in_turns);
    TAILQ_REMOVE(&turns, party, in_turns);
    TAILQ_INSERT_TAIL(&turns, party, in_turns);
}
