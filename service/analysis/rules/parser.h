/* A pool of sandboxed interpreters that parse Python and never run it. See extractor/. */
#pragma once

#include "analysis/rules/table.h"
#include "base/buffer.h"
#include "base/error.h"

/* Starts the first parser. The others start when they are needed. */
int parser_start(struct error *err);
/* Call this after the last parser_ask() has returned. */
void parser_stop(void);

/* Appends the parser's reply, which is untrusted, and charges its CPU time to `limits`. Returns
 * -ETIME if the source takes too much CPU time, -EAGAIN if the service is overloaded or the parser
 * hangs, and another negative errno if the parser is missing or dies. */
int parser_ask(struct bytes source, struct time_limits *limits, struct buffer *reply);
