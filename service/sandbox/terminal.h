/* Pseudoterminals from a sandbox's own devpts, which no other sandbox can see. The server keeps the
 * master, so a program can do nothing with one that it could not do with one of its own making. */
#pragma once

#include "sandbox/sandbox.h"

struct terminal_size {
    uint16_t columns, rows;
};

/* The master does not block. ERROR_BUSY past SANDBOX_MAX_TERMINALS, or the host's own bound. */
int terminal_open(const struct sandbox *sandbox, struct terminal_size size, int *ret_master,
                  int *ret_slave, struct error *err);
/* The kernel tells the foreground job with SIGWINCH. */
int terminal_resize(int master, struct terminal_size size, struct error *err);
