/* How a caller follows a run, and cancels it. */
#pragma once

#include "exec/outcome.h"
#include "sandbox/act.h"

/* Told of a run as it goes, on the thread that runs it. Any function may be NULL. */
struct run_observer {
    void *context;
    /* Whole UTF-8 characters, and only those that the outcome's output will start with. */
    void (*output)(void *context, enum stream stream, struct bytes text);
    /* The latest text of a stream that has outgrown that start, after `omitted` bytes that are in
     * neither. It is called a few times a second, while the stream grows. */
    void (*tail)(void *context, enum stream stream, struct bytes text, size_t omitted);
    /* A few times a second. */
    void (*usage)(void *context, const struct usage *usage);
    /* Each new denial, at its first occurrence. */
    void (*denial)(void *context, const struct counted_denial *denial);
    /* The outcome's stderr is a traceback from this offset on. It is called before `output` is
     * given any of that. */
    void (*traceback)(void *context, size_t offset);
    /* The run is cancelled once this descriptor is readable; it is never read. -1 for none. */
    int cancel_fd;
    /* A program starts as wanting a core. This is called on each change: when none of its threads
     * has been runnable for a moment, and when it computes again. One that ends while it sleeps is
     * reported as wanting a core again, so that a compiler and its program can share an observer.
     */
    void (*cpu_demand)(void *context, bool wants_cpu);
    /* This is NULL unless the program gives up its worker while it sleeps. It is asked again and
     * again while the program wants a core, and the program is kept stopped while it says no. */
    bool (*may_compute)(void *context);
    /* The run needs no more than this much memory from now on, as when its compiler has ended. */
    void (*memory_need)(void *context, int64_t bytes);
    /* The program has begun an act, and waits. This returns NULL to let it go on, or else the
     * reason to stop it, to free(). `env` has the variables whose secrets must not be quoted. */
    char *(*act)(void *context, const struct begun_act *act, const struct strings *env);
    /* This is NULL unless the program has tools: see exec/tool_server.h. */
    const struct tool_runner *tools;
};
