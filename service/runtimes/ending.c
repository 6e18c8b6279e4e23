#include "runtimes/ending.h"

#include <inttypes.h>
#include <signal.h>

enum { SIGNAL_EXIT_BASE = 128, MEMORY_HIGH_PERCENT = 80 };

static void describe_own_end(const struct ending *ending, struct outcome *outcome)
{
    if (!outcome->exit_code) {
        outcome->status = STATUS_SUCCEEDED;
    } else if (ending->exception && (!ending->signal || ending->signal == SIGINT)) {
        outcome->status = STATUS_FAILED;
        outcome->error = json_incref(ending->exception);
    } else if (ending->signal) {
        json_auto_t *name = json_of_signal(ending->signal);
        const char *meaning = sigdescr_np(ending->signal);
        outcome_fail(outcome, STATUS_FAILED, "The program was ended by %s (%s).",
                     json_string_value(name), meaning ? meaning : "Real-time signal");
    } else {
        outcome_fail(outcome, STATUS_FAILED, "The program exited with code %d.", ending->exit_code);
    }
}

static void describe_timeout(const char *what, enum limit limit, const struct limits *limits,
                             struct outcome *outcome)
{
    if (!outcome->exit_code)
        outcome->exit_code = SIGNAL_EXIT_BASE + SIGTERM;
    outcome_fail(outcome, STATUS_TIMEOUT,
                 "The program was stopped after %" PRId64 " ms%s. Raise limits.%s to give it more.",
                 limits->of[limit], what, limit_names[limit]);
}

static void warn_of_memory(int64_t memory_mb, struct outcome *outcome)
{
    int64_t peak = outcome->usage.peak_memory_bytes;
    if (peak * 100 > memory_mb * MIB * MEMORY_HIGH_PERCENT)
        outcome_warn(outcome, "memory_high",
                     "Memory peaked at %" PRId64 " MB of the %" PRId64
                     " MB that limits.memory_mb allows.",
                     peak / MIB, memory_mb);
}

void ending_describe(const struct ending *ending, const struct limits *limits,
                     struct outcome *outcome)
{
    outcome->signal = ending->signal;
    outcome->exit_code = ending->signal ? SIGNAL_EXIT_BASE + ending->signal : ending->exit_code;
    switch (ending->reason) {
    case STOP_NONE:
        describe_own_end(ending, outcome);
        break;
    case STOP_WALL_TIME:
        describe_timeout("", LIMIT_TIMEOUT_MS, limits, outcome);
        break;
    case STOP_CPU_TIME:
        describe_timeout(" of CPU time", LIMIT_CPU_MS, limits, outcome);
        break;
    case STOP_MEMORY:
        outcome->signal = SIGKILL;
        outcome->exit_code = SIGNAL_EXIT_BASE + SIGKILL;
        outcome_fail(outcome, STATUS_MEMORY_LIMIT,
                     "The program was killed for using more than %" PRId64
                     " MB, files that it wrote included. Raise limits.memory_mb to give it more.",
                     limits->of[LIMIT_MEMORY_MB]);
        return;
    case STOP_CANCELLED:
        outcome->signal = 0;
        outcome->exit_code = NO_EXIT_CODE;
        outcome_fail(outcome, STATUS_CANCELLED, "The job was cancelled.");
        break;
    }
    warn_of_memory(limits->of[LIMIT_MEMORY_MB], outcome);
}
