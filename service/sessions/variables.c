/* Python saves and loads its own variables: see languages/inside/python/_cordon/variables/.
 *
 * A request on the channel is "save", "save_each" or "load", with two descriptors. One is a pipe to
 * save into, or a file to load from. The other is a socket for the interpreter's report, so that a
 * late answer can never be taken for a call's. The service gives up by hanging up that socket.
 * The request's fields are NAME STEP REASON for each "at" that has failed an earlier attempt.
 *
 * The report is framed as the channel is, without IDs, and is no more to be trusted:
 *   "names"  NAME...      The variables, and again at the end those that were saved.
 *   "at"     NAME [STEP]  What is being saved or loaded now.
 *   "lost"   NAME REASON
 *   "done"                It has succeeded.
 *   "again"               Some value cannot be saved. The slower "save_each" leaves it out.
 *   "failed" REASON
 *   "ended"               This comes last, when the process that did the saving is gone.
 */
#include "sessions/variables.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "base/secret_variables.h"
#include "base/text.h"
#include "sessions/interpreter.h"
#include "sessions/saved/file_tree.h"

enum {
    PIECE_BYTES = 256 << 10,
    REASON_MAX_BYTES = 300,
    SAMPLE_EVERY_US = 10000, /* Without a cgroup, measuring is what enforces the memory limit. */
    END_PATIENCE_MS = 1000,
    MAX_ATTEMPTS = 16,
};

/* What one attempt at saving or loading leaves for the next. */
struct attempts {
    struct time_allowed time;
    int count;
    int64_t longest_wait_us;                       /* for a value that did get on */
    struct buffer skips;                           /* the fields of the next request */
    char suspect[2 * VARIABLE_NAME_MAX_BYTES + 2]; /* the "at" where the last one failed, or "" */
};

/* This is one request, and what has come of it. */
struct transfer {
    struct context *context;
    struct interpreter *python;
    struct attempts *attempts;
    int64_t progress_at, memory_kills;
    int report, pipe;               /* Each is -1 once it has ended. A load has no pipe. */
    struct saved_variables *saving; /* It is NULL in a load. */
    struct buffer incoming;

    json_t *names, *lost;
    char at[VARIABLE_NAME_MAX_BYTES + 1], step[VARIABLE_NAME_MAX_BYTES + 1];
    char failure[REASON_MAX_BYTES + 1];
    bool is_done, wants_again, has_ended;
};

static struct transfer transfer_new(struct context *context, struct attempts *attempts)
{
    return (struct transfer){
        .context = context,
        .python = &context->interpreters[INTERPRETER_PYTHON],
        .attempts = attempts,
        .progress_at = now_us(),
        .memory_kills = sandbox_memory_kills(context->session->ready.sandbox),
        .report = -1,
        .pipe = -1,
        .lost = json_array(),
    };
}

static void transfer_free(struct transfer *transfer)
{
    close_fd(&transfer->report);
    close_fd(&transfer->pipe);
    buffer_free(&transfer->incoming);
    json_decref(transfer->names);
    json_decref(transfer->lost);
}
#define auto_transfer __attribute__((cleanup(transfer_free)))

static void drop_python(struct saved_variables *saved)
{
    close_fd(&saved->python);
    budget_give(&memory_budget, saved->counted_bytes);
    saved->counted_bytes = 0;
}

void saved_variables_free(struct saved_variables *saved)
{
    drop_python(saved);
    buffer_free(&saved->shell);
    json_decref(TAKE(saved->names));
}

/* The report */

/* An exception's message may quote a secret of the session's. */
static void read_text(const struct transfer *transfer, struct wire_reader *fields, char *ret,
                      size_t size)
{
    auto_free char *masked = mask_secrets(wire_read_text(fields), &transfer->context->session->env);
    auto_buffer struct buffer repaired = {0};
    utf8_repair(&repaired, bytes_of(masked));
    struct bytes text = utf8_prefix(buffer_bytes(&repaired), size - 1);
    (void)snprintf(ret, size, "%.*s", (int)text.size, text.data);
}

static void read_lost(struct transfer *transfer, struct wire_reader *fields)
{
    char name[VARIABLE_NAME_MAX_BYTES + 1], reason[REASON_MAX_BYTES + 1];
    read_text(transfer, fields, name, sizeof name);
    read_text(transfer, fields, reason, sizeof reason);
    if (json_array_size(transfer->lost) < VARIABLE_NAMES_MAX)
        note_lost(transfer->lost, name, reason);
    else if (json_array_size(transfer->lost) == VARIABLE_NAMES_MAX)
        note_lost(transfer->lost, "further variables", "too many were lost to name each");
}

static void handle_message(struct transfer *transfer, struct wire_reader fields)
{
    const char *kind = wire_read_text(&fields);
    if (!strcmp(kind, "at")) {
        read_text(transfer, &fields, transfer->at, sizeof transfer->at);
        read_text(transfer, &fields, transfer->step, sizeof transfer->step);
    } else if (!strcmp(kind, "failed")) {
        read_text(transfer, &fields, transfer->failure, sizeof transfer->failure);
    } else if (!strcmp(kind, "lost")) {
        read_lost(transfer, &fields);
    } else if (!strcmp(kind, "names")) {
        json_decref(transfer->names);
        transfer->names = read_variable_names(&fields);
    }
    transfer->is_done |= !strcmp(kind, "done");
    transfer->wants_again |= !strcmp(kind, "again");
    transfer->has_ended |= !strcmp(kind, "ended");
}

static void read_report(struct transfer *transfer)
{
    struct buffer *incoming = &transfer->incoming;
    ssize_t got =
        recv(transfer->report, buffer_reserve(incoming, PIECE_BYTES), PIECE_BYTES, MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN)
        return;
    buffer_resize(incoming, incoming->size + (size_t)MAX(got, 0));
    struct wire_reader messages = {buffer_bytes(incoming)};
    size_t size = 0;
    while (!messages.broken && (size = wire_field_size(messages.rest)) &&
           size <= messages.rest.size)
        handle_message(transfer, (struct wire_reader){wire_read(&messages)});
    buffer_drop_front(incoming, incoming->size - messages.rest.size);
    if (got <= 0 || messages.broken || size > CHANNEL_MAX_BYTES)
        close_fd(&transfer->report);
}

/* Waiting */

/* The next attempt, if there is one, is to go without the value that this one was at. */
static void blame_value(const struct transfer *transfer, const char *cause)
{
    struct attempts *attempts = transfer->attempts;
    if (!*transfer->at)
        return;
    (void)snprintf(attempts->suspect, sizeof attempts->suspect, "%s %s", transfer->at,
                   transfer->step);
    auto_free char *reason =
        xformat("%s it failed: %s", transfer->saving ? "saving" : "loading", cause);
    wire_add_text(&attempts->skips, transfer->at);
    wire_add_text(&attempts->skips, transfer->step);
    wire_add_text(&attempts->skips, reason);
}

static int refuse_because(const struct transfer *transfer, const char *cause, struct error *err)
{
    blame_value(transfer, cause);
    return refuse(err, ERROR_CONFLICT, "%s %s%s failed: %s.",
                  transfer->saving ? "Saving" : "Loading",
                  *transfer->at ? "the value of " : "Python's variables", transfer->at, cause);
}

static int refuse_for_memory(const struct transfer *transfer, struct error *err)
{
    auto_free char *cause = xformat("it took more than limits.memory_mb (%" PRId64 ")",
                                    transfer->context->session->limits.of[LIMIT_MEMORY_MB]);
    return refuse_because(transfer, cause, err);
}

/* The service writes the file, since pages that the sandbox wrote would count toward its limit, and
 * a session that uses half of that could then not be saved. Returns 1 if there may be more. */
static int read_pipe(struct transfer *transfer, struct error *err)
{
    struct saved_variables *saved = transfer->saving;
    ssize_t got = splice(transfer->pipe, NULL, saved->python, NULL, PIECE_BYTES, SPLICE_F_NONBLOCK);
    if (got < 0)
        return errno == EAGAIN ? 0 : fail(err, errno, "cannot take the saved variables: %m");
    if (!got)
        close_fd(&transfer->pipe);
    budget_take(&memory_budget, got);
    saved->counted_bytes += got;
    if (saved->counted_bytes > transfer->context->session->limits.of[LIMIT_MEMORY_MB] * MIB)
        return refuse_for_memory(transfer, err);
    return got > 0;
}

/* Once one value has failed, others that hold it are likely to, and each must not take as long. */
static int64_t deadline_of(const struct transfer *transfer)
{
    const struct attempts *attempts = transfer->attempts;
    int64_t patience = attempts->time.per_value_us;
    if (attempts->count)
        patience = MIN(patience, MAX(patience / 4, 2 * attempts->longest_wait_us));
    return patience ? MIN(attempts->time.deadline, transfer->progress_at + patience)
                    : attempts->time.deadline;
}

static void note_progress(struct transfer *transfer)
{
    int64_t now = now_us(), *longest = &transfer->attempts->longest_wait_us;
    *longest = MAX(*longest, now - transfer->progress_at);
    transfer->progress_at = now;
}

static int await_end(struct transfer *transfer, struct error *err)
{
    const struct sandbox *sandbox = transfer->context->session->ready.sandbox;
    int64_t sample_at = sandbox_has_cgroup(sandbox) ? NEVER : now_us() + SAMPLE_EVERY_US;
    while (!transfer->has_ended && transfer->report >= 0) {
        if (now_us() >= sample_at) {
            if (sandbox_measure(sandbox).past_memory_limit)
                return refuse_for_memory(transfer, err);
            sample_at = now_us() + SAMPLE_EVERY_US;
        }
        struct pollfd events[] = {{transfer->report, POLLIN},
                                  {transfer->pipe, POLLIN},
                                  {process_end_fd(transfer->python->process), POLLRDHUP}};
        if (poll(events, COUNT_OF(events), ms_until(MIN(deadline_of(transfer), sample_at))) > 0)
            note_progress(transfer);
        if (now_us() >= deadline_of(transfer))
            return refuse_because(transfer, "it did not end in time", err);
        int r = transfer->saving && events[1].revents ? read_pipe(transfer, err) : 0;
        if (r < 0)
            return r;
        if (events[0].revents)
            read_report(transfer);
        else if (events[2].revents)
            break;
    }
    int r = 1;
    while (r > 0 && transfer->saving && transfer->pipe >= 0)
        r = read_pipe(transfer, err);
    return MIN(r, 0);
}

static int check_result(const struct transfer *transfer, struct error *err)
{
    if (transfer->has_ended && (transfer->is_done || transfer->wants_again))
        return 0;
    if (sandbox_memory_kills(transfer->context->session->ready.sandbox) > transfer->memory_kills)
        return refuse_for_memory(transfer, err);
    return refuse_because(transfer, *transfer->failure ? transfer->failure : "it ended the process",
                          err);
}

/* The next call must not find the process that did the saving, nor its memory. */
static void give_up(struct transfer *transfer)
{
    (void)shutdown(transfer->report, SHUT_WR);
    int64_t deadline = deadline_in_ms(END_PATIENCE_MS);
    while (!transfer->has_ended && transfer->report >= 0 && now_us() < deadline &&
           await_fd(transfer->report, POLLIN, deadline) == 0)
        read_report(transfer);
}

/* Closes `*file` once the interpreter has it. */
static int request(struct transfer *transfer, const char *kind, int *file, struct error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return fail(err, errno, "cannot make a socket for the interpreter's report: %m");
    transfer->report = pair[0];
    auto_channel struct channel channel = channel_to_interpreter(transfer->python->socket);
    int r = channel_send(&channel, kind, 0, buffer_bytes(&transfer->attempts->skips),
                         &(struct fds){{pair[1], *file}, 2});
    close_fd(&pair[1]);
    close_fd(file);
    if (r < 0)
        return refuse_because(transfer, "the interpreter does not listen", err);
    context_note_running(transfer->context, transfer->python->process);
    r = await_end(transfer, err);
    if (r < 0 && transfer->saving)
        give_up(transfer);
    context_note_running(transfer->context, NULL);
    return r < 0 ? r : check_result(transfer, err);
}

struct time_allowed variables_time(const struct session *session, int64_t min_ms, bool skips_values)
{
    enum { TIMES_IN_ALL = 3 };
    int64_t ms = MAX(session->limits.of[LIMIT_TIMEOUT_MS], min_ms);
    return skips_values ? (struct time_allowed){deadline_in_ms(TIMES_IN_ALL * ms), ms * 1000}
                        : (struct time_allowed){deadline_in_ms(ms)};
}

/* Calls `attempt` until it succeeds, for as long as each failure has a new value to blame. */
static int persist(int (*attempt)(struct context *, struct attempts *, struct saved_variables *,
                                  json_t *, struct error *),
                   struct context *context, struct time_allowed time, struct saved_variables *saved,
                   json_t *lost, struct error *err)
{
    struct attempts attempts = {time};
    int r = 0;
    for (bool goes_on = true; goes_on;) {
        auto_free char *earlier = xstrdup(attempts.suspect);
        *attempts.suspect = '\0';
        r = attempt(context, &attempts, saved, lost, err);
        goes_on = r < 0 && time.per_value_us && *attempts.suspect &&
                  strcmp(attempts.suspect, earlier) != 0 && ++attempts.count < MAX_ATTEMPTS &&
                  now_us() < time.deadline && sandbox_is_alive(context->session->ready.sandbox);
    }
    buffer_free(&attempts.skips);
    return r;
}

/* Saving */

/* Returns 1 if the interpreter asks for "save_each". */
static int save_python(struct context *context, const char *kind, struct attempts *attempts,
                       struct saved_variables *ret, json_t *lost, struct error *err)
{
    auto_transfer struct transfer transfer = transfer_new(context, attempts);
    transfer.saving = ret;
    if (now_us() >= attempts->time.deadline)
        return refuse_because(&transfer, "there was no time left", err);
    ret->python = sealable_file("variables");
    if (ret->python < 0)
        return fail(err, -ret->python, "cannot make a file for the saved variables: %m");
    auto_close int theirs = -1;
    int r = output_pipe(&transfer.pipe, &theirs, err);
    if (r >= 0) {
        (void)fcntl(transfer.pipe, F_SETPIPE_SZ, PIECE_BYTES);
        r = request(&transfer, kind, &theirs, err);
    }
    if (transfer.names) {
        json_decref(ret->names);
        ret->names = TAKE(transfer.names);
    }
    if (r < 0 || !transfer.is_done) {
        drop_python(ret);
        return r < 0 ? r : 1;
    }
    (void)json_array_extend(lost, transfer.lost);
    return 0;
}

static int attempt_to_save(struct context *context, struct attempts *attempts,
                           struct saved_variables *ret, json_t *lost, struct error *err)
{
    int r = save_python(context, "save", attempts, ret, lost, err);
    if (r > 0)
        r = save_python(context, "save_each", attempts, ret, lost, err);
    return r > 0 ? refuse(err, ERROR_CONFLICT, "Python would not save its variables.") : r;
}

static bool is_running(const struct interpreter *interpreter)
{
    return interpreter->process && process_is_alive(interpreter->process);
}

int variables_save(struct context *context, struct time_allowed time, struct saved_variables *ret,
                   json_t *lost, struct error *err)
{
    buffer_add(&ret->shell, context->shell_state.data, context->shell_state.size);
    const json_t *names = context->interpreters[INTERPRETER_NODE].names;
    for (size_t i = 0; i < json_array_size(names); i++)
        note_lost(lost, json_string_value(json_array_get(names, i)), "it is a JavaScript variable");

    const struct interpreter *python = &context->interpreters[INTERPRETER_PYTHON];
    if (!is_running(python)) {
        if (python->process || python->is_lost)
            note_lost(lost, "Python's variables", "the interpreter had ended");
        ret->names = json_array();
        return 0;
    }
    return persist(attempt_to_save, context, time, ret, lost, err);
}

/* Loading */

static int start_python(const struct transfer *transfer, struct error *err)
{
    __attribute__((cleanup(streams_close))) struct streams streams = STREAMS_INIT;
    int r = streams_open(&streams, err);
    if (r >= 0)
        r = streams_set_input(&streams, bytes_of(""), err);
    return r < 0 ? r : interpreter_start(transfer->python, transfer->context, NULL, &streams, err);
}

static int attempt_to_load(struct context *context, struct attempts *attempts,
                           struct saved_variables *saved, json_t *lost, struct error *err)
{
    /* Several forks may be loading the one file, and each needs an offset of its own. */
    auto_free char *path = xformat("/proc/self/fd/%d", saved->python);
    auto_close int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return fail(err, errno, "cannot hand over the saved variables: %m");
    auto_transfer struct transfer transfer = transfer_new(context, attempts);
    int r = start_python(&transfer, err);
    if (r >= 0)
        r = request(&transfer, "load", &file, err);
    if (r < 0)
        interpreter_stop(transfer.python);
    else
        (void)json_array_extend(lost, transfer.lost);
    return r;
}

int variables_load(struct context *context, struct saved_variables *saved, struct time_allowed time,
                   json_t *lost, struct error *err)
{
    buffer_add(&context->shell_state, saved->shell.data, saved->shell.size);
    return saved->python < 0 ? 0 : persist(attempt_to_load, context, time, saved, lost, err);
}
