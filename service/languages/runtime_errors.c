#include "languages/runtime_errors.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/secret_variables.h"
#include "base/text.h"
#include "exec/denials.h"
#include "network/refusals.h"
#include "sandbox/layout.h"

enum { MAX_MESSAGES = 1000, MAX_TARGET_SIZE = sizeof((struct denial *)0)->target - 1 };

bool runtime_ran_out_of_memory(const struct language *language, const struct outcome *outcome)
{
    const struct strings *messages = &language->out_of_memory;
    for (size_t i = 0; i < messages->count && outcome->status == STATUS_FAILED; i++)
        if (bytes_contain(buffer_bytes(&outcome->output[STREAM_STDERR]), messages->items[i]))
            return true;
    return false;
}

/* Returns the address or the path that `before` ends with. An absolute path may have spaces. */
static char *last_target(struct bytes before, int kind)
{
    auto_free char *tail = xmemdup(before.data + before.size - MIN(before.size, MAX_TARGET_SIZE),
                                   MIN(before.size, MAX_TARGET_SIZE));
    const char *word = NULL;
    for (const char *at = strchr(tail, '\0'); at >= tail; at--) {
        bool starts_clause = at == tail || at[-1] == '\n' || (at[-1] == ':' && *at == ' ');
        bool starts_word = starts_clause || at[-1] == ' ' || at[-1] == '>';
        if (starts_word && kind == DENIAL_FILESYSTEM && *at == '/')
            return xstrdup(at);
        if (starts_word && !word)
            word = at;
        if (starts_clause)
            break;
    }
    return kind == DENIAL_FILESYSTEM ? xformat(SANDBOX_WORKSPACE "/%s", word) : xstrdup(word);
}

static void note_denial(const struct program *program, int kind, struct bytes before,
                        const struct run_observer *observer, struct outcome *outcome)
{
    auto_free char *target = last_target(before, kind);
    if (kind == DENIAL_FILESYSTEM)
        path_normalize(target);
    /* A failure in a writable place or on the loopback is the program's own doing. */
    if (kind == DENIAL_FILESYSTEM ? writable_place_of(target) != NULL
                                  : !strchr(target, ':') || strstr(target, "[::1]") == target ||
                                        strstr(target, "127.") == target)
        return;
    struct denial denial = {kind};
    auto_free char *masked = mask_secrets(target, &program->env);
    (void)snprintf(denial.target, sizeof denial.target, "%s", masked);
    struct counted_denial *entry = denials_add(&outcome->denials, &denial, 1, &program->limits);
    if (entry && kind == DENIAL_NETWORK && gateway_is_enabled()) {
        free(entry->hint);
        entry->hint =
            refusal_hint(&(struct refusal){REFUSAL_BARE}, &program->network, program->owner, 0);
    }
    if (entry && observer->denial)
        observer->denial(observer->context, entry);
}

static void note_denials(const struct program *program, int kind, const struct strings *messages,
                         const struct run_observer *observer, struct outcome *outcome)
{
    for (size_t i = 0; i < messages->count * STREAM_COUNT; i++) {
        const char *message = messages->items[i / STREAM_COUNT], *found;
        struct bytes rest = buffer_bytes(&outcome->output[i % STREAM_COUNT]);
        for (int count = 0; count < MAX_MESSAGES &&
                            (found = memmem(rest.data, rest.size, message, strlen(message)));
             count++) {
            struct bytes before = {rest.data, (size_t)(found - rest.data)};
            note_denial(program, kind, before, observer, outcome);
            rest = bytes_after(rest, before.size + strlen(message));
        }
    }
}

/* Models write IPython's syntax out of habit, and Python only says "invalid syntax". */
static void explain_notebook_syntax(const struct program *program, struct outcome *outcome)
{
    const char *type = outcome->error.exception;
    if (!type || strcmp(type, "SyntaxError") != 0 || outcome->error.line < 1)
        return;
    struct bytes rest = utf8_without_bom(program->code);
    for (int line = 1; line < outcome->error.line && rest.size; rest = bytes_after(rest, 1))
        line += *rest.data == '\n';
    while (bytes_start_with(rest, " ") || bytes_start_with(rest, "\t"))
        rest = bytes_after(rest, 1);
    if (bytes_start_with(rest, "%") || bytes_start_with(rest, "!"))
        outcome->error.hint =
            xstrdup("%magics and !commands work only in a session, and a single run is plain "
                    "Python. Remove the line, use subprocess, or run the code in a session.");
}

void runtime_errors_apply(const struct program *program, const struct run_observer *observer,
                          struct outcome *outcome)
{
    const struct language *language = program->language;
    if (runtime_ran_out_of_memory(language, outcome))
        outcome_fail(outcome, STATUS_MEMORY_LIMIT,
                     "The program asked for more memory than it can have within %" PRId64
                     " MB. Raise limits.memory_mb to give it more.",
                     program->limits.of[LIMIT_MEMORY_MB]);
    explain_notebook_syntax(program, outcome);
    note_denials(program, DENIAL_NETWORK, &language->network_denials, observer, outcome);
    note_denials(program, DENIAL_FILESYSTEM, &language->filesystem_denials, observer, outcome);
}
