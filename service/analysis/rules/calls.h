/* Judges calls of library functions, in any language except shell. */
#pragma once

#include "analysis/rules/scan.h"

enum { MAX_ARGUMENTS = 12 };

struct argument {
    const char *keyword; /* This is NULL for a positional argument. */
    struct value value;
};

struct call {
    enum syntax syntax;
    /* The qualified name, with aliases resolved. "X()" stands for what X returns, and "?" for an
     * object with no name: "os.system", "socket.socket().connect", "?.write". */
    const char *name;
    struct value receiver;
    size_t count;
    struct argument arguments[MAX_ARGUMENTS];
};

/* These select the subject: the value of a call that an effect is about. */
enum { FIRST = 0, SECOND = 1, THIRD = 2, RECEIVER = -1 };

struct callee {
    const char *owners; /* Patterns for the part before the last dot, or "" for a global. */
    const char *names;
    struct value (*effect)(struct scan *scan, const struct call *call, const struct callee *callee);
    int subject;
    enum act act;
    unsigned taints; /* These are added to the result. */
};

/* These are in callees.c. Each ends with a row that has no names, and the first match applies. */
extern const struct callee python_callees[], javascript_callees[], c_callees[];

/* Past MAX_ARGUMENTS, only the taints are kept. */
void call_add_argument(struct call *call, struct argument argument);
/* Returns the taints of the receiver and of every argument together. */
unsigned call_taints(const struct call *call);
/* Notes what the call does, and returns its result. */
struct value call_judge(struct scan *scan, const struct call *call);

/* Appends "OWNER.NAME" for each Python function that has an effect, a line each. */
void calls_list_python_names(struct buffer *out);
