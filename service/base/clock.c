#include "base/clock.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { MILLION = 1000000 };

int64_t clock_us(clockid_t clock)
{
    struct timespec time = {0};
    (void)clock_gettime(clock, &time);
    return (int64_t)time.tv_sec * MILLION + time.tv_nsec / 1000;
}

static struct timespec as_timespec(int64_t us)
{
    return (struct timespec){us / MILLION, us % MILLION * 1000};
}

int64_t now_us(void)
{
    return clock_us(CLOCK_MONOTONIC);
}

int64_t wall_us(void)
{
    return clock_us(CLOCK_REALTIME);
}

int ms_until(int64_t deadline)
{
    if (deadline == NEVER)
        return -1;
    int64_t left = (deadline - now_us() + 999) / 1000;
    return left < 0 ? 0 : left > INT_MAX ? INT_MAX : (int)left;
}

void sleep_us(int64_t duration)
{
    struct timespec left = as_timespec(duration);
    while (nanosleep(&left, &left) < 0 && errno == EINTR) {
    }
}

void format_timestamp(int64_t wall, char out[TIMESTAMP_SIZE])
{
    time_t seconds = wall / MILLION;
    struct tm parts;
    size_t used = strftime(out, TIMESTAMP_SIZE, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
    (void)snprintf(out + used, TIMESTAMP_SIZE - used, ".%06dZ", (int)(wall % MILLION));
}

static const char *parse_fraction(const char *text, int64_t *us)
{
    if (text[0] != '.' || !isdigit((unsigned char)text[1]))
        return text;
    int64_t weight = MILLION;
    for (text++; isdigit((unsigned char)*text); text++) {
        weight /= 10;
        *us += (*text - '0') * weight;
    }
    return text;
}

bool parse_timestamp(const char *text, int64_t *ret_wall)
{
    struct tm parts = {0};
    int64_t fraction = 0;
    text = strptime(text, "%Y-%m-%d", &parts);
    if (!text || !*text || !strchr("Tt ", *text))
        return false;
    text = strptime(text + 1, "%H:%M:%S", &parts);
    if (!text)
        return false;
    text = parse_fraction(text, &fraction);
    text = *text == 'z' ? text + 1 : strptime(text, "%z", &parts);
    if (!text || *text)
        return false;
    long offset = parts.tm_gmtoff; /* This is saved because timegm() overwrites it. */
    *ret_wall = ((int64_t)timegm(&parts) - offset) * MILLION + fraction;
    return true;
}

bool wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline)
{
    if (deadline == NEVER)
        return pthread_cond_wait(condition, mutex) == 0;
    struct timespec until = as_timespec(deadline);
    return pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &until) == 0;
}
