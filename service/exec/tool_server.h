/* Takes a program's calls of the caller's tools, and gives it their results. Only a job with tools
 * has a server, and only for as long as its program runs.
 *
 * It listens on the sandbox's abstract socket TOOLS_SOCKET (sandbox/layout.h). A
 * connection carries one message and its answer, so any thread, task or child process can call
 * without sharing a stream, and a program gives a call up by closing its connection. As on the
 * channel (exec/channel.h), a message is one field that holds other fields, and nothing that the
 * program sends is trusted.
 *
 * From the program:
 *   "describe"                       Asks for the request's `tools`.
 *   "call"     NAME ARGUMENTS GATHER ARGUMENTS is a JSON object. GATHER is 1 if other calls are
 *                                    likely to follow at once, and should be shown with this one.
 * From the service:
 *   "ok"       JSON
 *   "refused"  REASON                The tool has failed, or was not called. */
#pragma once

#include <jansson.h>
#include <poll.h>

#include "base/strings.h"
#include "sandbox/sandbox.h"

enum {
    MAX_OPEN_TOOL_CALLS = 64, /* Further ones wait in the listener's queue. */
    MAX_TOOL_CALLS = 100000,
    TOOL_SERVER_EVENTS = MAX_OPEN_TOOL_CALLS + 2,
    DESCRIPTORS_OF_TOOLS = TOOL_SERVER_EVENTS,
};

struct tool_call {
    int64_t number;   /* A job's calls are numbered from 1, with no gaps. */
    const char *name; /* It is borrowed from the definitions. */
    json_t *arguments;
    size_t memory_bytes; /* This is an estimate of what the arguments take. */
};

/* Whoever runs the tools. The functions are called on the thread that runs the program. */
struct tool_runner {
    const json_t *definitions; /* This is the request's `tools`. */
    void *context;
    /* Shows these calls together. It may keep references to their arguments. */
    void (*begin)(void *context, const struct tool_call *calls, size_t count);
    /* This eventfd is written to whenever a call gets its answer. */
    int answer_fd;
    /* Hands over the call's answer, if it has one. That ends the call. */
    bool (*take_answer)(void *context, int64_t number, struct buffer *ret);
    /* Ends a call that the program no longer waits for. */
    void (*abandon)(void *context, int64_t number);
    /* The job lends its worker to others while it waits, and gets no answer until it has one again.
     * Reclaiming returns false while none is free, and must then be repeated. */
    void (*lend_worker)(void *context);
    bool (*reclaim_worker)(void *context);
};

/* Makes the message that answers a call. It counts in `body_budget` until it is freed. */
struct buffer tool_answer(bool is_ok, struct bytes text);
void tool_answer_free(struct buffer *answer);

/* Tells a program that it has tools, and their names. `definitions` may be NULL. */
void tools_add_variable(const json_t *definitions, struct strings *env);

struct tool_server;

/* Call it before the program starts. If `runner` is NULL, so is the server. */
int tool_server_open(struct sandbox *sandbox, const struct tool_runner *runner,
                     struct tool_server **ret, struct error *err);
/* Abandons every call, and takes no more. */
void tool_server_stop(struct tool_server *server);
/* Accepts a pointer to NULL. */
void tool_server_free(struct tool_server **server);
#define auto_tool_server __attribute__((cleanup(tool_server_free)))

/* Says what to poll for, and returns the time by which tool_server_serve() is due in any case. */
int64_t tool_server_events(const struct tool_server *server,
                           struct pollfd events[TOOL_SERVER_EVENTS]);
/* Accepts, reads and writes what the polled events allow, and never blocks. Returns true if calls
 * are ready for tool_server_show_calls(). */
bool tool_server_serve(struct tool_server *server, const struct pollfd events[TOOL_SERVER_EVENTS]);
void tool_server_show_calls(struct tool_server *server);

/* The program waits while any call that has been shown lacks its answer. */
struct tool_wait {
    bool is_waiting;
    int64_t total_us;
    int64_t unanswered_us; /* This part of the total has passed since the last answer. */
};
/* Its figures are as of the last tool_server_serve(). */
struct tool_wait tool_server_wait(const struct tool_server *server);

/* A whole message from a program. tool_server_serve() calls the parser with what it has read. */
struct tool_message {
    bool is_call, gathers;
    struct tool_call call; /* It has no number yet. Its arguments are a new reference. */
};
int tool_message_parse(const json_t *definitions, struct bytes bytes, struct tool_message *ret,
                       struct error *err);
