/* How the wait for a core is measured
 *
 * The kernel counts each thread's time in the run queue, but that count is lost when the thread
 * ends, and it includes waiting behind the program's own threads and its own quota. So the wait is
 * derived instead. Each sample notes whether the job is runnable, and how much CPU time it got
 * since the last one. The wait is the time for which it was runnable, less the time that the same
 * work would have taken on an idle machine. Single samples err both ways, and the errors cancel.
 *
 * A program whose act waits for the server's judgement counts as runnable, since the server's
 * thread is then waiting for a core on its behalf.
 *
 * A program can also lose the CPU by choice: it can yield, lower its priority, or pin its threads
 * to one core. The wait is therefore capped by what the host's other runnable threads could
 * explain, which on an idle machine is nothing. */
#include "sandbox/meter.h"

#include <poll.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "sandbox/cgroup.h"
#include "sandbox/procfs.h"
#include "sandbox/sampling.h"

enum {
    FIRST_SAMPLE_US = 15000,
    INTERVAL_US = 25000,
    MAX_SLEEPER_INTERVAL_US = 200000,
    JOBS_PER_SLOWDOWN = 4,
    MAX_SLOWED_INTERVAL_US = 4000000,
    /* Without a cgroup, samples enforce the memory limit. An idle session gets one this often. */
    MAX_SLOWED_INTERVAL_WITHOUT_CGROUP_US = 1000000,
    /* Reading a thread's state takes about a twentieth of this. */
    INTERVAL_PER_THREAD_US = 200,
    /* Cores are not shared evenly, so a competing thread may take this many times the job's share.
     */
    COMPETITOR_WEIGHT = 2,
    /* A shell exits this soon after the kill of the command that it was waiting for. */
    KILL_TO_EXIT_US = 2000000,
};

static const struct meter *find_job_locked(const struct sandbox_jobs *jobs, int pid)
{
    const struct meter *job = jobs->first;
    while (job && job->pid != pid)
        job = job->next;
    return job;
}

/* Lists the sandbox's processes, and gives each the pid of the running job that it belongs to. */
static struct process_table read_processes(const struct meter *meter)
{
    struct process_table table = process_table_read(sandbox_root_fd(meter->sandbox));
    struct sandbox_jobs *jobs = sandbox_jobs(meter->sandbox);
    LOCK(&jobs->lock);
    for (size_t i = 0; i < table.count; i++) {
        struct process_stat *process = &table.items[i];
        const struct process_stat *parent = process_table_find(&table, process->parent);
        process->job = find_job_locked(jobs, process->session) ? process->session
                       : parent                                ? parent->job
                                                               : 0;
    }
    return table;
}

static bool is_of_other_job(const struct meter *meter, const struct process_stat *process)
{
    return process->job && process->job != meter->pid;
}

bool meter_has_other_jobs(const struct meter *meter)
{
    struct sandbox_jobs *jobs = sandbox_jobs(meter->sandbox);
    LOCK(&jobs->lock);
    return jobs->first->next != NULL;
}

/* A job is followed only from one sample to the next, because an interpreter's total includes its
 * earlier calls. */
static void count_other_jobs_cpu(struct meter *meter, const struct process_table *table)
{
    struct job_cpu jobs[METER_MAX_OTHER_JOBS];
    size_t count = 0;
    for (size_t i = 0; i < table->count; i++) {
        const struct process_stat *process = &table->items[i];
        if (!is_of_other_job(meter, process))
            continue;
        size_t slot = 0;
        while (slot < count && jobs[slot].pid != process->job)
            slot++;
        if (slot == METER_MAX_OTHER_JOBS)
            continue;
        if (slot == count)
            jobs[count++] = (struct job_cpu){process->job};
        jobs[slot].cpu_us += process->cpu_us + process->reaped_cpu_us;
    }
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < meter->other_job_count; j++) {
            const struct job_cpu *before = &meter->other_jobs[j];
            if (before->pid != jobs[i].pid)
                continue;
            jobs[i].cpu_us = MAX(jobs[i].cpu_us, before->cpu_us);
            meter->other_jobs_cpu_us += jobs[i].cpu_us - before->cpu_us;
        }
    }
    memcpy(meter->other_jobs, jobs, count * sizeof *jobs);
    meter->other_job_count = count;
}

/* Returns the CPU time that the job got since the last sample. Init's counts too, since a program
 * waits for init to answer a refused call and to report its end. */
static int64_t take_cpu_time(struct meter *meter, const struct process_table *table)
{
    count_other_jobs_cpu(meter, table);
    int64_t total = sandbox_cpu_us(meter->sandbox, table) - meter->other_jobs_cpu_us;
    int64_t used = MAX(total - meter->cpu_seen_us, 0);
    meter->cpu_seen_us += used;

    const struct process_stat *init = process_table_find(table, INIT_PID);
    if (init && meter->has_sampled)
        used += init->cpu_us - meter->init_cpu_us;
    if (init)
        meter->init_cpu_us = init->cpu_us;
    return used;
}

/* The same for the job's own processes alone, which is known only to the clock's tick. */
static int64_t take_own_cpu_time(struct meter *meter, const struct process_table *table)
{
    int64_t before = meter->own_cpu_us;
    meter->own_cpu_us = 0;
    for (size_t i = 0; i < table->count; i++)
        if (table->items[i].job == meter->pid)
            meter->own_cpu_us += table->items[i].cpu_us + table->items[i].reaped_cpu_us;
    return MAX(meter->own_cpu_us - before, 0);
}

struct thread_counts {
    int all, runnable, runnable_in_other_jobs;
    int own_runnable; /* `runnable` also has those that belong to no job. */
    bool awaits_server;
};

static bool is_busy(struct thread_counts threads)
{
    return threads.runnable || threads.awaits_server;
}

static struct thread_counts count_threads(const struct meter *meter,
                                          const struct process_table *table)
{
    struct thread_counts counts = {0};
    for (size_t i = 0; i < table->count; i++) {
        const struct process_stat *process = &table->items[i];
        counts.all += process->threads;
        if (is_of_other_job(meter, process))
            counts.runnable_in_other_jobs += process->runnable_threads;
        else
            counts.runnable += process->runnable_threads;
        if (process->job == meter->pid)
            counts.own_runnable += process->runnable_threads;
    }
    counts.awaits_server =
        !counts.runnable && (meter->is_judging || await_fd(meter->watch_fd, POLLIN, now_us()) == 0);
    return counts;
}

/* Returns how long `cpu_us` of work takes on an idle machine. Under cpu_percent a program may burst
 * with the quota that it saved while it slept, up to one period's worth. */
static int64_t time_when_alone(struct meter *meter, int64_t cpu_us, int threads, int64_t slept_us)
{
    int64_t duration = cpu_us / MIN(MAX(threads, 1), core_count());
    int64_t percent = sandbox_cpu_percent(meter->sandbox);
    if (!percent)
        return duration;
    duration = MAX(duration, (cpu_us - meter->unused_quota_us) * 100 / percent - slept_us);
    meter->unused_quota_us += (duration + slept_us) * percent / 100 - cpu_us;
    meter->unused_quota_us = MIN(meter->unused_quota_us, CPU_PERIOD_US * percent / 100);
    return duration;
}

static void count_wait(struct meter *meter, int64_t elapsed, int64_t cpu_us,
                       struct thread_counts threads)
{
    int64_t runnable_us = is_busy(threads) ? elapsed : 0;
    int64_t needed = time_when_alone(meter, cpu_us, threads.runnable, elapsed - runnable_us);
    /* The first sample also sees the work of a process that was started ahead. */
    meter->lost_us += runnable_us - (meter->has_sampled ? needed : MIN(needed, elapsed));
    if (is_busy(threads)) {
        /* The host's count includes this thread, and leaves out those that a quota holds back. */
        int host = host_runnable_threads(sandbox_root_fd(meter->sandbox));
        int competitors = MAX(host - 1 - threads.runnable, threads.runnable_in_other_jobs);
        meter->max_lost_us += elapsed - elapsed / (1 + COMPETITOR_WEIGHT * competitors);
    }
    meter->cpu_wait_us = MAX(MIN(meter->lost_us, meter->max_lost_us), 0);
}

/* The kernel kills the largest process, and does not say which that was. */
static void note_large_process(struct meter *meter, const struct process_table *table)
{
    int64_t largest = sandbox_limits(meter->sandbox)->of[LIMIT_MEMORY_MB] * MIB / 4;
    meter->large_process = 0;
    for (size_t i = 0; i < table->count; i++) {
        const struct process_stat *process = &table->items[i];
        if (process->pid == INIT_PID || process->resident_bytes <= largest)
            continue;
        largest = process->resident_bytes;
        meter->large_process = process->job == meter->pid ? process->pid : 0;
    }
}

static int64_t time_to_next_sample(struct meter *meter)
{
    int64_t slowdown = 1 + (int64_t)meter->other_job_count / JOBS_PER_SLOWDOWN;
    meter->is_slowed =
        meter->is_background && slowdown > 1 && !meter->wants_cpu && !meter->was_runnable;
    if (!meter->is_slowed)
        return meter->interval_us;
    return MIN(MAX_SLEEPER_INTERVAL_US * slowdown, sandbox_has_cgroup(meter->sandbox)
                                                       ? MAX_SLOWED_INTERVAL_US
                                                       : MAX_SLOWED_INTERVAL_WITHOUT_CGROUP_US);
}

void meter_sample(struct meter *meter)
{
    int64_t now = now_us(), elapsed = now - meter->sampled_at;
    auto_process_table struct process_table table = read_processes(meter);
    struct thread_counts threads = count_threads(meter, &table);
    if (!is_busy(threads) && meter->was_runnable) {
        /* The listing is not atomic, and misses work that passes from one process to another. */
        process_table_free(&table);
        table = read_processes(meter);
        threads = count_threads(meter, &table);
    }
    int64_t cpu_us = take_cpu_time(meter, &table);
    count_wait(meter, elapsed, cpu_us, threads);
    if (sandbox_memory_kills(meter->sandbox) == meter->kills_seen)
        note_large_process(meter, &table);

    bool is_runnable = threads.awaits_server ||
                       (meter->is_background ? threads.own_runnable : threads.runnable) > 0;
    if (meter->is_background)
        cpu_us = take_own_cpu_time(meter, &table);
    /* A sleeper that is caught once as it wakes for a moment still counts as asleep. */
    meter->wants_cpu =
        2 * cpu_us > elapsed || (is_runnable && (meter->wants_cpu || meter->was_runnable));
    meter->was_runnable = is_runnable;
    meter->has_sampled = true;

    meter->interval_us = is_runnable || cpu_us
                             ? INTERVAL_US
                             : MIN(meter->interval_us * 5 / 4, MAX_SLEEPER_INTERVAL_US);
    meter->sampled_at = now;
    int64_t gap = time_to_next_sample(meter);
    meter->sample_at = now + MAX(gap, (int64_t)threads.all * INTERVAL_PER_THREAD_US);
}

static bool large_process_was_killed(const struct meter *meter)
{
    if (!meter->large_process)
        return false;
    auto_process_table struct process_table table = read_processes(meter);
    const struct process_stat *process = process_table_find(&table, meter->large_process);
    return !process || process->is_killed;
}

static bool holds_most_memory(const struct meter *meter)
{
    auto_process_table struct process_table table = read_processes(meter);
    int root_fd = sandbox_root_fd(meter->sandbox);
    int64_t own = sample_job_memory(root_fd, &table, meter->pid);
    for (size_t i = 0; i < table.count; i++) {
        const struct process_stat *leader = &table.items[i];
        if (is_of_other_job(meter, leader) && leader->pid == leader->job &&
            sample_job_memory(root_fd, &table, leader->job) > own)
            return false;
    }
    return true;
}

bool meter_exceeded_memory(struct meter *meter, const struct measurement *now, bool ended_by_kill)
{
    /* Without a cgroup the service chooses, and it takes the largest job as the kernel would. The
     * limit is checked again because a larger job may have been ended in the meantime. */
    if (now->past_memory_limit)
        return (!meter_has_other_jobs(meter) || holds_most_memory(meter)) &&
               sandbox_measure(meter->sandbox).past_memory_limit;

    /* With a cgroup the kernel has chosen already. Among several jobs, one is ended only on
     * evidence that the victim was its own. */
    if (now->memory_kills > meter->kills_seen) {
        meter->kills_seen = now->memory_kills;
        bool is_alone = !meter_has_other_jobs(meter);
        if ((is_alone && now->memory_kills > sandbox_jobs(meter->sandbox)->kills_of_ended_jobs) ||
            large_process_was_killed(meter))
            return true;
        meter->unexplained_kill_at = now_us();
    }
    return ended_by_kill && meter->unexplained_kill_at &&
           now_us() - meter->unexplained_kill_at < KILL_TO_EXIT_US + meter->cpu_wait_us;
}

void meter_start(struct meter *meter, struct sandbox *sandbox, int pid,
                 const struct measurement *baseline)
{
    int64_t now = now_us();
    *meter = (struct meter){
        .wants_cpu = true,
        .sample_at = now + FIRST_SAMPLE_US,
        .sandbox = sandbox,
        .pid = pid,
        .watch_fd = -1,
        .sampled_at = now,
        .interval_us = INTERVAL_US,
        .cpu_seen_us = baseline->cpu_us,
        .was_runnable = true,
        .kills_seen = baseline->memory_kills,
    };
    struct sandbox_jobs *jobs = sandbox_jobs(sandbox);
    {
        LOCK(&jobs->lock);
        meter->next = jobs->first;
        jobs->first = meter;
    }
    if (meter_has_other_jobs(meter)) {
        auto_process_table struct process_table table = read_processes(meter);
        count_other_jobs_cpu(meter, &table);
    }
}

void meter_stop(struct meter *meter)
{
    struct sandbox_jobs *jobs = sandbox_jobs(meter->sandbox);
    LOCK(&jobs->lock);
    jobs->kills_of_ended_jobs = MAX(jobs->kills_of_ended_jobs, meter->kills_seen);
    struct meter **link = &jobs->first;
    while (*link != meter)
        link = &(*link)->next;
    *link = meter->next;
}

int64_t job_cpu_wait_us(struct sandbox *sandbox, int pid)
{
    struct sandbox_jobs *jobs = sandbox_jobs(sandbox);
    LOCK(&jobs->lock);
    const struct meter *job = find_job_locked(jobs, pid);
    return job ? job->cpu_wait_us : 0;
}
