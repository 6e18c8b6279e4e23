/* Each Bash call is a new shell, which restores the state that the last one saved: see
 * languages/inside/bash/session.sh. So `exit`, a timeout and a crash all leave a usable session. */
#include <fcntl.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "host/system_root.h"
#include "languages/language_command.h"
#include "sandbox/files.h"
#include "sessions/context.h"

/* The script is one line, so that the code's own lines count from 1. */
#define SCRIPT ". " RUNTIME_DIRECTORY "/bash/session.sh; eval \"$__cordon_code\"; exit"
#define STATE_END "\n# end\n"

enum { STATE_MAX_BYTES = 8 * MIB };

static void add_part(struct buffer *text, struct bytes part)
{
    for (size_t i = 0; i < part.size; i++) /* A shell drops NUL from a script, too. */
        if (part.data[i])
            buffer_add(text, part.data + i, 1);
    buffer_add(text, "", 1);
}

static bool has_shell_name(const char *assignment)
{
    size_t size =
        strspn(assignment, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
    return assignment[size] == '=' && (assignment[0] < '0' || assignment[0] > '9');
}

/* Returns the saved state, the code and the call's variables, each ended by NUL. Variables that
 * a shell cannot name go to `env` instead. */
static struct buffer describe(const struct context *context, const struct call *call,
                              struct strings *env)
{
    struct buffer text = {0};
    auto_buffer struct buffer code =
        language_main_text(call->program->language, call->program->code);
    add_part(&text, buffer_bytes(&context->shell_state));
    add_part(&text, buffer_bytes(&code));
    for (size_t i = 0; i < call->env.count; i++) {
        if (has_shell_name(call->env.items[i]))
            add_part(&text, bytes_of(call->env.items[i]));
        else
            strings_add(env, call->env.items[i]);
    }
    return text;
}

/* The shell appends its state to the file that it read. */
static void keep_state(struct context *context, int file, size_t offset, struct outcome *outcome)
{
    auto_buffer struct buffer state = {0};
    size_t room = STATE_MAX_BYTES;
    ssize_t size = pread(file, buffer_reserve(&state, room), room, (off_t)offset);
    buffer_resize(&state, size > 0 ? (size_t)size : 0);
    if (bytes_end_with(buffer_bytes(&state), STATE_END)) {
        buffer_free(&context->shell_state);
        buffer_add(&context->shell_state, state.data, state.size);
    } else if (!session_has_ended(context->session)) {
        outcome_warn(outcome, "session_reset",
                     "The shell ended without saving its variables and directory, so they are as "
                     "they were before this call. The files are still there.");
    }
}

int bash_call(struct call *call, void *context, struct error *err)
{
    struct context *own = context;
    auto_command struct command_line command = COMMAND_INIT;
    auto_buffer struct buffer text = describe(own, call, &command.env);
    auto_close int file = sandbox_temporary_file(call->session->ready.sandbox);
    if (file < 0 || write_all(file, buffer_bytes(&text)) < 0 || lseek(file, 0, SEEK_SET) < 0)
        return fail(err, errno, "cannot describe the call: %m");
    command.extra_fd = file;
    variables_set(&command.env, "CORDON_DIRECTORY", own->directory);
    call_describe_bash(call, SCRIPT, &command);

    struct process *process = NULL;
    int r = session_take_process(call->session, &process, err);
    if (r >= 0)
        r = process_start_or_replace(process, &command, err);
    if (r >= 0) {
        context_note_running(own, process);
        call_watch(call, process, NULL, stop_for_good);
        context_note_running(own, NULL);
        keep_state(own, file, text.size, call->outcome);
    }
    process_free(process);
    return r;
}
