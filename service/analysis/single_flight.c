#include "analysis/single_flight.h"

#include <stdbool.h>
#include <string.h>
#include <sys/queue.h>

#include "base/alloc.h"
#include "base/cleanup.h"

struct single_flight {
    char *key;
    int members; /* It counts the caller that does the work, and those that wait. */
    bool is_finished;
    pthread_cond_t finished;
    json_t *result;
    LIST_ENTRY(single_flight) link;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, single_flight) in_progress;

static void leave(struct single_flight *flight)
{
    if (--flight->members)
        return;
    (void)pthread_cond_destroy(&flight->finished);
    json_decref(flight->result);
    free(flight->key);
    free(flight);
}

static json_t *wait_for_result(struct single_flight *flight)
{
    flight->members++;
    while (!flight->is_finished)
        (void)pthread_cond_wait(&flight->finished, &mutex);
    json_t *copy = json_deep_copy(flight->result);
    leave(flight);
    return copy;
}

struct single_flight *single_flight_join(const char *key, json_t **ret_shared)
{
    LOCK(&mutex);
    struct single_flight *flight = LIST_FIRST(&in_progress);
    while (flight && strcmp(flight->key, key) != 0)
        flight = LIST_NEXT(flight, link);
    if (flight) {
        *ret_shared = wait_for_result(flight);
        return NULL;
    }
    flight = NEW(struct single_flight);
    *flight = (struct single_flight){.key = xstrdup(key), .members = 1};
    (void)pthread_cond_init(&flight->finished, NULL);
    LIST_INSERT_HEAD(&in_progress, flight, link);
    return flight;
}

void single_flight_finish(struct single_flight *flight, const json_t *result)
{
    LOCK(&mutex);
    LIST_REMOVE(flight, link);
    if (flight->members > 1)
        flight->result = json_deep_copy(result);
    flight->is_finished = true;
    (void)pthread_cond_broadcast(&flight->finished);
    leave(flight);
}
