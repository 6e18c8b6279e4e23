/* The recent history of what a session's sandbox uses. The reaper measures every sandbox anyway, so
 * keeping some of its figures wakes nothing. The history ends with the sandbox, at a pause. */
#pragma once

#include "sandbox/sandbox.h"
#include "sessions/sessions.h"

struct usage_sample {
    int64_t taken_at;   /* wall_us() */
    double cpu_percent; /* of one core, since the sample before */
    int64_t memory_bytes, disk_bytes;
};

struct usage_history {
    struct buffer samples;
    int64_t measured_at, cpu_us; /* The first is a now_us() time. */
};

/* Keeps the measurement, if a sample is due. The caller must keep the sandbox from being replaced.
 */
void session_note_usage(struct session *session, const struct measurement *measurement);
/* Appends the samples of the last hour, oldest first, and one for this moment. It resumes nothing.
 */
void session_read_usage(struct session *session, struct buffer *samples);
