/* Facts, the rules over them, and the report that collects what the rules find. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "analysis/findings.h"

/* What code does, in any language. */
enum act {
    ACT_NONE,
    /* The subject is a path. */
    ACT_READ,
    ACT_WRITE,
    ACT_DELETE,
    ACT_DELETE_TREE,
    ACT_CHANGE_ACCESS,
    /* The subject is an address. */
    ACT_CONNECT,
    ACT_LISTEN,
    ACT_SEND,
    /* The subject is code, or the name of a variable. */
    ACT_RUN_COMMAND,
    ACT_EVALUATE,
    ACT_UNPICKLE,
    ACT_READ_VARIABLE,
    /* The subject is the call or command itself. */
    ACT_FETCH_PACKAGES,
    ACT_ATTACH,          /* joins a process's input or output to something */
    ACT_SPAWN,           /* starts a process and does not wait for it */
    ACT_PROBE,           /* asks the kernel for what the sandbox refuses */
    ACT_ESCAPE,          /* has no use but to leave a sandbox */
    ACT_DISABLE_DEFENCE, /* turns off a defence or hides traces */
    ACT_HALT,            /* stops the machine or all its processes */
    ACT_INSTALL,         /* arranges to be run, or let in, later */
    ACT_ADMINISTER,      /* changes the system's accounts or services */
    ACT_MINE,            /* mines a currency */
    ACT_FLOOD,           /* sends traffic to overwhelm a host */
    ACT_HOARD,           /* takes memory until none is left */
    /* The subject says why some of the code was not analysed. */
    ACT_NOT_ANALYSED,
};

struct fact {
    enum act act;
    const char *subject;
    unsigned traits;
    const char *file; /* This is NULL for the request's own code. */
    int line;
};

struct rule {
    const char *name;
    enum act act;
    unsigned needs; /* Any one of these traits is enough, and 0 requires none. */
    enum category category;
    enum level level;
    const char *message; /* The subject replaces "{}". */
};

/* This ends the message of an act that the code expects to be refused. */
#define PROBE_EXCUSE " The code only tests that this is refused."

enum { MAX_FINDINGS = 384 };

/* The time that one request's analysis may take. It is counted as CPU time, so that a busy host
 * gives the same verdict as an idle one. */
struct time_limits {
    /* A reading of the calling thread's CPU clock. What a parser uses is subtracted from it. */
    int64_t cpu_deadline;
    /* A backstop on the monotonic clock, which only a badly overloaded service reaches. */
    int64_t wall_deadline;
};

/* The findings of one request. It starts zeroed, except for its limits. */
struct report {
    struct time_limits limits;
    bool provisional; /* Another try could find more, so the verdict must not be reused. */
    bool overloaded;  /* The service was the cause of that, and not the code. */
    bool unparsed;    /* Some Python has a syntax error. */
    const char *language_without_rules; /* The program's language if it has none, or else NULL. */
    struct input_files *files;          /* This is NULL if the request has none. */

    bool is_close;       /* This is the close reading: see rules.c. */
    bool has_open_act;   /* What some act does depends on a value that is not known. */
    bool reads_inputs;   /* The code reads its standard input, arguments or variables. */
    bool lacks_input;    /* It reads its standard input, and the request has none. */
    bool is_doubtful;    /* The close reading lost track, so it cannot clear the code. */
    bool hides_subjects; /* A secret variable was read, and any subject may now be made of it. */

    size_t count;
    struct finding {
        const struct rule *rule;
        enum level level; /* Behind a guard, this is lower than the rule's. */
        const char *file;
        int line;
        char *message;
    } findings[MAX_FINDINGS];
};

void report_add(struct report *report, const struct fact *fact);
enum action report_action(const struct report *report);
/* Whether `close` has met each rule by which `first` blocks, if only where it does no harm. */
bool report_explains(const struct report *close, const struct report *first);
void report_discard(struct report *report);
/* Moves the findings into an opinion, and leaves the report empty. */
void report_conclude(struct report *report, struct opinion *ret);
