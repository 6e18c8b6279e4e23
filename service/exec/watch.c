#include "exec/watch.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/secret_variables.h"
#include "base/text.h"
#include "exec/denials.h"
#include "exec/outcome.h"
#include "exec/streams.h"
#include "network/refusals.h"
#include "sandbox/meter.h"

enum {
    CHUNK_BYTES = 32768,
    LIVE_TAIL_BYTES = 32768,
    /* Resting after a short read gathers many printed lines into one wake-up. */
    OUTPUT_REST_US = 1000,
    FULL_SINK_REST_US = 5000,
    TERMINAL_HOLDS_BYTES = 128 << 10, /* This is more than the kernel buffers for one. */
    MEASURE_EVERY_US = 200000,
    SAMPLE_EVERY_US = 10000, /* Without a cgroup, measuring is what enforces the memory limit. */
    MIN_SAMPLE_GAP_US = 5000,
    KILL_PATIENCE_US = 2000000,
    START_PATIENCE_US = 10000000, /* A cold interpreter may have to compile all of IPython. */
    /* Past this the sandbox is no longer listened to, so that a flood costs the server nothing. */
    MAX_DENIALS_READ = 20000,
};

enum source {
    SOURCE_STDOUT,
    SOURCE_STDERR,
    SOURCE_END,
    SOURCE_DENIALS,
    SOURCE_REFUSALS,
    SOURCE_CHANNEL,
    SOURCE_CANCEL,
    SOURCE_COUNT,
};

enum stage { STAGE_RUNNING, STAGE_ASKED, STAGE_KILLED, STAGE_OVER };

const struct stop_policy stop_for_good = {SIGTERM, true, 200};

struct watcher {
    const struct watch_spec *spec;
    struct run_observer observer;
    struct outcome *outcome;
    int sources[SOURCE_COUNT]; /* One that is not listened to is -1. */
    struct capture captures[STREAM_COUNT];
    size_t size_at_last_tail[STREAM_COUNT];
    struct comparison comparison;
    struct channel *channel;
    int denials_read, refusals_read;
    int64_t forks_counted;

    enum stage stage;
    struct exit_status exit_status;
    struct meter meter;
    bool is_reported_asleep;
    int64_t held_back_at;  /* While it is stopped for want of a worker: when that was last noted. */
    int64_t stage_ends_at; /* This is a time on charged_clock(). */
    int64_t started_at, measure_at, observe_at, rest_until;
    int64_t max_cpu_us; /* It is 0 until the first tool call: see bound_cpu_time(). */
    bool was_lost;
    struct error loss;
};

/* Every deadline is kept on this clock, which stands still while other jobs keep this one from a
 * core. So load can neither cause a timeout nor use up the time that a program has to stop. */
static int64_t charged_clock(const struct watcher *watcher)
{
    return now_us() - watcher->meter.cpu_wait_us;
}

static void report_cpu_demand(struct watcher *watcher, bool wants_cpu)
{
    if (watcher->is_reported_asleep == wants_cpu && watcher->observer.cpu_demand)
        watcher->observer.cpu_demand(watcher->observer.context, wants_cpu);
    watcher->is_reported_asleep = !wants_cpu;
}

/* The wait is not charged, like a wait in the queue. A program that is being ended may run, since
 * it could not act on the signal otherwise. */
static void share_workers(struct watcher *watcher)
{
    const struct run_observer *observer = &watcher->observer;
    bool was_held_back = watcher->held_back_at;
    bool wants_cpu = watcher->meter.wants_cpu || was_held_back;
    bool is_held_back = wants_cpu && observer->may_compute && watcher->stage == STAGE_RUNNING &&
                        !observer->may_compute(observer->context);
    report_cpu_demand(watcher, wants_cpu);
    if (is_held_back != was_held_back)
        process_signal(watcher->spec->process, is_held_back ? SIGSTOP : SIGCONT, true);
    if (was_held_back) {
        watcher->stage_ends_at += now_us() - watcher->held_back_at;
        watcher->meter.wants_cpu = true;
    }
    watcher->held_back_at = is_held_back ? now_us() : 0;
}

static void stream_out(const struct watcher *watcher, enum stream stream, struct bytes text)
{
    if (text.size && watcher->observer.output)
        watcher->observer.output(watcher->observer.context, stream, text);
}

static bool is_graded(const struct watcher *watcher)
{
    return watcher->spec->expectation && watcher->spec->expectation->output.data;
}

static void take_output(struct watcher *watcher, enum stream stream, struct bytes output)
{
    if (stream == STREAM_STDOUT && is_graded(watcher))
        comparison_add(&watcher->comparison, output);
    struct buffer *raw = &watcher->outcome->extras[stream];
    if (watcher->spec->raw_output)
        buffer_add(raw, output.data, MIN(output.size, watcher->captures[stream].limit - raw->size));
    stream_out(watcher, stream, capture_add(&watcher->captures[stream], output));
}

static ssize_t read_output(struct watcher *watcher, enum stream stream)
{
    char chunk[CHUNK_BYTES];
    ssize_t got = read(watcher->sources[stream], chunk, sizeof chunk);
    const struct output_sink *sink = watcher->spec->sink;
    if (got > 0 && sink)
        sink->add(sink->context, stream, (struct bytes){chunk, (size_t)got});
    if (got > 0)
        take_output(watcher, stream, (struct bytes){chunk, (size_t)got});
    else if (!got || errno != EAGAIN)
        watcher->sources[stream] = -1;
    return got;
}

/* Returns a string to free(). */
static char *without_secrets(const struct watcher *watcher, const char *text)
{
    static const struct strings none;
    const struct watch_spec *spec = watcher->spec;
    auto_free char *masked = mask_secrets(text, spec->env ? spec->env : &none);
    return mask_secrets(masked, spec->session_env ? spec->session_env : &none);
}

/* Where some network is allowed, the hint depends on what this run has asked for. */
static void explain_refusal(const struct watcher *watcher, struct refusal refusal,
                            struct counted_denial *entry)
{
    auto_free char *hint = uplink_explain(watcher->spec->uplink, &refusal);
    auto_free char *masked = without_secrets(watcher, hint);
    struct buffer repaired = {0};
    utf8_repair(&repaired, bytes_of(masked));
    free(entry->hint);
    entry->hint = buffer_take(&repaired);
}

/* `refusal` is NULL for a denial that comes from inside the sandbox. */
static void count_denial(struct watcher *watcher, struct denial *denial,
                         const struct refusal *refusal, int64_t count)
{
    auto_free char *masked = without_secrets(watcher, denial->target);
    (void)snprintf(denial->target, sizeof denial->target, "%s", masked);
    struct counted_denial *entry =
        denials_add(&watcher->outcome->denials, denial, count, watcher->spec->limits);
    if (entry && denial->kind == DENIAL_NETWORK && watcher->spec->uplink)
        explain_refusal(watcher, refusal ? *refusal : refusal_of_target(denial->target), entry);
    if (entry && watcher->observer.denial)
        watcher->observer.denial(watcher->observer.context, entry);
}

static void read_refusals(struct watcher *watcher)
{
    struct refusal refusal;
    for (; watcher->refusals_read < MAX_DENIALS_READ &&
           uplink_next_refusal(watcher->spec->uplink, &refusal);
         watcher->refusals_read++) {
        struct denial denial = {DENIAL_NETWORK};
        refusal_target(&refusal, denial.target, sizeof denial.target);
        count_denial(watcher, &denial, &refusal, 1);
    }
}

static void read_denials(struct watcher *watcher)
{
    struct sandbox *sandbox = watcher->spec->sandbox;
    while (watcher->sources[SOURCE_DENIALS] >= 0) {
        struct denial denial;
        int r = sandbox_next_denial(sandbox, &denial);
        if (r == -EAGAIN)
            return;
        if (r < 0 || ++watcher->denials_read == MAX_DENIALS_READ)
            watcher->sources[SOURCE_DENIALS] = -1;
        else if (denial.kind != DENIAL_PROCESSES || !sandbox_has_cgroup(sandbox))
            count_denial(watcher, &denial, NULL, 1);
    }
}

static void kill_now(struct watcher *watcher)
{
    process_signal(watcher->spec->process, SIGKILL, true);
    watcher->stage = STAGE_KILLED;
    watcher->stage_ends_at = charged_clock(watcher) + KILL_PATIENCE_US;
}

/* If it is stopped for several reasons, the first is the one that is reported. */
static void stop(struct watcher *watcher, enum stop_reason reason)
{
    const struct stop_policy *policy = &watcher->spec->stop;
    if (watcher->exit_status.reason == STOP_NONE)
        watcher->exit_status.reason = reason;
    if (reason == STOP_MEMORY && watcher->stage < STAGE_KILLED) {
        kill_now(watcher);
    } else if (watcher->stage == STAGE_RUNNING) {
        process_signal(watcher->spec->process, policy->signal, policy->to_group);
        watcher->stage = STAGE_ASKED;
        watcher->stage_ends_at = charged_clock(watcher) + policy->grace_ms * 1000;
    }
    if (watcher->spec->tools)
        tool_server_stop(watcher->spec->tools); /* A signal would not reach every waiting thread. */
}

static void end_stage(struct watcher *watcher)
{
    if (watcher->stage == STAGE_RUNNING) {
        stop(watcher, STOP_WALL_TIME);
    } else if (watcher->stage == STAGE_ASKED) {
        kill_now(watcher);
    } else {
        /* Init has not reported the kill, so the whole sandbox is killed, which needs no help
         * from it. */
        sandbox_kill(watcher->spec->sandbox);
        watcher->exit_status.signal = SIGKILL;
        watcher->stage = STAGE_OVER;
    }
}

static void schedule_measuring(struct watcher *watcher)
{
    int64_t wait = sandbox_has_cgroup(watcher->spec->sandbox) ? MEASURE_EVERY_US : SAMPLE_EVERY_US;
    if (watcher->meter.is_slowed)
        wait = MAX(wait, watcher->meter.sample_at - now_us());
    int64_t cpu_ms = watcher->spec->limits->of[LIMIT_CPU_MS];
    if (cpu_ms && watcher->stage == STAGE_RUNNING) {
        /* The limit cannot be passed sooner than all cores together could use up what is
         * left. */
        int64_t soonest = (cpu_ms * 1000 - watcher->outcome->usage.cpu_us) / core_count();
        wait = MIN(wait, MAX(soonest, 1000));
    }
    watcher->measure_at = now_us() + wait;
}

static void measure(struct watcher *watcher)
{
    const struct measurement *before = &watcher->spec->baseline;
    struct meter *meter = &watcher->meter;
    struct measurement now = sandbox_measure(watcher->spec->sandbox);
    /* Their CPU time must be known up to now, to be left out. */
    bool is_fresh = meter->is_slowed && now_us() < meter->sampled_at + MIN_SAMPLE_GAP_US;
    if (meter_has_other_jobs(meter) && !is_fresh)
        meter_sample(meter);
    struct usage *usage = &watcher->outcome->usage;
    usage->cpu_us = MAX(usage->cpu_us, now.cpu_us - before->cpu_us - meter->other_jobs_cpu_us);
    usage->cpu_wait_us = meter->cpu_wait_us;
    usage->memory_bytes = now.memory_bytes;
    /* The kernel's peak is the whole sandbox's, so it is an earlier call's unless it has
     * risen. */
    bool has_risen = now.peak_memory_bytes > before->peak_memory_bytes;
    usage->peak_memory_bytes =
        MAX(usage->peak_memory_bytes, has_risen ? now.peak_memory_bytes : now.memory_bytes);

    int64_t new_forks = now.refused_forks - before->refused_forks - watcher->forks_counted;
    if (new_forks > 0)
        count_denial(watcher, &(struct denial){DENIAL_PROCESSES}, NULL, new_forks);
    watcher->forks_counted += MAX(new_forks, 0);

    int64_t cpu_ms = watcher->spec->limits->of[LIMIT_CPU_MS];
    bool ended_by_kill =
        watcher->exit_status.signal == SIGKILL || watcher->exit_status.exit_code == 128 + SIGKILL;
    if (meter_exceeded_memory(meter, &now,
                              ended_by_kill && watcher->exit_status.reason == STOP_NONE))
        stop(watcher, STOP_MEMORY);
    else if (cpu_ms && usage->cpu_us > cpu_ms * 1000)
        stop(watcher, STOP_CPU_TIME);
    else if (watcher->max_cpu_us && usage->cpu_us > watcher->max_cpu_us)
        stop(watcher, STOP_WALL_TIME);
}

static void report_tail(struct watcher *watcher, enum stream stream)
{
    const struct capture *capture = &watcher->captures[stream];
    if (!watcher->observer.tail || !capture->start_is_full ||
        capture_size(capture) == watcher->size_at_last_tail[stream])
        return;
    watcher->size_at_last_tail[stream] = capture_size(capture);
    auto_buffer struct buffer text = {0};
    size_t omitted = capture_tail(capture, LIVE_TAIL_BYTES, &text);
    watcher->observer.tail(watcher->observer.context, stream, buffer_bytes(&text), omitted);
}

static void measure_while_running(struct watcher *watcher)
{
    measure(watcher);
    schedule_measuring(watcher);
    int64_t now = now_us();
    if (!watcher->observer.usage || now < watcher->observe_at)
        return;
    watcher->observe_at = now + MEASURE_EVERY_US;
    watcher->outcome->usage.wall_us = now - watcher->started_at;
    watcher->observer.usage(watcher->observer.context, &watcher->outcome->usage);
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        report_tail(watcher, stream);
}

static char *judge_act(const struct watcher *watcher, const struct begun_act *act)
{
    const struct watch_spec *spec = watcher->spec;
    if (!watcher->observer.act)
        return NULL;
    auto_strings struct strings env = {0};
    if (spec->env)
        strings_add_all(&env, spec->env);
    if (spec->session_env)
        strings_add_all(&env, spec->session_env);
    return watcher->observer.act(watcher->observer.context, act, &env);
}

/* Takes one act at a time, so that a stream of them holds up no deadline. Returns false if none is
 * waiting. */
static bool serve_act(struct watcher *watcher)
{
    const struct watch_spec *spec = watcher->spec;
    auto_begun_act struct begun_act act = {0};
    if (!process_next_act(spec->process, &act))
        return false;
    struct exit_status *status = &watcher->exit_status;
    if (status->act_reason) { /* A program that is being stopped begins nothing more. */
        process_stop_act(spec->process, &act, 0);
        return true;
    }
    status->act_reason = judge_act(watcher, &act);
    /* A sample that fell due meanwhile must see the program held, or the wait would be charged. */
    watcher->meter.is_judging = true;
    if (now_us() >= watcher->meter.sample_at)
        meter_sample(&watcher->meter);
    watcher->meter.is_judging = false;
    if (!status->act_reason) {
        process_allow_act(spec->process, &act);
        return true;
    }
    process_stop_act(spec->process, &act, spec->handles_stop_signal ? STOP_SIGNAL : SIGKILL);
    if (watcher->stage == STAGE_RUNNING) {
        watcher->stage = STAGE_ASKED;
        watcher->stage_ends_at = charged_clock(watcher) + spec->stop.grace_ms * 1000;
    }
    stop(watcher, STOP_ACT);
    return true;
}

static void read_end(struct watcher *watcher)
{
    struct process_end end;
    int r = process_read_end(watcher->spec->process, &end, &watcher->loss);
    if (r == -EAGAIN)
        return;
    watcher->stage = STAGE_OVER;
    watcher->was_lost = r < 0;
    if (r < 0)
        return;
    watcher->exit_status.signal = WIFSIGNALED(end.wait_status) ? WTERMSIG(end.wait_status) : 0;
    watcher->exit_status.exit_code = WIFEXITED(end.wait_status) ? WEXITSTATUS(end.wait_status) : 0;
    if (sandbox_has_cgroup(watcher->spec->sandbox) || watcher->channel->is_interpreter)
        return;
    /* Sampling misses whatever is quick, so the process's own totals are used too. Its resident
     * size includes the template's pages, which are not the program's. */
    struct usage *usage = &watcher->outcome->usage;
    int64_t cap = watcher->spec->limits->of[LIMIT_MEMORY_MB] * MIB;
    int64_t own_peak = end.peak_rss_bytes - process_inherited_bytes(watcher->spec->process);
    usage->cpu_us = MAX(usage->cpu_us, end.cpu_us);
    usage->peak_memory_bytes = MAX(usage->peak_memory_bytes, MIN(own_peak, cap));
}

/* Reads only what is there now, since a process that lives on could write for ever. */
static void read_waiting_output(struct watcher *watcher, enum stream stream)
{
    int waiting = 0;
    /* A terminal would count only its first 4 KiB. */
    if (watcher->sources[stream] >= 0 && watcher->spec->has_terminal)
        waiting = TERMINAL_HOLDS_BYTES;
    else if (watcher->sources[stream] >= 0)
        (void)ioctl(watcher->sources[stream], FIONREAD, &waiting);
    for (ssize_t got = 0; waiting > 0 && (got = read_output(watcher, stream)) > 0;)
        waiting -= (int)got;
}

/* A result goes after all that was printed before it. A sink takes output only at its own pace. */
static bool serve_channel(struct watcher *watcher)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        if (!watcher->spec->sink)
            read_waiting_output(watcher, stream);
        watcher->channel->printed.of[stream] = capture_size(&watcher->captures[stream]);
    }
    return channel_serve(watcher->channel);
}

static void read_channel(struct watcher *watcher)
{
    struct channel *channel = watcher->channel;
    bool was_starting = channel->is_starting;
    (void)serve_channel(watcher);
    if (was_starting && !channel->is_starting && watcher->stage == STAGE_RUNNING)
        watcher->stage_ends_at =
            charged_clock(watcher) + watcher->spec->limits->of[LIMIT_TIMEOUT_MS] * 1000;
    /* Once killed, an interpreter's end is awaited, so that it is known to be gone. */
    if (channel->is_done && watcher->stage < STAGE_KILLED) {
        watcher->exit_status.exit_code = channel->exit_code;
        watcher->stage = STAGE_OVER;
    }
}

static void handle(struct watcher *watcher, enum source source)
{
    switch (source) {
    case SOURCE_STDOUT:
    case SOURCE_STDERR:
        if (read_output(watcher, (enum stream)source) < CHUNK_BYTES)
            watcher->rest_until = now_us() + OUTPUT_REST_US;
        break;
    case SOURCE_END:
        if (!serve_act(watcher))
            read_end(watcher);
        break;
    case SOURCE_DENIALS:
        read_denials(watcher);
        break;
    case SOURCE_REFUSALS:
        read_refusals(watcher);
        break;
    case SOURCE_CHANNEL:
        read_channel(watcher);
        break;
    default:
        watcher->sources[SOURCE_CANCEL] = -1;
        if (watcher->stage != STAGE_OVER)
            stop(watcher, STOP_CANCELLED);
    }
}

/* The time limit stands still while a tool call waits, and another thread could compute meanwhile.
 * So from its first call on, a program may use only the CPU time that its time limit had left. */
static void bound_cpu_time(struct watcher *watcher)
{
    measure(watcher);
    int64_t enforced = sandbox_cpu_percent(watcher->spec->sandbox);
    int64_t percent = enforced ? MAX(enforced, 100) : (int64_t)core_count() * 100;
    int64_t left_us = MAX(watcher->stage_ends_at - charged_clock(watcher), 1);
    watcher->max_cpu_us = watcher->outcome->usage.cpu_us + left_us * percent / 100;
}

static int64_t tool_time_left(const struct watcher *watcher)
{
    struct tool_wait wait = tool_server_wait(watcher->spec->tools);
    return watcher->spec->limits->of[LIMIT_TOOL_TIMEOUT_MS] * 1000 - wait.unanswered_us;
}

static void serve_tools(struct watcher *watcher, const struct pollfd *events)
{
    struct tool_server *tools = watcher->spec->tools;
    struct tool_wait before = tool_server_wait(tools);
    if (tool_server_serve(tools, events)) {
        /* Whoever is shown a call also sees all that was printed before it. */
        for (int stream = 0; stream < STREAM_COUNT; stream++)
            read_waiting_output(watcher, stream);
        if (!watcher->max_cpu_us)
            bound_cpu_time(watcher);
        tool_server_show_calls(tools);
    }
    struct tool_wait wait = tool_server_wait(tools);
    watcher->stage_ends_at += wait.total_us - before.total_us;
    watcher->outcome->usage.tool_wait_us = wait.total_us;
    /* This is known sooner than the meter would notice, whose next sample corrects it if need be.
     */
    if (wait.is_waiting != before.is_waiting)
        watcher->meter.wants_cpu = !wait.is_waiting;
    if (wait.is_waiting && tool_time_left(watcher) <= 0)
        stop(watcher, STOP_TOOL_TIME);
}

static void await_events(struct watcher *watcher)
{
    int64_t now = now_us(), until = MIN(watcher->meter.sample_at, watcher->measure_at);
    /* A starved program uses up its last moments slowly, and must not be sampled without pause. */
    int64_t soonest =
        watcher->meter.cpu_wait_us ? watcher->meter.sampled_at + MIN_SAMPLE_GAP_US : 0;
    struct tool_server *tools = watcher->spec->tools;
    if (tools && tool_server_wait(tools).is_waiting)
        until = MIN(until, now + tool_time_left(watcher));
    else
        until = MIN(until, MAX(watcher->stage_ends_at + watcher->meter.cpu_wait_us, soonest));
    struct pollfd events[SOURCE_COUNT + TOOL_SERVER_EVENTS];
    int64_t tools_due_at = tools ? tool_server_events(tools, events + SOURCE_COUNT) : NEVER;
    until = MIN(until, tools_due_at);
    for (int source = 0; source < SOURCE_COUNT; source++)
        events[source] = (struct pollfd){watcher->sources[source], POLLIN};
    const struct output_sink *sink = watcher->spec->sink;
    if (sink && sink->is_full(sink->context))
        watcher->rest_until = now + FULL_SINK_REST_US;
    if (now < watcher->rest_until) {
        events[SOURCE_STDOUT].fd = events[SOURCE_STDERR].fd = -1;
        until = MIN(until, watcher->rest_until);
    }
    events[SOURCE_CHANNEL] = channel_event(watcher->channel);
    events[SOURCE_REFUSALS].fd =
        watcher->refusals_read < MAX_DENIALS_READ ? uplink_refusal_fd(watcher->spec->uplink) : -1;

    int64_t wait = MAX(until - now, 0);
    if (ppoll(events, tools ? COUNT_OF(events) : SOURCE_COUNT,
              &(struct timespec){wait / 1000000, wait % 1000000 * 1000}, NULL) < 0)
        return;
    if (tools)
        serve_tools(watcher, events + SOURCE_COUNT);
    for (int source = 0; source < SOURCE_COUNT; source++)
        if (events[source].revents)
            handle(watcher, source);
}

/* Python clears its results only to send the last of them again, so those keep their places. */
static void take_result_offsets(struct watcher *watcher)
{
    struct buffer *offsets = &watcher->channel->result_offsets;
    size_t wanted = json_array_size(watcher->outcome->results) * sizeof(struct output_offsets);
    if (offsets->size > wanted)
        buffer_drop_front(offsets, offsets->size - wanted);
    watcher->outcome->result_offsets = *offsets;
    *offsets = (struct buffer){0};
}

/* The middle of a stream of `whole` bytes may have been dropped. What came after its first `start`
 * bytes keeps its distance from the end, as far as that is kept. */
static void fit_result_offsets(struct outcome *outcome, enum stream stream, size_t start,
                               size_t whole)
{
    struct output_offsets *offsets = (void *)outcome->result_offsets.data;
    size_t kept = outcome->output[stream].size;
    for (size_t i = 0; i < outcome->result_offsets.size / sizeof *offsets; i++)
        if (offsets[i].of[stream] > start)
            offsets[i].of[stream] = kept - MIN(kept - start, whole - offsets[i].of[stream]);
}

static void finish_output(struct watcher *watcher, enum stream stream)
{
    read_waiting_output(watcher, stream);
    struct capture *capture = &watcher->captures[stream];
    struct bytes traceback =
        stream == STREAM_STDERR ? buffer_bytes(&watcher->channel->traceback) : bytes_of("");
    size_t streamed = capture->text.size, end_room = capture->limit - capture->start_size;
    bool start_was_full = capture->start_is_full;
    size_t added = traceback.size ? capture_add(capture, traceback).size : 0;
    size_t start = capture->text.size, whole = capture_size(capture);
    added += capture_end(capture).size;
    struct bytes text = buffer_bytes(&capture->text);
    /* After a flood of output, a traceback has only the room that is kept for the end. */
    if (traceback.size && watcher->observer.traceback)
        watcher->observer.traceback(watcher->observer.context,
                                    start_was_full ? text.size - MIN(traceback.size, end_room)
                                                   : streamed);
    stream_out(watcher, stream, (struct bytes){text.data + streamed, added});
    watcher->outcome->output[stream] = capture->text;
    watcher->outcome->truncated[stream] = capture->truncated;
    fit_result_offsets(watcher->outcome, stream, start, whole);
    struct bytes raw = buffer_bytes(&watcher->outcome->extras[stream]);
    raw.size = capture->truncated ? utf8_whole_size(raw) : raw.size;
    if (utf8_is_valid(raw))
        buffer_free(&watcher->outcome->extras[stream]);
}

/* An editor may have added either to a file of answers, and neither shows when it is printed. */
static void warn_of_invisible_bytes(struct outcome *outcome)
{
    struct bytes expected = buffer_bytes(&outcome->mismatch.expected);
    struct bytes got = buffer_bytes(&outcome->mismatch.got);
    bool has_bom =
        utf8_without_bom(expected).size < expected.size && utf8_without_bom(got).size == got.size;
    if (has_bom || (bytes_end_with(expected, "\r") && !bytes_end_with(got, "\r")))
        outcome_warn(outcome, "exact_comparison",
                     "expected_output has %s, which the program did not print. \"compare\": "
                     "\"exact\" counts that, and \"lines\" does not.",
                     has_bom ? "a byte order mark (BOM)" : "CRLF line ends");
}

static void finish_comparison(struct watcher *watcher)
{
    struct outcome *outcome = watcher->outcome;
    outcome->mismatch = comparison_end(&watcher->comparison);
    outcome->output_matches = !outcome->mismatch.line;
    if (watcher->spec->expectation->mode == COMPARE_EXACT)
        warn_of_invisible_bytes(outcome);
}

/* pip, uv and npm remove what they have unpacked when it does not fit, so only their words tell. */
static bool ran_out_of_disk(const struct watcher *watcher)
{
    static const char *const signs[] = {"due to an OSError: [Errno 28]", "(os error 28)",
                                        "npm error nospc", "npm ERR! nospc",
                                        "TAR_ENTRY_ERROR ENOSPC"};
    enum { TAIL_BYTES = 4096 };
    const struct outcome *outcome = watcher->outcome;
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        struct bytes all = buffer_bytes(&outcome->output[stream]);
        struct bytes tail = bytes_after(all, all.size - MIN(all.size, TAIL_BYTES));
        for (size_t i = 0; i < COUNT_OF(signs); i++)
            if (bytes_contain(tail, signs[i]))
                return true;
    }
    return outcome->status == STATUS_FAILED && sandbox_disk_is_full(watcher->spec->sandbox);
}

static void add_warnings(const struct watcher *watcher)
{
    struct outcome *outcome = watcher->outcome;
    if (watcher->channel->results_dropped)
        outcome_warn(outcome, "results_omitted",
                     "Some results are left out: a job keeps at most %d, of %d MB together.",
                     RESULTS_MAX, RESULTS_MAX_BYTES >> 20);
    if (ran_out_of_disk(watcher))
        outcome_warn(outcome, "disk_full",
                     "The writable space is full. Raise limits.disk_mb to give it more.");
}

static void finish(struct watcher *watcher)
{
    struct outcome *outcome = watcher->outcome;
    outcome->usage.wall_us = now_us() - watcher->started_at;
    if (!process_has_ended(watcher->spec->process))
        process_set_watched(watcher->spec->process, false);
    if (watcher->spec->tools)
        tool_server_stop(watcher->spec->tools);
    while (!watcher->channel->is_done && serve_channel(watcher)) {
    }
    take_result_offsets(watcher);
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        finish_output(watcher, stream);
    if (is_graded(watcher))
        finish_comparison(watcher);
    read_denials(watcher);
    measure(watcher);
    meter_stop(&watcher->meter);
    uplink_settle(watcher->spec->uplink);
    read_refusals(watcher);
    outcome->connections =
        uplink_take_destinations(watcher->spec->uplink, &outcome->connection_count);
    report_cpu_demand(watcher, true);
    outcome->usage.memory_bytes = 0;
    outcome->usage.cpu_wait_us = MIN(outcome->usage.cpu_wait_us, outcome->usage.wall_us);

    watcher->exit_status.reported = &watcher->channel->error;
    if (watcher->was_lost && watcher->exit_status.reason != STOP_MEMORY)
        outcome_interrupt(outcome, &watcher->loss);
    else
        outcome_set_exit_status(&watcher->exit_status, watcher->spec->limits, outcome);
    free(watcher->exit_status.act_reason);
    add_warnings(watcher);
}

void watch(const struct watch_spec *spec, struct outcome *outcome)
{
    int64_t now = now_us();
    size_t output_bytes = (size_t)spec->limits->of[LIMIT_OUTPUT_BYTES];
    auto_channel struct channel own = channel_from_listener(sandbox_report_listener(spec->sandbox));
    struct watcher watcher = {
        .spec = spec,
        .observer = spec->observer ? *spec->observer : (struct run_observer){.cancel_fd = -1},
        .outcome = outcome,
        .sources =
            {
                [SOURCE_STDOUT] = spec->outputs[STREAM_STDOUT],
                [SOURCE_STDERR] = spec->outputs[STREAM_STDERR],
                [SOURCE_END] = process_end_fd(spec->process),
                [SOURCE_DENIALS] = sandbox_control_fd(spec->sandbox),
                [SOURCE_CANCEL] = spec->observer ? spec->observer->cancel_fd : -1,
            },
        .captures = {{.limit = output_bytes}, {.limit = output_bytes}},
        .channel = spec->channel ? spec->channel : &own,
        .started_at = spec->started_at,
        .stage_ends_at = now + spec->limits->of[LIMIT_TIMEOUT_MS] * 1000,
        .rest_until = now + OUTPUT_REST_US, /* Most runs are over by then. */
    };
    if (watcher.channel->is_starting)
        watcher.stage_ends_at += START_PATIENCE_US;
    if (is_graded(&watcher))
        watcher.comparison = comparison_begin(spec->expectation);
    watcher.channel->results = outcome->results;
    meter_start(&watcher.meter, spec->sandbox, process_id(spec->process), &spec->baseline);
    watcher.meter.is_background = spec->is_background;
    watcher.meter.watch_fd = process_end_fd(spec->process);
    schedule_measuring(&watcher);
    for (await_events(&watcher); watcher.stage != STAGE_OVER;) {
        now = now_us();
        /* A stage ends only on a fresh figure for the wait. */
        bool is_due = charged_clock(&watcher) >= watcher.stage_ends_at;
        if (is_due || now >= watcher.meter.sample_at)
            meter_sample(&watcher.meter);
        if (now >= watcher.measure_at)
            measure_while_running(&watcher);
        share_workers(&watcher);
        if (is_due && now - watcher.meter.cpu_wait_us >= watcher.stage_ends_at)
            end_stage(&watcher);
        if (watcher.stage != STAGE_OVER)
            await_events(&watcher);
    }
    finish(&watcher);
}
