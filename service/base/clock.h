/* Clocks and deadlines. Times are in microseconds unless their name says otherwise. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define NEVER INT64_MAX

enum { TIMESTAMP_SIZE = 40 };

/* Reads the monotonic clock, which is the one for durations and deadlines. */
int64_t now_us(void);
/* Reads the time since 1970, which is the one for records. */
int64_t wall_us(void);
/* Reads any clock. It returns 0 for the CPU clock of a process that is gone. */
int64_t clock_us(clockid_t clock);

static inline int64_t deadline_in_ms(int64_t ms)
{
    return now_us() + ms * 1000;
}

/* Returns the time left as poll() takes it: rounded up, 0 once it has passed, and -1 for NEVER. */
int ms_until(int64_t deadline);
void sleep_us(int64_t duration);

/* Writes RFC 3339 in UTC, with microseconds. */
void format_timestamp(int64_t wall, char out[TIMESTAMP_SIZE]);
/* Reads RFC 3339, with any offset and fraction. */
bool parse_timestamp(const char *text, int64_t *ret_wall);

/* Waits once on a condition variable. Returns false if the deadline has passed. */
bool wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline);
