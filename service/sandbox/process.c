#include "sandbox/process.h"

#include <fcntl.h>
#include <poll.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/wire.h"
#include "sandbox/cpus.h"
#include "sandbox/layout.h"

enum { PREPARE_TIMEOUT_MS = 30000, START_TIMEOUT_MS = 5000 };

struct process {
    struct sandbox *sandbox;
    int watch, command_socket;
    struct readiness ready;
    int description; /* The command's file is kept until process_missed_command() looks at it. */
    bool missed_command, ended, is_watched;
    struct process_end end;
};

void command_free(struct command_line *command)
{
    strings_free(&command->argv);
    strings_free(&command->env);
}

static int request_fork(struct process *process, enum pace pace, struct error *err)
{
    auto_fds struct fds theirs = {.count = 2, .of = {-1, -1}};
    int r = packet_pair(&process->watch, &theirs.of[0]);
    if (r >= 0)
        r = packet_pair(&process->command_socket, &theirs.of[1]);
    if (r >= 0 && pace == PACE_URGENT)
        r = message_send(process->command_socket, &(struct message){MESSAGE_HURRY}, NULL);
    if (r >= 0)
        r = message_send(sandbox_control_fd(process->sandbox), &(struct message){MESSAGE_FORK},
                         &theirs);
    if (r < 0)
        return fail(err, -r, "cannot ask the sandbox for a process: %m");
    fds_close(&theirs);
    /* Init assumes the same, so that an ordinary run need not wake it. */
    process->is_watched = sandbox_is_one_shot(process->sandbox);
    return message_await_ready(process->command_socket, "the process",
                               deadline_in_ms(PREPARE_TIMEOUT_MS), &process->ready, NULL, err);
}

int process_prepare(struct sandbox *sandbox, enum pace pace, struct process **ret,
                    struct error *err)
{
    struct process *process = NEW(struct process);
    *process =
        (struct process){.sandbox = sandbox, .watch = -1, .command_socket = -1, .description = -1};
    int r = request_fork(process, pace, err);
    if (r < 0) {
        process_free(process);
        return r;
    }
    *ret = process;
    return 0;
}

/* sandbox/inside/start.c reads these fields. */
static int describe_in_file(const struct process *process, const struct command_line *command)
{
    const struct limits *limits = sandbox_limits(process->sandbox);
    auto_strings struct strings env = {0};
    strings_add_all(&env, &command->env);
    cpus_add_variables(&env, cpus_of(limits));
    bool by_rlimits = !sandbox_has_cgroup(process->sandbox);
    auto_buffer struct buffer text = {0};
    wire_add_strings(&text, &command->argv);
    wire_add_strings(&text, &env);
    wire_add_text(&text, command->directory ? command->directory : SANDBOX_WORKSPACE);
    wire_add_integer(&text, command->in_interpreter);
    wire_add_integer(&text, command->stack_bytes);
    /* RLIMIT_NPROC counts within the user namespace, init included. */
    wire_add_integer(&text, by_rlimits ? limits->of[LIMIT_PROCESSES] + 1 : 0);
    return sealed_file("command", buffer_bytes(&text));
}

int process_start(struct process *process, const struct command_line *command, struct error *err)
{
    process_set_watched(process, command->is_watched);
    auto_close int description = describe_in_file(process, command);
    if (description < 0)
        return fail(err, -description, "cannot describe the command: %m");
    struct fds fds = {
        {description, command->streams[0], command->streams[1], command->streams[2]},
        START_OPTIONAL,
    };
    struct message message = {MESSAGE_START, .start.has_terminal = command->has_terminal};
    if ((message.start.has_extra = command->extra_fd >= 0))
        fds.of[fds.count++] = command->extra_fd;
    if ((message.start.has_executable = command->executable_fd >= 0))
        fds.of[fds.count++] = command->executable_fd;
    int r = message_send(process->command_socket, &message, &fds);
    if (r >= 0 && command->tracks_delivery)
        process->description = take_fd(&description);
    process->missed_command = r == -EPIPE || r == -ECONNRESET;
    return r < 0 ? fail(err, -r, "cannot start the process: %m") : 0;
}

bool process_missed_command(struct process *process)
{
    /* A process that has been killed can still take a message off its socket, but cannot go on to
     * read the file, whose offset it shares with us. The command socket closes as it starts or
     * dies. */
    if (process->description >= 0 &&
        await_fd(process->command_socket, POLLIN, deadline_in_ms(START_TIMEOUT_MS)) == 0)
        process->missed_command = lseek(process->description, 0, SEEK_CUR) == 0;
    close_fd(&process->description);
    return process->missed_command;
}

int process_start_or_replace(struct process *process, const struct command_line *command,
                             struct error *err)
{
    struct command_line tracked = *command;
    tracked.tracks_delivery = true;
    int r = process_start(process, &tracked, err);
    if (!process_missed_command(process))
        return r;
    close_fd(&process->watch);
    close_fd(&process->command_socket);
    *process = (struct process){
        .sandbox = process->sandbox, .watch = -1, .command_socket = -1, .description = -1};
    r = request_fork(process, PACE_URGENT, err);
    return r < 0 ? r : process_start(process, command, err);
}

int process_id(const struct process *process)
{
    return process->ready.pid;
}

int64_t process_inherited_bytes(const struct process *process)
{
    return process->ready.resident_bytes;
}

void process_signal(struct process *process, int signal, bool to_group)
{
    struct message message = {MESSAGE_SIGNAL, .signal = {signal, to_group}};
    (void)packet_send(process->watch, &message, sizeof message, NULL, MSG_DONTWAIT);
}

/* Returns the size of the next packet if that is an act, and otherwise 0. */
static size_t size_of_next_act(const struct process *process)
{
    enum message_type type = MESSAGE_READY;
    ssize_t size = recv(process->watch, &type, sizeof type, MSG_PEEK | MSG_TRUNC | MSG_DONTWAIT);
    return size >= (ssize_t)sizeof(struct message) && type == MESSAGE_ACT ? (size_t)size : 0;
}

/* Init lets these go on when the watch ends. */
static void drop_acts(const struct process *process)
{
    while (size_of_next_act(process))
        (void)recv(process->watch, NULL, 0, MSG_DONTWAIT);
}

void process_set_watched(struct process *process, bool is_watched)
{
    if (process->is_watched == is_watched)
        return;
    process->is_watched = is_watched;
    (void)message_send(process->watch, &(struct message){MESSAGE_WATCH, .is_watched = is_watched},
                       NULL);
    if (!is_watched)
        drop_acts(process); /* Init may be waiting for room to send one more. */
}

/* sandbox/inside/acts.c wrote these fields. */
static void parse_act(struct begun_act *act)
{
    struct message message;
    memcpy(&message, act->packet.data, sizeof message);
    act->call = message.act.call;
    struct wire_reader reader = {bytes_after(buffer_bytes(&act->packet), sizeof message)};
    int64_t kind = wire_read_integer(&reader);
    act->kind = kind >= 0 && kind < BEGUN_KIND_COUNT ? (enum begun_kind)kind : BEGUN_KIND_COUNT;
    act->subject = wire_read_text(&reader);
    act->detail = wire_read(&reader);
    act->directory = wire_read_text(&reader);
    act->input = wire_read_text(&reader);
    act->output = wire_read_text(&reader);
    wire_read_strings(&reader, &act->arguments);
}

bool process_next_act(struct process *process, struct begun_act *ret)
{
    size_t size = size_of_next_act(process);
    auto_begun_act struct begun_act act = {0};
    if (!size || packet_receive(process->watch, buffer_reserve(&act.packet, size), size, NULL,
                                MSG_DONTWAIT) < 0)
        return false;
    buffer_resize(&act.packet, size);
    parse_act(&act);
    /* It may be left from an earlier watch, or its process may have been killed. */
    if (!held_call_waits(sandbox_seccomp_listener(process->sandbox), &act.call))
        return false;
    *ret = act;
    act = (struct begun_act){0};
    return true;
}

void process_allow_act(struct process *process, const struct begun_act *act)
{
    held_call_answer(sandbox_seccomp_listener(process->sandbox), &act->call, 0);
}

void process_stop_act(struct process *process, const struct begun_act *act, int signal)
{
    struct message message = {MESSAGE_STOP_ACT, .act = {act->call, signal}};
    (void)packet_send(process->watch, &message, sizeof message, NULL, MSG_DONTWAIT);
}

int process_end_fd(const struct process *process)
{
    return process->watch;
}

int process_read_end(struct process *process, struct process_end *ret, struct error *err)
{
    if (!process->ended) {
        if (!process->is_watched)
            drop_acts(process);
        /* What comes next is looked at first, since an act must be left for process_next_act(). */
        struct message message;
        ssize_t size = recv(process->watch, &message, sizeof message, MSG_PEEK | MSG_DONTWAIT);
        if (size > 0 ? message.type == MESSAGE_ACT : size < 0 && errno == EAGAIN)
            return -EAGAIN;
        int r = packet_receive(process->watch, &message, sizeof message, NULL, MSG_DONTWAIT);
        if (r == -EAGAIN)
            return r;
        if (r < 0 || message.type != MESSAGE_EXITED)
            return fail(err, EPIPE, "the sandbox was lost");
        process->end = message.end;
        /* The command socket closed before any program ran, so this cannot be forged. */
        if (packet_receive(process->command_socket, &message, sizeof message, NULL, MSG_DONTWAIT) ==
            0)
            return fail(err, ENOEXEC, "%.*s", (int)sizeof message.failure, message.failure);
        process->ended = true;
    }
    *ret = process->end;
    return 0;
}

bool process_is_alive(const struct process *process)
{
    return !process->ended && await_fd(process->watch, POLLRDHUP, now_us()) == -ETIMEDOUT;
}

bool process_has_ended(const struct process *process)
{
    return process->ended;
}

void process_free(struct process *process)
{
    if (!process)
        return;
    close_fd(&process->watch);
    close_fd(&process->command_socket);
    close_fd(&process->description);
    free(process);
}

int give_to_sandbox(int pipe_fd)
{
    return geteuid() == 0 ? fchown(pipe_fd, sandbox_host_uid(), sandbox_host_gid()) : 0;
}

int output_pipe(int *ret_ours, int *ret_theirs, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail(err, errno, "cannot make a pipe: %m");
    auto_close int ours = ends[0];
    auto_close int theirs = ends[1];
    if (fcntl(ours, F_SETFL, O_NONBLOCK) < 0 || give_to_sandbox(theirs) < 0)
        return fail(err, errno, "cannot give a pipe to the sandbox: %m");
    *ret_ours = take_fd(&ours);
    *ret_theirs = take_fd(&theirs);
    return 0;
}
