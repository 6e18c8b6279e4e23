/* Time, in microseconds throughout. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define NEVER INT64_MAX

enum { TIMESTAMP_SIZE = 40 };

/* Monotonic: for durations and deadlines. */
int64_t now_us(void);
/* Since 1970: for records. */
int64_t wall_us(void);

static inline int64_t deadline_in_ms(int64_t ms)
{
    return now_us() + ms * 1000;
}

/* The time left, rounded up, as poll() takes it: 0 once passed, -1 for NEVER. */
int ms_until(int64_t deadline);
void sleep_us(int64_t duration);

/* RFC 3339 in UTC, with microseconds. */
void format_timestamp(int64_t wall, char out[TIMESTAMP_SIZE]);
/* RFC 3339, with any offset and fraction. */
bool parse_timestamp(const char *text, int64_t *ret_wall);

/* Waits once on any condition variable. False when the deadline has passed. */
bool wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline);
