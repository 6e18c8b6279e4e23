#include "sessions/commands.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "languages/language_command.h"
#include "sandbox/meter.h"
#include "sessions/call.h"
#include "sessions/pausing.h"

enum { MAX_COMMANDS = 32, WRITE_PATIENCE_MS = 10000 };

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
    int input_theirs;

    /* The session's lock guards the rest. */
    struct running_command *next;
    int input_ours, references;
    char job_id[ID_SIZE];
    struct caller caller;
};

static int perform(struct call *call, void *context, struct error *err)
{
    struct running_command *own = context;
    if (own->input_theirs >= 0) {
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
    strings_add_all(&command.env, &call->env);
    variables_set(&command.env, "CORDON_DIRECTORY", own->directory);
    call_describe_bash(call, SCRIPT, &command);

    /* The caller may have killed the process while it waited, so no other takes its place. */
    int r = process_start(own->process, &command, err);
    if (r < 0 && r != -EPIPE)
        return r;
    call_watch(call, own->process, NULL, stop_for_good);
    return 0;
}

static void run_command(struct job_host *host, const struct program *program,
                        const struct run_observer *observer, struct outcome *outcome)
{
    struct running_command *command = (struct running_command *)host;
    call_run(command->session, program, observer, outcome, perform, command);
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
    return true;
}

static void release(struct running_command *command)
{
    if (!drop_reference(command))
        return;
    process_free(command->process);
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
    release((struct running_command *)host);
}

static int open_input(struct running_command *command, struct error *err)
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
        .input_theirs = -1,
        .input_ours = -1,
        .references = 1,
        .caller = *caller,
    };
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

int session_start_command(struct session *session, const struct command_options *options,
                          struct submission *submission, struct job **ret, struct error *err)
{
    auto_request struct job_request *request = TAKE(submission->request);
    int r = session_use(session, ACTIVITY_COMMAND, err);
    if (r < 0)
        return r;
    r = session_reserve_descriptors(DESCRIPTORS_OF_PROCESS, 0, err);
    if (r < 0) {
        session_end_activity(session, ACTIVITY_COMMAND);
        return r;
    }
    struct running_command *command = command_new(session, options, &request->caller);
    r = enlist(command, err);
    if (r >= 0 && options->keeps_input_open)
        r = open_input(command, err);
    if (r >= 0)
        r = session_take_process(session, &command->process, err);
    if (r >= 0) {
        submission->request = TAKE(request);
        r = submit(command, submission, ret, err);
    }
    int pid = r < 0 ? r : process_id(command->process);
    release(command);
    return pid;
}

void session_visit_commands(struct session *session,
                            void (*visit)(void *state, int pid, json_t *label), void *state)
{
    LOCK(&session->lock);
    for (const struct running_command *one = session->commands; one; one = one->next)
        if (*one->job_id)
            visit(state, process_id(one->process), one->label);
}

static struct running_command *find(struct session *session, int pid, struct error *err)
{
    if (session_touch(session, err) < 0)
        return NULL;
    LOCK(&session->lock);
    for (struct running_command *one = session->commands; one; one = one->next) {
        if (*one->job_id && process_id(one->process) == pid) {
            one->references++;
            return one;
        }
    }
    (void)refuse(err, ERROR_NOT_FOUND, "No command is running as process %d.", pid);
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

int session_find_command(struct session *session, int pid, struct job **ret, struct error *err)
{
    auto_found struct running_command *command = find(session, pid, err);
    return command ? jobs_find(&command->caller, command->job_id, ret, err) : failure_of_find(err);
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

int session_write_to_command(struct session *session, int pid, struct bytes input,
                             struct error *err)
{
    auto_found struct running_command *command = find(session, pid, err);
    if (!command)
        return failure_of_find(err);
    auto_close int pipe = copy_input(command);
    /* The time that load keeps the command from reading is not held against it. */
    struct sandbox *sandbox = session->ready.sandbox;
    int64_t deadline = deadline_in_ms(WRITE_PATIENCE_MS) - job_cpu_wait_us(sandbox, pid);
    while (input.size) {
        ssize_t written = write(pipe, input.data, input.size);
        if (written >= 0)
            input = bytes_after(input, (size_t)written);
        else if (errno != EAGAIN)
            return refuse(err, ERROR_CONFLICT, "The standard input of process %d is not open.",
                          pid);
        else if (await_fd(pipe, POLLOUT, deadline + job_cpu_wait_us(sandbox, pid)) < 0 &&
                 now_us() >= deadline + job_cpu_wait_us(sandbox, pid))
            return refuse(err, ERROR_BUSY, "Process %d is not reading its standard input.", pid);
    }
    return 0;
}

int session_close_command_input(struct session *session, int pid, struct error *err)
{
    auto_found struct running_command *command = find(session, pid, err);
    if (!command)
        return failure_of_find(err);
    {
        LOCK(&session->lock);
        close_fd(&command->input_ours);
    }
    return 0;
}
