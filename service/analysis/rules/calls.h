/* Calls of library functions, in any language but shell. */
#pragma once

#include "analysis/rules/scan.h"

enum { MAX_ARGUMENTS = 12 };

struct argument {
    const char *keyword; /* or NULL */
    struct value value;
};

struct call {
    enum syntax language;
    /* With aliases resolved. "X()" is what X returns, and "?" what has no name: "os.system",
     * "socket.socket().connect", "?.write". */
    const char *name;
    struct value receiver;
    size_t count;
    struct argument arguments[MAX_ARGUMENTS];
};

/* Past MAX_ARGUMENTS, only the marks are kept. */
void call_add_argument(struct call *call, struct argument argument);
/* Those of the receiver and of every argument. */
unsigned call_marks(const struct call *call);
/* Notes what the call does, and returns its result. */
struct value call_judge(struct scan *scan, const struct call *call);

/* Appends "OWNER.NAME" for each Python function that has an effect, a line each. */
void calls_list_python_names(struct buffer *out);
