/* Measures one job in a sandbox that may hold others: whether it wants a core, how long other jobs
 * have kept it from one, and whether a memory kill is its own.
 *
 * A job is the process that the server started, with that process's session and descendants.
 * Processes that belong to no running job, such as a server that an earlier call left behind, may
 * be working for any job, so their CPU time counts for each. */
#pragma once

#include "sandbox/sandbox.h"

enum { METER_MAX_OTHER_JOBS = 64 };

struct meter {
    /* These four are the results. meter_sample() updates them. */
    bool wants_cpu;
    _Atomic int64_t cpu_wait_us; /* This is an estimate, which a later sample may lower. */
    int64_t other_jobs_cpu_us;   /* The sandbox's other jobs have used this much since the start. */
    int64_t sample_at;           /* The next sample is due then. */

    /* The caller sets this for a job of which many may sleep side by side. It wants a core only for
     * its own processes, or one that belongs to no job would have them all hold a worker. */
    bool is_background;
    /* Each sample reads every process of the sandbox, so those sleepers would cost the square of
     * their number. They are sampled less often. */
    bool is_slowed;

    /* The job waits for the server while the first is set, or while the second can be read. */
    bool is_judging;
    int watch_fd;

    struct sandbox *sandbox;
    struct meter *next; /* This links the jobs of one sandbox. */
    int pid;

    int64_t sampled_at, interval_us;
    int64_t cpu_seen_us, own_cpu_us, init_cpu_us, unused_quota_us;
    int64_t lost_us, max_lost_us;
    bool has_sampled, was_runnable;
    struct job_cpu {
        int pid;
        int64_t cpu_us;
    } other_jobs[METER_MAX_OTHER_JOBS];
    size_t other_job_count;

    int64_t kills_seen, unexplained_kill_at;
    int large_process; /* The job had the sandbox's largest process at the last sample; or 0. */
};

/* `baseline` was measured before the job started. This reads nothing unless the sandbox has other
 * jobs, so a short run pays nothing for it. */
void meter_start(struct meter *meter, struct sandbox *sandbox, int pid,
                 const struct measurement *baseline);
void meter_sample(struct meter *meter);
bool meter_has_other_jobs(const struct meter *meter);
/* Says whether this job is the one to end for what `now` shows of the sandbox's memory.
 * `ended_by_kill` means that it has ended, and that its exit status tells of a SIGKILL. */
bool meter_exceeded_memory(struct meter *meter, const struct measurement *now, bool ended_by_kill);
void meter_stop(struct meter *meter);

/* Returns the wait so far of the job that `pid` leads, or 0 if it is not running. Any thread may
 * ask. */
int64_t job_cpu_wait_us(struct sandbox *sandbox, int pid);
