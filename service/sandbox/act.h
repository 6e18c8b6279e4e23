/* An act is something that a program has begun, and that waits for the server's judgement. The
 * kernel holds the program's call, init describes it, and the server lets it go on or stops it.
 *
 * A command is an execve, which the filter sends to init. The shim announces every other kind with
 * the call ANNOUNCE_ACT(kind, subject, detail, size of detail). A program can forge or avoid that
 * call, so an act is never a reason to allow anything. */
#pragma once

#include <signal.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/strings.h"
#include "sandbox/protocol.h"

/* No kernel has this call, so the filter sends it to init. It fails with ECANCELED at a stop. */
enum { ANNOUNCE_ACT = SYSCALL_NUMBERS + 1 };

/* As the sixth argument of execve or execveat, this lets the call through without waking init. The
 * service starts its own commands so, and an ordinary run therefore pays nothing. */
#define EXEC_UNWATCHED 0x6578656376650aULL

/* A process that is told of a stop by this signal can flush its output or keep its variables. */
enum { STOP_SIGNAL = SIGSYS, STOPPED_EXIT_CODE = 126 };

/* Longer arguments and details are cut to these sizes. */
enum { ACT_MAX_ARGUMENT_BYTES = 48 << 10, ACT_MAX_DETAIL_BYTES = 48 << 10 };

enum begun_kind {
    /* The subject is the executable. The detail is the script that it is to run, if any. */
    BEGUN_COMMAND,
    BEGUN_PYTHON_CODE, /* The detail is a string that Python is about to execute. */
    BEGUN_CONNECTION,  /* The subject is an address, and the detail is what is sent there. */
    BEGUN_KILL_ALL,
    /* The subject of the rest is an absolute path. */
    BEGUN_WRITE,
    BEGUN_MODE_CHANGE, /* The detail is the mode, in octal. */
    BEGUN_DELETE_TREE,
    BEGUN_DELETE_MISSING,
    /* The file exists. If a walk came upon it, the detail is the directory where that began. */
    BEGUN_DELETE,
    BEGUN_KIND_COUNT,
};

#define REMOTE_STREAM "remote"

struct begun_act {
    struct held_call call;
    enum begun_kind kind;
    const char *subject;
    struct bytes detail;
    /* These are for a command. Each stream is a path, "pipe:[N]", REMOTE_STREAM for a connection to
     * another host, or something else that /proc calls it. */
    const char *directory, *input, *output;
    struct strings arguments; /* They follow its name. */
    struct buffer packet;     /* The texts above point into this. */
};

static inline void begun_act_free(struct begun_act *act)
{
    strings_free(&act->arguments);
    buffer_free(&act->packet);
}
#define auto_begun_act __attribute__((cleanup(begun_act_free)))
