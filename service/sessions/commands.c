#include "sessions/commands.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "languages/language_command.h"
#include "sessions/call.h"
#include "sessions/handover.h"
#include "sessions/pausing.h"
#include "sessions/use.h"

enum {
    MAX_COMMANDS = 64,
    MAX_TAKEN_PIDS = 4 * MAX_COMMANDS,
    HANGUP_CHECK_MS = 200,
    TERMINAL_REST_US = 1000
};

/* An interactive shell ignores SIGTERM, and passes SIGHUP on to its jobs. */
static const struct stop_policy hang_up = {SIGHUP, true, 200};

/* The code comes on descriptor 3, since it can be longer than an argument. */
#define SCRIPT                                                                              \
    "IFS= read -rd '' -u 3 __cordon_code; exec 3<&-; cd -- \"$CORDON_DIRECTORY\" || exit; " \
    "unset CORDON_DIRECTORY; eval \"$__cordon_code\""

struct running_command {
    struct job_host host; /* It is first, so that a pointer to it also points to the command. */
    struct session *session;
    struct process *process; /* It is forked ahead, so that its id is known at once. */
    char *directory;
    json_t *label;
    struct command_output *output;
    struct output_sink sink;
    enum command_input input;
    /* A terminal's slave stays open here, or its master would fail whenever no program had it. */
    int input_theirs;
    _Atomic bool has_ended;

    /* The session's lock guards the rest. */
    struct running_command *next;
    int input_ours, references;
    char job_id[ID_SIZE];
    struct caller caller;
};

static void add_output(void *output, enum stream stream, struct bytes data)
{
    command_output_add(output, stream, data);
}

static bool output_is_full(void *output)
{
    return command_output_is_full(output);
}

static int use_terminal(const struct running_command *command, struct streams *streams,
                        struct error *err)
{
    streams_close(streams);
    int r = streams->ours[STREAM_STDOUT] = fcntl(command->input_ours, F_DUPFD_CLOEXEC, 0);
    for (size_t i = 0; r >= 0 && i < COUNT_OF(streams->theirs); i++)
        r = streams->theirs[i] = fcntl(command->input_theirs, F_DUPFD_CLOEXEC, 0);
    return r < 0 ? fail(err, errno, "cannot hand over the terminal: %m") : 0;
}

static int perform(struct call *call, void *context, struct error *err)
{
    struct running_command *own = context;
    call->has_terminal = own->input == INPUT_TERMINAL;
    int r = call->has_terminal ? use_terminal(own, &call->streams, err) : 0;
    if (r < 0)
        return r;
    if (own->input == INPUT_PIPE) {
        close_fd(&call->streams.theirs[STDIN_FILENO]);
        call->streams.theirs[STDIN_FILENO] = take_fd(&own->input_theirs);
    }
    auto_buffer struct buffer code =
        language_main_text(call->program->language, call->program->code);
    auto_close int file = sealed_file("command", buffer_bytes(&code));
    if (file < 0)
        return fail(err, -file, "cannot describe the command: %m");
    auto_command struct command_line command = COMMAND_INIT;
    command.extra_fd = file;
    command.has_terminal = call->has_terminal;
    strings_add_all(&command.env, &call->env);
    variables_set(&command.env, "CORDON_DIRECTORY", own->directory);
    call_describe_bash(call, SCRIPT, &command);

    /* The caller may have killed the process while it waited, so no other takes its place. */
    r = process_start(own->process, &command, err);
    if (r < 0 && r != -EPIPE)
        return r;
    call->sink = &own->sink;
    call_watch(call, own->process, NULL, call->has_terminal ? hang_up : stop_for_good);
    return 0;
}

static void run_command(struct job_host *host, const struct program *program,
                        const struct run_observer *observer, struct outcome *outcome)
{
    struct running_command *command = (struct running_command *)host;
    call_run(command->session, program, observer, outcome, perform, command);
    session_notice_lost_sandbox(command->session);
}

/* A new sandbox numbers its processes from the start. A caller may still hold the id of a command
 * that a pause has ended, and must not kill or type into another with it. So an id stays taken
 * unless its command ends while the sandbox lives on. */

static bool take_pid(struct session *session, int pid)
{
    LOCK(&session->lock);
    json_t *taken = session->taken_pids;
    for (size_t i = 0; i < json_array_size(taken); i++)
        if (json_integer_value(json_array_get(taken, i)) == pid)
            return false;
    if (json_array_size(taken) >= MAX_TAKEN_PIDS)
        (void)json_array_remove(taken, 0);
    (void)json_array_append_new(taken, json_integer(pid));
    return true;
}

static void give_back_pid_locked(struct session *session, int pid)
{
    for (size_t i = json_array_size(session->taken_pids); i--;)
        if (json_integer_value(json_array_get(session->taken_pids, i)) == pid)
            (void)json_array_remove(session->taken_pids, i);
}

static int take_process(struct running_command *command, struct error *err)
{
    for (;;) {
        int r = session_take_process(command->session, &command->process, err);
        if (r < 0 || take_pid(command->session, process_id(command->process)))
            return r;
        process_free(TAKE(command->process));
    }
}

static bool drop_reference(struct running_command *command)
{
    LOCK(&command->session->lock);
    if (--command->references)
        return false;
    struct running_command **link = &command->session->commands;
    while (*link && *link != command)
        link = &(*link)->next;
    if (*link)
        *link = command->next;
    if (command->process && !command->session->is_losing_sandbox)
        give_back_pid_locked(command->session, process_id(command->process));
    return true;
}

static void release(struct running_command *command)
{
    if (!drop_reference(command))
        return;
    process_free(command->process);
    command_output_close(command->output);
    close_fd(&command->input_theirs);
    close_fd(&command->input_ours);
    json_decref(command->label);
    free(command->directory);
    budget_give(&descriptor_budget, DESCRIPTORS_OF_PROCESS);
    session_end_activity(command->session, ACTIVITY_COMMAND);
    free(command);
}

static void end_job(struct job_host *host)
{
    struct running_command *command = (struct running_command *)host;
    command->has_ended = true;
    release(command);
}

static int open_pipe(struct running_command *command, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail(err, errno, "cannot make a pipe: %m");
    command->input_theirs = ends[0];
    command->input_ours = ends[1];
    if (fcntl(ends[1], F_SETFL, O_NONBLOCK) < 0 || give_to_sandbox(ends[0]) < 0)
        return fail(err, errno, "cannot give a pipe to the sandbox: %m");
    return 0;
}

static int enlist(struct running_command *command, struct error *err)
{
    struct session *session = command->session;
    LOCK(&session->lock);
    struct running_command **last = &session->commands;
    for (int count = 1; *last; last = &(*last)->next)
        if (++count > MAX_COMMANDS)
            return refuse(err, ERROR_BUSY, "A session runs at most %d commands at once.",
                          MAX_COMMANDS);
    *last = command;
    return 0;
}

static struct running_command *command_new(struct session *session,
                                           const struct command_options *options,
                                           const struct caller *caller)
{
    struct running_command *command = NEW(struct running_command);
    *command = (struct running_command){
        .host = session_host(session),
        .session = session,
        .directory = xstrdup(options->directory),
        .label = json_incref(options->label),
        .output = command_output_new(session),
        .input = options->input,
        .input_theirs = -1,
        .input_ours = -1,
        .references = 1,
        .caller = *caller,
    };
    command->sink = (struct output_sink){command->output, add_output, output_is_full};
    /* A server that was started in the background must not keep other jobs waiting. */
    command->host.memory_need = 0;
    command->host.sleeps_without_worker = true;
    command->host.run = run_command;
    command->host.release = end_job;
    return command;
}

/* The job gets a reference of its own, since it may end before this returns. */
static int submit(struct running_command *command, struct submission *submission, struct job **ret,
                  struct error *err)
{
    struct session *session = command->session;
    {
        LOCK(&session->lock);
        command->references++;
    }
    submission->host = &command->host;
    submission->idempotency_key = NULL;
    int r = jobs_submit(submission, ret, err);
    LOCK(&session->lock);
    if (r >= 0)
        (void)snprintf(command->job_id, sizeof command->job_id, "%s", job_id(*ret));
    return r;
}

/* Readers get the output whole from `output`, so the record needs no more than any job's. */
static void set_limits(const struct command_options *options, struct limits *limits)
{
    int64_t asked_ms = options->timeout_ms ? options->timeout_ms : config.max_command_ms;
    limits->of[LIMIT_TIMEOUT_MS] = MIN(asked_ms, config.max_command_ms);
    limits->of[LIMIT_OUTPUT_BYTES] =
        MIN(limits->of[LIMIT_OUTPUT_BYTES], config.default_limits.of[LIMIT_OUTPUT_BYTES]);
}

static struct attachment attach(const struct running_command *command)
{
    return (struct attachment){process_id(command->process), command->input == INPUT_TERMINAL,
                               .output = output_reader_open(command->output)};
}

void attachment_close(struct attachment *attachment)
{
    output_reader_close(TAKE(attachment->output));
    job_release(TAKE(attachment->job));
}

int session_start_command(struct session *session, const struct command_options *options,
                          struct submission *submission, struct attachment *ret, struct error *err)
{
    auto_request struct job_request *request = TAKE(submission->request);
    int r = session_use(session, ACTIVITY_COMMAND, err);
    if (r < 0)
        return r;
    /* Its job keeps descriptors too, and for so long that no other job must have to wait for them.
     */
    r = session_reserve_descriptors(DESCRIPTORS_OF_PROCESS, DESCRIPTORS_OF_CALL, err);
    if (r < 0) {
        session_end_activity(session, ACTIVITY_COMMAND);
        return r;
    }
    struct running_command *command = command_new(session, options, &request->caller);
    r = enlist(command, err);
    if (r >= 0 && options->input == INPUT_PIPE)
        r = open_pipe(command, err);
    if (r >= 0 && options->input == INPUT_TERMINAL)
        r = terminal_open(session->ready.sandbox, options->size, &command->input_ours,
                          &command->input_theirs, err);
    if (r >= 0)
        r = take_process(command, err);
    if (r >= 0) {
        set_limits(options, &request->program.limits);
        submission->request = TAKE(request);
        struct attachment attachment = attach(command);
        r = submit(command, submission, &attachment.job, err);
        if (r < 0)
            attachment_close(&attachment);
        else
            *ret = attachment;
    }
    release(command);
    return session_unless_leaving(session, r, err);
}

void session_visit_commands(struct session *session,
                            void (*visit)(void *state, int pid, json_t *label), void *state)
{
    LOCK(&session->lock);
    for (const struct running_command *one = session->commands; one; one = one->next)
        if (*one->job_id && !one->has_ended)
            visit(state, process_id(one->process), one->label);
}

static struct running_command *find(struct session *session, int pid, struct error *err)
{
    if (session_touch(session, err) < 0)
        return NULL;
    LOCK(&session->lock);
    for (struct running_command *one = session->commands; one; one = one->next) {
        if (*one->job_id && !one->has_ended && process_id(one->process) == pid) {
            one->references++;
            return one;
        }
    }
    (void)refuse(err, ERROR_NOT_FOUND,
                 "No command is running as process %d. It has ended, or a pause has ended it.",
                 pid);
    return NULL;
}

static void release_found(struct running_command **command)
{
    if (*command)
        release(*command);
}
#define auto_found __attribute__((cleanup(release_found)))

static int failure_of_find(const struct error *err)
{
    return err->kind == ERROR_NOT_FOUND ? -ENOENT : -ESHUTDOWN;
}

int session_attach_to_command(struct session *session, int pid, struct attachment *ret,
                              struct error *err)
{
    auto_found struct running_command *command = find(session, pid, err);
    if (!command)
        return failure_of_find(err);
    struct job *job = NULL;
    int r = jobs_find(&command->caller, command->job_id, &job, err);
    if (r < 0)
        return r;
    *ret = attach(command);
    ret->job = job;
    return 0;
}

int session_signal_command(struct session *session, int pid, int signal, struct error *err)
{
    auto_found struct running_command *command = find(session, pid, err);
    if (!command)
        return failure_of_find(err);
    process_signal(command->process, signal, true);
    return 0;
}

static int copy_input(struct running_command *command)
{
    LOCK(&command->session->lock);
    return fcntl(command->input_ours, F_DUPFD_CLOEXEC, 0);
}

static int expect_input(const struct running_command *command, enum command_input kind,
                        struct error *err)
{
    int pid = process_id(command->process);
    if (command->input == kind)
        return 0;
    if (kind == INPUT_TERMINAL)
        return refuse(err, ERROR_CONFLICT, "Process %d has no terminal.", pid);
    if (command->input == INPUT_TERMINAL)
        return refuse(err, ERROR_CONFLICT,
                      "Process %d reads from a terminal. Type into that, and end with Ctrl-D.",
                      pid);
    return refuse(err, ERROR_CONFLICT,
                  "The standard input of process %d is not open, since it was started without one.",
                  pid);
}

static int refuse_closed_input(struct session *session, int pid, struct error *err)
{
    int r = session_check_sandbox(session, err);
    return r < 0
               ? r
               : refuse(err, ERROR_CONFLICT, "The standard input of process %d is not open.", pid);
}

int session_write_to_command(struct session *session, int pid, enum command_input kind,
                             struct bytes data, const struct hangup *hangup, struct error *err)
{
    auto_found struct running_command *command = find(session, pid, err);
    int r = command ? expect_input(command, kind, err) : failure_of_find(err);
    if (r < 0)
        return r;
    auto_close int input = copy_input(command);
    while (data.size) {
        ssize_t written = write(input, data.data, data.size);
        if (written > 0) {
            data = bytes_after(data, (size_t)written);
            continue;
        }
        if ((written < 0 && errno != EAGAIN) || command->has_ended)
            return refuse_closed_input(session, pid, err);
        if (hangup->happened(hangup->context))
            return refuse(err, ERROR_CONFLICT,
                          "The caller left while process %d was not reading its input.", pid);
        /* A terminal that its program has hung up or stopped can poll as ready, and take nothing.
         */
        if (await_fd(input, POLLOUT, deadline_in_ms(HANGUP_CHECK_MS)) == 0 &&
            kind == INPUT_TERMINAL)
            sleep_us(TERMINAL_REST_US);
    }
    return 0;
}

int session_close_command_input(struct session *session, int pid, struct error *err)
{
    auto_found struct running_command *command = find(session, pid, err);
    if (!command)
        return failure_of_find(err);
    if (command->input == INPUT_TERMINAL)
        return expect_input(command, INPUT_PIPE, err);
    {
        LOCK(&session->lock);
        close_fd(&command->input_ours);
    }
    return 0;
}

int session_resize_terminal(struct session *session, int pid, struct terminal_size size,
                            struct error *err)
{
    auto_found struct running_command *command = find(session, pid, err);
    int r = command ? expect_input(command, INPUT_TERMINAL, err) : failure_of_find(err);
    return r < 0 ? r : terminal_resize(command->input_ours, size, err);
}
