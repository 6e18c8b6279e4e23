/* What a job keeps of its tool calls: the first and the last few, each with the start of its
 * arguments and how it ended. Results are the caller's data, and are never kept. */
#pragma once

#include "exec/tool_server.h"

enum call_end { END_VALUE, END_ERROR, END_ABANDONED };
extern const char *const call_end_names[]; /* It ends with NULL. */

enum { CALLS_KEPT_AT_EACH_END = 50 };

/* A zeroed one is empty. */
struct tool_history {
    int64_t count;
    /* The second half is a ring. Each is as the API shows it. */
    json_t *calls[2 * CALLS_KEPT_AT_EACH_END];
};

void tool_history_add(struct tool_history *history, const struct tool_call *call, const char *id);
void tool_history_end_call(struct tool_history *history, int64_t number, enum call_end end,
                           int64_t wait_us);
/* Appends it to `out` as JSON, unless it is empty, and frees its calls. */
void tool_history_finish(struct tool_history *history, struct buffer *out);
