/* A position in tokenised shell code, and the steps that move it. */
#pragma once

#include "analysis/rules/shell/lexer.h"
#include "analysis/rules/shell/state.h"

struct function {
    const struct shell_token *body;
    bool active;
    unsigned branches; /* the shell's count when it was entered */
};

struct cursor {
    struct shell *shell;
    const struct shell_token *at;
};

/* Where a command reads from and writes to. */
struct streams {
    struct value input;
    struct words outputs; /* paths, or connections */
};

static inline bool is_at(const struct cursor *cursor, enum shell_token_kind kind, const char *texts)
{
    return cursor->at->kind == kind && is_one_of(cursor->at->text, texts);
}

static inline bool take(struct cursor *cursor, enum shell_token_kind kind, const char *texts)
{
    bool found = is_at(cursor, kind, texts);
    cursor->at += found;
    return found;
}

/* These read one command, and return what it prints. */
struct value shell_run_command(struct cursor *cursor, struct value input);
struct value shell_run_simple_command(struct cursor *cursor, struct value input);

void shell_read_redirection(struct cursor *cursor, struct streams *streams);
/* Sends a command's output where it was redirected, and frees the streams. Returns what is left. */
struct value shell_deliver(struct scan *scan, struct streams *streams, struct value output);
