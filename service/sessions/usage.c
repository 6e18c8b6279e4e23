#include "sessions/usage.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "sandbox/sampling.h"
#include "sessions/lifecycle.h"
#include "sessions/memory.h"

enum { SAMPLE_EVERY_US = 5000000, MAX_SAMPLES = 720 };

static struct usage_sample sample_locked(const struct session *session,
                                         const struct measurement *measurement)
{
    const struct usage_history *history = &session->usage;
    int64_t used_us = history->measured_at ? MAX(measurement->cpu_us - history->cpu_us, 0) : 0;
    return (struct usage_sample){
        .taken_at = wall_us(),
        .cpu_percent = 100.0 * (double)used_us / (double)MAX(now_us() - history->measured_at, 1),
        .memory_bytes = MAX(session->counted_bytes, measurement->memory_bytes),
        .disk_bytes = disk_used_bytes(sandbox_root_fd(session->ready.sandbox)),
    };
}

void session_note_usage(struct session *session, const struct measurement *measurement)
{
    LOCK(&session->lock);
    struct usage_history *history = &session->usage;
    /* Only E2B's protocol has a way to ask. */
    if (!session->template ||
        (history->measured_at && now_us() < history->measured_at + SAMPLE_EVERY_US))
        return;
    struct usage_sample sample = sample_locked(session, measurement);
    if (history->samples.size == MAX_SAMPLES * sizeof sample)
        buffer_drop_front(&history->samples, sizeof sample);
    buffer_add(&history->samples, &sample, sizeof sample);
    history->measured_at = now_us();
    history->cpu_us = measurement->cpu_us;
}

static void add_samples(struct session *session, struct buffer *samples)
{
    struct measurement measurement = session_account(session);
    LOCK(&session->lock);
    struct usage_sample sample = sample_locked(session, &measurement);
    struct bytes earlier = buffer_bytes(&session->usage.samples);
    buffer_add(samples, earlier.data, earlier.size);
    buffer_add(samples, &sample, sizeof sample);
}

void session_read_usage(struct session *session, struct buffer *samples)
{
    LOCK(&sandboxes_lock);
    if (session->ready.sandbox)
        add_samples(session, samples);
}
