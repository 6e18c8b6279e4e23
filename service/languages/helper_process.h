/* A helper process is a long-lived program of the service's own, in a sandbox like any other. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "exec/input_file.h"

struct helper_process;

struct helper_process_spec {
    const char *const *argv; /* NULL-ended, with an absolute path first. It starts in /workspace. */
    const struct input_file *files;
    size_t file_count;
    int64_t memory_mb;  /* This is its limit. */
    int64_t resting_mb; /* The memory budget counts this much until helper_process_account(). */
};

/* Returns the service's own interpreter as a sandbox sees it, or NULL if that does not run. */
const char *helper_process_python(void);

/* Its standard input and output are one stream socket, and its standard error is discarded. */
int helper_process_start(const struct helper_process_spec *spec, struct helper_process **ret,
                         struct error *err);
/* Returns the service's end of that socket, which does not block. What it sends is untrusted. */
int helper_process_fd(const struct helper_process *helper);
/* Makes the memory budget count what it uses now. */
void helper_process_account(struct helper_process *helper);
/* Kills it. It accepts NULL. */
void helper_process_stop(struct helper_process *helper);
