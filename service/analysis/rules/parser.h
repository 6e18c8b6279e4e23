/* A pool of sandboxed interpreters that parse Python and never run it. See extractor/. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

/* Starts the first of them. The others start when they are needed. */
int parser_start(struct error *err);
/* After the last call has returned. */
void parser_stop(void);

/* Appends the reply, which is untrusted, to `reply`. A negative errno if there is none. */
int parser_ask(struct bytes source, int64_t deadline, struct buffer *reply);
