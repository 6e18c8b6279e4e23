#include "analysis/flights.h"

#include <stdbool.h>
#include <string.h>
#include <sys/queue.h>

#include "base/alloc.h"
#include "base/cleanup.h"

struct flight {
    char *key;
    int members;
    bool has_landed;
    pthread_cond_t landed;
    json_t *result;
    LIST_ENTRY(flight) link;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, flight) under_way;

static void leave(struct flight *flight)
{
    if (--flight->members)
        return;
    (void)pthread_cond_destroy(&flight->landed);
    json_decref(flight->result);
    free(flight->key);
    free(flight);
}

static json_t *follow(struct flight *flight)
{
    flight->members++;
    while (!flight->has_landed)
        (void)pthread_cond_wait(&flight->landed, &mutex);
    json_t *copy = json_deep_copy(flight->result);
    leave(flight);
    return copy;
}

struct flight *flight_join(const char *key, json_t **ret_shared)
{
    LOCK(&mutex);
    struct flight *flight = LIST_FIRST(&under_way);
    while (flight && strcmp(flight->key, key) != 0)
        flight = LIST_NEXT(flight, link);
    if (flight) {
        *ret_shared = follow(flight);
        return NULL;
    }
    flight = NEW(struct flight);
    *flight = (struct flight){.key = xstrdup(key), .members = 1};
    (void)pthread_cond_init(&flight->landed, NULL);
    LIST_INSERT_HEAD(&under_way, flight, link);
    return flight;
}

void flight_land(struct flight *flight, const json_t *result)
{
    LOCK(&mutex);
    LIST_REMOVE(flight, link);
    if (flight->members > 1)
        flight->result = json_deep_copy(result);
    flight->has_landed = true;
    (void)pthread_cond_broadcast(&flight->landed);
    leave(flight);
}
